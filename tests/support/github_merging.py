"""The stand-in GitHub's merges, which really move the base. gh's login is an administrator's."""

import tempfile
import threading
from datetime import UTC, datetime, timedelta

import attrs

from tests.support.github_site import page_of

_FLAGS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge"}
_FLAGS["rebase"] = "allow_rebase_merge"
_LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@attrs.define
class Rules:
    """A repository's settings, and what holds for each of its branches."""

    methods: tuple = tuple(_FLAGS)
    ruleset_methods: tuple | None = None
    needs_review: bool = False
    up_to_date: bool = False
    queue: bool = False
    is_classic: bool = False  # they are a branch protection, which the API's rules do not list

    def flags(self):
        return {flag: method in self.methods for method, flag in _FLAGS.items()}

    def listed(self):
        rules = [{"type": "merge_queue"}] if self.queue else []
        if self.ruleset_methods is not None:
            parameters = {"allowed_merge_methods": self.ruleset_methods}
            rules.append({"type": "pull_request", "parameters": parameters})
        return [] if self.is_classic else rules

    def allows(self, method):
        return method in self.methods and method in (self.ruleset_methods or _FLAGS)


class Merging:
    """The part of a `Repository` that merges."""

    ci_when_ready = None  # the name of a job that starts a moment after a draft is made ready
    before_merge = None  # called once a merge is asked for, as a race

    def merge(self, pull, method="squash"):
        """Squashed by default, so that the base never holds the branch's own commits."""
        base = f"refs/heads/{pull['base']}"
        head = self.head_of(pull)
        pull["commits"] = self._commits(pull)
        if method == "rebase":
            with tempfile.TemporaryDirectory(dir=self.site.root) as folder:
                self.git("worktree", "add", "-q", "--detach", folder, head)
                self.site.owner.git(folder, "rebase", "-q", "--force-rebase", base)
                commit = self.site.owner.git(folder, "rev-parse", "HEAD")
                self.git("worktree", "remove", folder)
        else:
            tree = self.git("merge-tree", "--write-tree", base, head)
            parents = ("-p", base, "-p", head) if method == "merge" else ("-p", base)
            commit = self.git("commit-tree", tree, *parents, "-m", pull["title"])
        self.git("update-ref", base, commit)
        pull |= {"state": "closed", "merged": True, "merge_commit_sha": commit, "method": method}
        return commit

    def run_queue(self):
        while self.queue:
            self.merge(self.queue.pop(0))

    def touch(self, pull):
        """Each change is later than the last, but long ago, so that no test waits for CI."""
        moment = _LONG_AGO + timedelta(seconds=next(self.site.ids) - 2**33)
        pull["updated_at"] = moment.isoformat()

    def stack_of(self, pull):
        stack = self._down_from(pull)
        return pull["below"] and {"position": len(stack), "base": {"ref": stack[-1]["base"]}}

    def mergeability(self, pull):
        """It is unknown for the next `undecided_for` looks."""
        if pull["state"] != "open" or pull.get("undecided_for"):
            pull["undecided_for"] = max(pull.get("undecided_for", 0) - 1, 0)
            unknown = {"mergeable": None, "mergeable_state": "unknown"}
            return unknown | {"merge_commit_sha": pull.get("merge_commit_sha")}
        state = self._state(pull)
        return {"mergeable": state != "dirty", "mergeable_state": state}

    def answer_query(self, query, pull):
        if "isMergeQueueEnabled" in query:
            return {"node": {"isMergeQueueEnabled": self.rules.queue}}
        assert "markPullRequestReadyForReview" in query
        pull["draft"] = False
        self.touch(pull)
        if self.ci_when_ready:
            pull["updated_at"] = datetime.now(UTC).isoformat(timespec="seconds")
            run = (self.head_of(pull), self.ci_when_ready, None, "pull_request")
            threading.Timer(1, self._run, run).start()
        return {"markPullRequestReadyForReview": {"pullRequest": {"isDraft": False}}}

    def answer_about_merging(self, method, words, pull, query, fields):
        match method, words:
            case "GET", ["rules", "branches", _]:
                return page_of(self.rules.listed(), query)
            case "GET", ["pulls", _, "commits"] if pull:
                return page_of([{"sha": sha} for sha in self._commits(pull)], query)
            case "PUT", ["pulls", _, "merge"] if pull:
                return self._merge_at_once(pull, fields)
            case "PUT", ["pulls", _, "merge-async"] if pull and not self.site.is_old:
                return self._merge_later(pull, fields)
            case "GET", ["pulls", _, "merge-async", uuid] if uuid in self.merge_requests:
                return 200, self.merge_requests[uuid]
        return None

    def _merge_at_once(self, pull, fields):
        """An administrator passes every protection here, with no flag."""
        if refusal := self._refusal(pull, fields):
            return refusal[0], {"message": refusal[1]}
        if pull["below"]:
            return 405, {"message": "A stacked pull request needs the asynchronous merge API"}
        commit = self.merge(pull, fields.get("merge_method", "merge"))
        return 200, {"sha": commit, "merged": True, "message": "Pull Request successfully merged"}

    def _merge_later(self, pull, fields):
        if pull["merged"]:
            return 200, {"status": "merged", "details": {"sha": pull["merge_commit_sha"]}}
        if pull in self.queue:
            return 200, {"status": "enqueued", "details": {}}
        if refusal := self._refusal(pull, fields):
            return 400, {"status": "failed", "details": {"message": refusal[1]}}
        if self._state(pull) in ("blocked", "behind") and not fields.get("bypass_rules"):
            result = {"status": "failed", "details": {"message": "Repository rule violations"}}
        elif self.rules.queue:
            self.queue.append(pull)
            result = {"status": "enqueued", "details": {}}
        else:
            for each in reversed(stack := self._down_from(pull)):
                each["base"] = stack[-1]["base"]
                commit = self.merge(each, fields.get("merge_method", "merge"))
            result = {"status": "merged", "details": {"sha": commit}}
        uuid = f"request-{next(self.site.ids)}"
        self.merge_requests[uuid] = result
        return 202, {"status": "pending", "details": {"uuid": uuid}}

    def _refusal(self, pull, fields):
        if self.before_merge:
            self.before_merge()
        if fields.get("sha") not in (None, self.head_of(pull)):
            return 409, "Head branch was modified. Review and try the merge again."
        if pull["state"] != "open" or self._state(pull) in ("draft", "dirty"):
            return 405, "Pull Request is not mergeable"
        if "merge_method" in fields and not self.rules.allows(fields["merge_method"]):
            return 405, "That merge method is not allowed on this repository."
        return None

    def _state(self, pull):
        base = f"refs/heads/{pull['base']}"
        head = self.head_of(pull)
        if "CONFLICT" in self.git("merge-tree", "--write-tree", base, head, exits=None):
            return "dirty"
        if pull["draft"]:
            return "draft"
        if self.rules.needs_review and all(r["state"] != "APPROVED" for r in pull["reviews"]):
            return "blocked"
        if self.rules.up_to_date and self.git("rev-list", f"{head}..{base}"):
            return "behind"
        has_passed = set(self.results_of(head).values()) <= {"success", "neutral", "skipped"}
        return "clean" if has_passed else "unstable"

    def _commits(self, pull):
        span = f"refs/heads/{pull['base']}..{self.head_of(pull)}"
        return pull.get("commits") or self.git("rev-list", "--reverse", span).split()

    def _down_from(self, pull):
        below = pull["below"]
        return [pull, *(self._down_from(below) if below and not below["merged"] else ())]
