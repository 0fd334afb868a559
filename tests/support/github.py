"""A stand-in for GitHub: a bare repository, and the part of the REST API that publishing uses.

git reaches the repository through a stand-in for ssh, and the real `gh` reaches the API through
a socket file, so nothing can leave this machine.
"""

import json
import re
import shlex
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

HOST = "github.example"
TOKEN = "made-up-github-token"
_MOST_CHARACTERS = 65536


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        url = urlsplit(self.path)
        sent = b"".join(self._chunks())
        if self.headers["Authorization"] != f"token {TOKEN}":
            status, answer = 401, {"message": "Bad credentials"}
        else:
            path = url.path.removeprefix("/api/v3/repos/owner/project")
            fields = json.loads(sent) if sent else parse_qs(url.query)
            status, answer = self.server.answer(self.command, path, fields)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _chunks(self):
        yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            yield self.rfile.read(size + 2).removesuffix(b"\r\n")

    do_GET = do_POST = do_PATCH = _answer

    def log_message(self, *_):
        pass


class FakeGitHub(socketserver.UnixStreamServer):
    """`with FakeGitHub(owner, repository)` makes itself that repository's origin."""

    def __init__(self, owner, repository):
        self._owner = owner
        # A socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        super().__init__(f"{self._folder.name}/api", _Handler)
        self.bare = owner.folder / "github" / "owner" / "project.git"
        self.pull_requests = []
        self.outage = None  # a status and a message, to answer every write with
        owner.git(owner.folder, "clone", "-q", "--bare", repository, self.bare)
        root = shlex.quote(str(self.bare.parents[1]))
        owner.git(repository, "config", "ssh.variant", "simple")
        owner.git(repository, "config", "core.sshCommand", f'cd {root} && sh -c "$2" #')
        owner.git(repository, "remote", "add", "origin", f"git@{HOST}:owner/project.git")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def sign_in_gh(self):
        self._owner.install("gh")
        config = Path(self._owner.user_home, ".config", "gh")
        config.mkdir(parents=True)
        (config / "config.yml").write_text(f"http_unix_socket: {self.server_address}\n")
        (config / "hosts.yml").write_text(f"{HOST}:\n  user: owner\n  oauth_token: {TOKEN}\n")

    def refs(self):
        listed = self._owner.git(self.bare, "for-each-ref", "--format=%(refname) %(objectname)")
        return dict(line.split() for line in listed.splitlines())

    def answer(self, method, path, fields):
        if method != "GET" and self.outage:
            return self.outage[0], {"message": self.outage[1]}
        if len(fields.get("body", "")) > _MOST_CHARACTERS:
            return 422, {"message": "Body is too long"}
        if (method, path) == ("GET", ""):
            return 200, {"default_branch": self._owner.git(self.bare, "branch", "--show-current")}
        if method == "GET" and self._has(name := unquote(path.removeprefix("/branches/"))):
            return 200, {"name": name}
        if (method, path) == ("GET", "/pulls"):
            return 200, self._open(fields["head"][0].removeprefix("owner:"))
        if (method, path) == ("POST", "/pulls"):
            return self._create(fields)
        if method == "PATCH" and (found := re.fullmatch(r"/pulls/(\d+)", path)):
            pull_request = self.pull_requests[int(found[1]) - 1]
            pull_request.update(fields)
            return 200, pull_request
        return 404, {"message": "Not Found"}

    def _has(self, branch):
        return f"refs/heads/{branch}" in self.refs()

    def _open(self, head):
        return [p for p in self.pull_requests if (p["head"], p["state"]) == (head, "open")]

    def _create(self, fields):
        if self._open(fields["head"]) or not all(self._has(fields[k]) for k in ("head", "base")):
            return 422, {"message": "Validation Failed"}
        number = len(self.pull_requests) + 1
        url = f"https://{HOST}/owner/project/pull/{number}"
        self.pull_requests.append({**fields, "number": number, "html_url": url, "state": "open"})
        return 201, self.pull_requests[-1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self._folder.cleanup()
