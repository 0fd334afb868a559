"""A stand-in for GitHub: bare repositories, and the part of the REST API that the hub uses.

git reaches the repositories through a stand-in for ssh, and the real `gh` reaches the API through
a socket file, so nothing can leave this machine. Fields, paging and errors follow GitHub's OpenAPI
description and its REST guides.

    with FakeGitHub(owner, repository) as github:  # now that repository's origin
        github.sign_in_gh()
        issue = github.open_issue("Crash", "It crashes.")
        ...  # a clone is published
        [draft] = github.pull_requests
        github.run_ci(draft, log="1 failed")       # or passed=True
        github.review_comment(draft, "Rename it.")
        github.merge(draft)
"""

import contextlib
import itertools
import json
import re
import shlex
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

HOST = "github.example"
TOKEN = "made-up-github-token"
OWNER = "owner"  # whom gh is signed in as
_MOST_CHARACTERS = 65536
_NOT_FOUND = 404, {"message": "Not Found"}


def _user(login):
    return login and {"login": login}


def _invalid(**cause):
    return 422, {"message": "Validation Failed", "errors": [{"resource": "PullRequest", **cause}]}


def _page(items, query, under=None):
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


class Repository:
    """One repository there. Issues and pull requests are dicts, which a test may change."""

    def __init__(self, site, full_name, source, parent=None):
        self.site = site
        self.full_name = full_name
        self.parent = parent
        self.bare = site.root / f"{full_name}.git"
        self.url = f"git@{HOST}:{full_name}.git"
        self.issues = []
        self.pull_requests = []
        self.check_runs = []
        self.statuses = []
        site.owner.git(site.owner.folder, "clone", "-q", "--bare", source, self.bare)
        site.repositories[full_name] = self

    def git(self, *arguments, **options):
        return self.site.owner.git(self.bare, *arguments, **options)

    def refs(self):
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname)")
        return dict(line.split() for line in listed.splitlines())

    def fork(self, login):
        return Repository(self.site, f"{login}/project", self.bare, parent=self)

    def commit(self, branch, files, start="main"):
        """Someone pushes to this branch, which is made if need be."""
        with tempfile.TemporaryDirectory(dir=self.site.root) as folder:
            tip = branch if self._has(branch) else start
            self.site.owner.git(folder, "clone", "-q", "-b", tip, self.bare, ".")
            commit = self.site.owner.commit(Path(folder), files)
            self.site.owner.git(folder, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return commit

    def open_issue(self, title, body=None, by="stranger"):
        self.issues.append(self._numbered("issues", title=title, body=body, by=by))
        return self.issues[-1]

    def open_pull(self, title, head, body=None, *, base="main", source=None, by="stranger", **more):
        """`source` is the fork that has the branch `head`."""
        fields = {"title": title, "body": body, "by": by, "head": head, "base": base}
        fields |= {"source": source or self, "merged": False, "reviews": [], "on_lines": []}
        self.pull_requests.append(self._numbered("pull", **fields, **more))
        self.head_of(self.pull_requests[-1])
        return self.pull_requests[-1]

    def head_of(self, pull):
        """Its commit. While it is open, `refs/pull/N/head` follows its branch."""
        ref = f"refs/pull/{pull['number']}/head"
        source = pull["source"]
        if pull["state"] == "open" and source:
            self.git("fetch", "-q", source.bare, f"+refs/heads/{pull['head']}:{ref}")
        return self.git("rev-parse", ref)

    def comment(self, topic, body, by="stranger"):
        topic["comments"].append(self._words(body, by))

    def review(self, pull, body, by=OWNER, state="COMMENTED"):
        review = self._words(body, by) | {"state": state}
        review["submitted_at"] = review.pop("created_at")
        pull["reviews"].append(review)
        return review

    def review_comment(self, pull, body, by=OWNER, *, path="README.md", line=1, review=None):
        review = review or self.review(pull, "", by)
        place = {"path": path, "line": line, "original_line": 1, "diff_hunk": "@@ -1 +1 @@"}
        pull["on_lines"].append(
            self._words(body, by) | place | {"pull_request_review_id": review["id"]}
        )

    def run_ci(self, pull, log=None, *, passed=False, name="tests", **more):
        """A job of GitHub Actions ends, on the pull request's present head."""
        run = {"id": next(self.site.ids), "name": name, "head_sha": self.head_of(pull), "log": log}
        run |= {"status": "completed", "conclusion": "success" if passed else "failure"}
        run |= {"output": dict.fromkeys(("title", "summary", "text"))}
        self.check_runs.append(run | {"app": {"slug": "github-actions"}} | more)

    def set_status(self, pull, context, state, description=None):
        status = {"id": next(self.site.ids), "context": context, "state": state}
        status |= {"description": description, "target_url": None, "sha": self.head_of(pull)}
        self.statuses.append(status)

    def merge(self, pull):
        """Squashed, so that the base never holds the branch's own commits."""
        base = f"refs/heads/{pull['base']}"
        tree = self.git("merge-tree", "--write-tree", base, self.head_of(pull))
        self.git("update-ref", base, self.git("commit-tree", tree, "-p", base, "-m", pull["title"]))
        pull |= {"state": "closed", "merged": True}

    def answer(self, method, path, query, fields):
        if len(fields.get("body", "")) > _MOST_CHARACTERS:
            return _invalid(code="custom", message="body is too long")
        words = [int(word) if word.isdecimal() and len(word) < 20 else word for word in path]
        pull = next((p for p in self.pull_requests if [p["number"]] == words[1:2]), None)
        topic = next((i for i in self.issues if [i["number"]] == words[1:2]), pull)
        match method, words:
            case "GET", []:
                parent = {"parent": self.parent._summary()} if self.parent else {}
                return 200, self._summary() | parent
            case "GET", ["branches", name] if self._has(name := unquote(str(name))):
                return 200, {"name": name}
            case "GET", ["issues", _] if topic:
                return 200, self._issue(topic) | ({"pull_request": {"url": None}} if pull else {})
            case "GET", ["issues", _, "comments"] if topic:
                return _page(topic["comments"], query)
            case "GET", ["pulls"]:
                return _page([self._pull(each) for each in self._open(query["head"])], query)
            case "POST", ["pulls"]:
                return self._create(**fields)
            case (("GET" | "PATCH"), ["pulls", _]) if pull:
                pull.update(fields)
                return 200, self._pull(pull)
            case "GET", ["pulls", _, "reviews"] if pull:
                return _page(pull["reviews"], query)
            case "GET", ["pulls", _, "comments"] if pull:
                step = -1 if "sort" in query and query.get("direction") == "desc" else 1
                return _page(pull["on_lines"][::step], query)
            case "GET", ["commits", sha, "check-runs"]:
                latest = {run["name"]: run for run in self.check_runs if run["head_sha"] == sha}
                return _page([run | {"log": None} for run in latest.values()], query, "check_runs")
            case "GET", ["commits", sha, "status"]:
                latest = {each["context"]: each for each in self.statuses if each["sha"] == sha}
                return _page(list(latest.values()), query, "statuses")
            case "GET", ["actions", "jobs", id, "logs"]:
                for run in self.check_runs:
                    if run["id"] == id and run["log"] is not None:
                        self.site.downloads[f"/logs/{id}"] = run["log"]
                        return 302, "", {"Location": f"https://downloads.{HOST}/logs/{id}"}
        return _NOT_FOUND

    def _numbered(self, kind, **fields):
        number = len(self.issues) + len(self.pull_requests) + 1
        url = f"https://{HOST}/{self.full_name}/{kind}/{number}"
        return {"number": number, "html_url": url, "state": "open", "comments": [], **fields}

    def _words(self, body, by):
        id = next(self.site.ids)
        time = f"2030-01-01T{id // 3600 % 24:02}:{id // 60 % 60:02}:{id % 60:02}Z"
        return {"id": id, "body": body, "user": _user(by), "created_at": time}

    def _summary(self):
        default = self.git("branch", "--show-current")
        return {"full_name": self.full_name, "default_branch": default, "fork": bool(self.parent)}

    def _issue(self, topic):
        shown = {key: topic[key] for key in ("number", "html_url", "title", "body", "state")}
        return shown | {"user": _user(topic["by"]), "comments": len(topic["comments"])}

    def _pull(self, pull):
        source = pull["source"] and {"full_name": pull["source"].full_name}
        return self._issue(pull) | {
            "head": {"ref": pull["head"], "sha": self.head_of(pull), "repo": source},
            "base": {"ref": pull["base"], "sha": "0" * 40, "repo": {"full_name": self.full_name}},
            "merged": pull["merged"],
            "review_comments": len(pull["on_lines"]),
        }

    def _has(self, branch):
        return f"refs/heads/{branch}" in self.refs()

    def _open(self, label):
        return [
            pull
            for pull in self.pull_requests
            if pull["state"] == "open"
            and pull["source"]
            and f"{pull['source'].full_name.partition('/')[0]}:{pull['head']}" == label
        ]

    def _create(self, head, base, head_repo=None, **fields):
        login, _, branch = head.rpartition(":")
        login = login or self.full_name.partition("/")[0]
        source = self.site.repositories.get(head_repo or f"{login}/project")
        if not source or not source._has(branch):
            return _invalid(field="head", code="invalid")
        if not self._has(base):
            return _invalid(field="base", code="invalid")
        if self._open(f"{login}:{branch}"):
            return _invalid(code="custom", message=f"A pull request already exists for {head}.")
        pull = self.open_pull(head=branch, base=base, source=source, by=OWNER, **fields)
        return 201, self._pull(pull)


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        sent = b"".join(self._chunks())
        status, answer, *headers = self.server.answer(
            self.command, urlsplit(self.path), self.headers, json.loads(sent or "{}")
        )
        is_text = isinstance(answer, str)
        body = (answer if is_text else json.dumps(answer)).encode()
        self.send_response(status)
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

    do_GET = do_POST = do_PATCH = _answer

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
        self.tokens_sent = set()  # each host that was sent a token, with that token
        self.faults = {}  # a pattern of requests -> (status, body) or (status, body, headers)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, method, url, headers, fields):
        path = url.path.removeprefix("/api/v3/")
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
            case ["user"]:
                return 200, _user(OWNER)
            case ["repos", login, name, *rest] if f"{login}/{name}" in self.repositories:
                repository = self.repositories[f"{login}/{name}"]
                return repository.answer(method, rest, dict(parse_qsl(url.query)), fields)
        return _NOT_FOUND

    def close(self):
        self.shutdown()
        self.server_close()
        self._folder.cleanup()


class FakeGitHub(Repository):
    """The repository `owner/project`, which becomes the origin of the given checkout."""

    def __init__(self, owner, repository):
        super().__init__(Site(owner), f"{OWNER}/project", repository)
        root = shlex.quote(str(self.site.root))
        owner.git(repository, "config", "ssh.variant", "simple")
        owner.git(repository, "config", "core.sshCommand", f'cd {root} && sh -c "$2" #')
        owner.git(repository, "remote", "add", "origin", self.url)

    def sign_in_gh(self):
        self.site.owner.install("gh")
        self.site.owner.env["GH_TELEMETRY"] = "0"
        config = Path(self.site.owner.user_home, ".config", "gh")
        config.mkdir(parents=True)
        (config / "config.yml").write_text(f"http_unix_socket: {self.site.server_address}\n")
        (config / "hosts.yml").write_text(f"{HOST}:\n  user: {OWNER}\n  oauth_token: {TOKEN}\n")

    def become_a_fork(self):
        """Returns its upstream."""
        self.parent = Repository(self.site, "upstream/project", self.bare)
        return self.parent

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.site.close()
