"""The stand-in GitHub's server: logins, paging, ETags, GraphQL and faults."""

import contextlib
import hashlib
import itertools
import json
import re
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

HOST = "github.example"
TOKEN = "made-up-github-token"
OWNER = "owner"  # whom gh is signed in as
NOT_FOUND = 404, {"message": "Not Found"}


def user(login):
    return login and {"login": login}


def invalid(**cause):
    return 422, {"message": "Validation Failed", "errors": [{"resource": "PullRequest", **cause}]}


def page_of(items, query, under=None):
    size = min(int(query.get("per_page", 30)), 100)
    number = int(query.get("page", 1))
    last = max(-(-len(items) // size), 1)
    numbers = {"prev": number - 1} if number > 1 else {}
    numbers |= {"next": number + 1, "last": last} if number < last else {}
    links = ", ".join(
        f'<https://{HOST}/api/v3/repositories/1/list?{urlencode(query | {"page": n})}>; rel="{rel}"'
        for rel, n in numbers.items()
    )
    page = items[(number - 1) * size : number * size]
    body = {"total_count": len(items), under: page} if under else page
    return 200, body, {"Link": links} if links else {}


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        sent = b"".join(self._chunks())
        status, answer, *headers = self.server.answer(
            self.command, urlsplit(self.path), self.headers, json.loads(sent or "{}")
        )
        is_text = isinstance(answer, str)
        body = (answer if is_text else json.dumps(answer)).encode()
        tag = f'W/"{hashlib.sha256(body).hexdigest()}"'
        has_tag = self.command == "GET" and status == 200
        if has_tag and self.headers["If-None-Match"] == tag:
            status = 304
            body = b""
        else:
            self.server.quota_spent += 1
        self.send_response(status)
        if has_tag:
            self.send_header("ETag", tag)
        for name, value in dict(*headers).items():
            self.send_header(name, str(value))
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # gh was ended
            self.wfile.write(body)

    def _chunks(self):
        yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            yield self.rfile.read(size + 2).removesuffix(b"\r\n")

    do_GET = do_POST = do_PATCH = do_PUT = _answer

    def log_message(self, *_):
        pass


class Site(socketserver.UnixStreamServer):
    def __init__(self, owner):
        # A socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        super().__init__(f"{self._folder.name}/api", _Handler)
        self.owner = owner
        self.root = owner.folder / "github"
        self.repositories = {}
        self.downloads = {}
        self.ids = itertools.count(2**33)
        self.requests = []  # such as "GET user"
        self.quota_spent = 0
        self.is_old = False  # an Enterprise server with no merge-async
        self.lost_answers = []  # patterns of requests that are carried out, and then get a 502
        self.tokens_sent = set()  # each host that was sent a token, with that token
        self.faults = {}  # a pattern of requests -> (status, body) or (status, body, headers)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, method, url, headers, fields):
        answer = self._answer(method, url, headers, fields)
        is_lost = any(re.search(pattern, self.requests[-1]) for pattern in self.lost_answers)
        return (502, "Bad gateway") if is_lost else answer

    def _answer(self, method, url, headers, fields):
        path = url.path.removeprefix("/api/v3/").removeprefix("/api/")
        self.requests.append(f"{method} {path}")
        if authorization := headers["Authorization"]:
            self.tokens_sent.add((headers["Host"], authorization.split()[-1]))
        for pattern, answer in self.faults.items():
            if re.search(pattern, self.requests[-1]):
                return answer
        if path in self.downloads:
            return 200, self.downloads[path]
        if headers["Authorization"] != f"token {TOKEN}":
            return 401, {"message": "Bad credentials"}
        match path.split("/"):
            case ["graphql"]:
                return 200, self._graphql(fields["query"], fields["variables"]["id"])
            case ["user"]:
                return 200, user(OWNER)
            case ["repos", login, name, *rest] if f"{login}/{name}" in self.repositories:
                repository = self.repositories[f"{login}/{name}"]
                return repository.answer(method, rest, dict(parse_qsl(url.query)), fields)
        return NOT_FOUND

    def _graphql(self, query, id):
        for repository in self.repositories.values():
            for pull in repository.pull_requests:
                if pull["node_id"] == id:
                    return {"data": repository.answer_query(query, pull)}
        error = {"type": "NOT_FOUND", "message": f"Could not resolve to a node with the id '{id}'"}
        return {"data": None, "errors": [error]}

    def close(self):
        self.shutdown()
        self.server_close()
        self._folder.cleanup()
