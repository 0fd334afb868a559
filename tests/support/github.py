"""A stand-in for GitHub: bare repositories, and the part of the API that the hub uses.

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

import shlex
import tempfile
from pathlib import Path
from urllib.parse import unquote

from tests.support.github_ci import Ci
from tests.support.github_merging import Merging, Rules
from tests.support.github_site import HOST, NOT_FOUND, OWNER, TOKEN, Site, invalid, page_of, user

_MOST_CHARACTERS = 65536


class Repository(Ci, Merging):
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
        self.workflow_runs = []
        self.rules = Rules()
        self.queue = []
        self.merge_requests = {}
        self.transferred = {}  # an issue's old number -> its path in the API now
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
        """`source` is the fork that has the branch `head`. `below` is its stack's next one."""
        fields = {"title": title, "body": body, "by": by, "head": head, "base": base}
        fields |= {"source": source or self, "merged": False, "reviews": [], "on_lines": []}
        fields |= {"node_id": f"PR_{next(self.site.ids)}", "draft": False, "below": None}
        self.pull_requests.append(self._numbered("pull", **fields | more))
        self.touch(self.pull_requests[-1])
        self.head_of(self.pull_requests[-1])
        return self.pull_requests[-1]

    def head_of(self, pull):
        """Its commit. While it is open, `refs/pull/N/head` follows its branch."""
        ref = f"refs/pull/{pull['number']}/head"
        source = pull["source"]
        if pull["state"] == "open" and source:
            self.git("fetch", "-q", source.bare, f"+refs/heads/{pull['head']}:{ref}")
        return self.git("rev-parse", ref)

    def transfer(self, issue, to):
        """Returns the issue as the other repository has it."""
        moved = to.open_issue(issue["title"], issue["body"], issue["by"])
        moved["comments"] = issue["comments"]
        self.transferred[issue["number"]] = f"repos/{to.full_name}/issues/{moved['number']}"
        return moved

    def comment(self, topic, body, by="stranger"):
        topic["comments"].append(self._words(body, by))

    def review(self, pull, body, by=OWNER, state="COMMENTED"):
        review = self._words(body, by) | {"state": state}
        review["submitted_at"] = review.pop("created_at")
        pull["reviews"].append(review)
        return review

    def review_comment(
        self, pull, body, by=OWNER, *, path="README.md", line=1, review=None, **more
    ):
        review = review or self.review(pull, "", by)
        place = {"path": path, "line": line, "original_line": 1, "diff_hunk": "@@ -1 +1 @@"}
        place |= {"side": "RIGHT", "start_line": None, "start_side": None} | more
        pull["on_lines"].append(
            self._words(body, by) | place | {"pull_request_review_id": review["id"]}
        )

    def answer(self, method, path, query, fields):
        if len(fields.get("body", "")) > _MOST_CHARACTERS:
            return invalid(code="custom", message="body is too long")
        words = [int(word) if word.isdecimal() and len(word) < 20 else word for word in path]
        pull = next((p for p in self.pull_requests if [p["number"]] == words[1:2]), None)
        topic = next((i for i in self.issues if [i["number"]] == words[1:2]), pull)
        match method, words:
            case "GET", []:
                parent = {"parent": self.parent._summary()} if self.parent else {}
                return 200, self._summary() | parent | self.rules.flags()
            case "GET", ["issues", number] if number in self.transferred:
                moved = {"Location": f"https://{HOST}/api/v3/{self.transferred[number]}"}
                return 301, {"message": "Moved Permanently"}, moved
            case "GET", ["branches", name] if self._has(name := unquote(str(name))):
                return 200, {"name": name}
            case "GET", ["issues", _] if topic:
                return 200, self._issue(topic) | ({"pull_request": {"url": None}} if pull else {})
            case "GET", ["issues", _, "comments"] if topic:
                return page_of(topic["comments"], query)
            case "GET", ["pulls"] if "base" in query:
                pulls = [each for each in self.pull_requests if each["base"] == query["base"]]
                return page_of([self._pull(p) for p in pulls if p["state"] == "open"], query)
            case "GET", ["pulls"]:
                return page_of([self._pull(each) for each in self._open(query["head"])], query)
            case "POST", ["pulls"]:
                return self._create(**fields)
            case (("GET" | "PATCH"), ["pulls", _]) if pull:
                pull.update(fields)
                return 200, self._pull(pull) | self.mergeability(pull)
            case "GET", ["pulls", _, "reviews"] if pull:
                return page_of(pull["reviews"], query)
            case "GET", ["pulls", _, "comments"] if pull:
                step = -1 if "sort" in query and query.get("direction") == "desc" else 1
                return page_of(pull["on_lines"][::step], query)
        return (
            self.answer_about_ci(words, query)
            or self.answer_about_merging(method, words, pull, query, fields)
            or NOT_FOUND
        )

    def _numbered(self, kind, **fields):
        number = len(self.issues) + len(self.pull_requests) + 1
        url = f"https://{HOST}/{self.full_name}/{kind}/{number}"
        return {"number": number, "html_url": url, "state": "open", "comments": [], **fields}

    def _words(self, body, by):
        id = next(self.site.ids)
        time = f"2030-01-01T{id // 3600 % 24:02}:{id // 60 % 60:02}:{id % 60:02}Z"
        return {"id": id, "body": body, "user": user(by), "created_at": time}

    def _summary(self):
        default = self.git("branch", "--show-current")
        return {"full_name": self.full_name, "default_branch": default, "fork": bool(self.parent)}

    def _issue(self, topic):
        shown = {key: topic[key] for key in ("number", "html_url", "title", "body", "state")}
        return shown | {"user": user(topic["by"]), "comments": len(topic["comments"])}

    def _pull(self, pull):
        source = pull["source"] and {"full_name": pull["source"].full_name}
        return self._issue(pull) | {
            "head": {"ref": pull["head"], "sha": self.head_of(pull), "repo": source},
            "base": {"ref": pull["base"], "sha": "0" * 40, "repo": {"full_name": self.full_name}},
            **{key: pull[key] for key in ("merged", "draft", "node_id", "updated_at")},
            "stack": self.stack_of(pull),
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
            return invalid(field="head", code="invalid")
        if not self._has(base):
            return invalid(field="base", code="invalid")
        if self._open(f"{login}:{branch}"):
            return invalid(code="custom", message=f"A pull request already exists for {head}.")
        pull = self.open_pull(head=branch, base=base, source=source, by=OWNER, **fields)
        return 201, self._pull(pull)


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
