"""What the owner does to a clone's branch or workspace stands."""

import contextlib
import random

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.puppet import HOLD, prompts
from tests.support.warnings import codes, warning_text

COMMIT = "git add -A && git commit -qm"
WORK = f"run: echo 1 > a; echo private > notes; {COMMIT} Work"


@contextlib.contextmanager
def on(own_node, branch):
    own_node.git("switch", "-q", branch)
    yield
    own_node.git("switch", "-q", "main")


def amend_out(own_node, name):
    own_node.git("rm", "-q", name)
    own_node.git("commit", "-q", "--amend", "--no-edit", "--allow-empty")


def purge(own_node, origin, name):
    """From every branch here and on origin, as after a leak, so that no copy is left."""
    own_node.owner.env["FILTER_BRANCH_SQUELCH_WARNING"] = "1"
    removal = f"git rm -q --cached --ignore-unmatch {name}"
    for git in (origin.git, own_node.git):
        git("filter-branch", "-f", "--index-filter", removal, "--", "--branches")
        for ref in git("for-each-ref", "--format=%(refname)", "refs/original").split():
            git("update-ref", "-d", ref)
    own_node.git("fetch", "-q")
    own_node.git("reflog", "expire", "--expire=now", "--all")
    own_node.git("gc", "-q", "--prune=now")


def in_mid_turn(own_node, clone, script):
    own_node.call("send", id=clone["id"], text=f"run: {script}\n{HOLD}; rm holding go")
    own_node.wait_for_file(clone["id"], "holding")


def let_go(own_node, clone, state):
    (own_node.workspace(clone["id"]) / "go").touch()
    return own_node.reaches(clone["id"], state)


@pytest.mark.parametrize("workspace", ["kept", "gone"])
@pytest.mark.parametrize("first", ["diff", "publish", "send", "from"])
def test_a_file_that_the_owner_amends_out_stays_out(own_node, origin, workspace, first):
    clone = own_node.finish(WORK)
    if workspace == "gone":
        own_node.call("archive", id=clone["id"])
    with on(own_node, clone["branch"]):
        amend_out(own_node, "notes")
    amended = own_node.git("rev-parse", clone["branch"])

    if first == "diff":
        assert "notes" not in own_node.text(clone["id"], "diff")
        assert own_node.clone(clone["id"])["changes"]["files"] == 1
    elif first == "send":
        assert own_node.resume(clone, "run: ls > seen")["branch"] == clone["branch"]
        assert own_node.saved(clone, "seen").split() == ["README.md", "a", "seen"]
        assert "rewritten your branch" in "".join(prompts(own_node, clone["id"]))
    elif first == "from":
        clone = own_node.finish("run: echo 2 > b", **{"from": clone["id"]})
    own_node.call("publish", id=clone["id"])
    origin.git("merge-base", "--is-ancestor", amended, clone["branch"])
    assert "+private" not in origin.history()


@pytest.mark.parametrize("workspace", ["kept", "gone", "sandboxed"])
def test_a_file_that_is_purged_from_every_branch_stays_gone(own_node, origin, workspace):
    if workspace == "sandboxed":
        own_node.register(publish=True, mode=Mode.SANDBOXED)
    own_node.owner.commit(own_node.repository, {"dump.sql": "customers\n"})
    own_node.owner.commit(own_node.repository, {"later": "x"})
    own_node.git("push", "-q")
    clone = own_node.finish(WORK)
    own_node.call("publish", id=clone["id"])
    if workspace == "gone":
        own_node.call("archive", id=clone["id"])
    purge(own_node, origin, "dump.sql")

    after = own_node.resume(clone, "run: echo 2 > b")
    own_node.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "later", "a", "notes", "b"}
    assert "customers" not in origin.history()
    assert not (own_node.workspace(clone["id"]) / "dump.sql").exists()
    assert after["base"]["commit"] == own_node.git("rev-parse", "main")
    assert after["changes"]["files"] == 3


def test_a_purge_is_followed_when_the_base_is_a_bare_commit(own_node, origin):
    base = own_node.owner.commit(own_node.repository, {"dump.sql": "customers\n", "kept": "x"})
    clone = own_node.finish(WORK, base=base)
    purge(own_node, origin, "dump.sql")
    assert own_node.clone(clone["id"])["base"]["commit"] == own_node.git("rev-parse", "main")
    assert "customers" not in own_node.text(clone["id"], "diff")


def test_origin_gets_what_the_diff_showed_after_edits_in_the_workspace(own_node, origin):
    clone = own_node.finish(WORK)
    (own_node.workspace(clone["id"]) / "notes").unlink()
    (own_node.workspace(clone["id"]) / "a").write_text("the owner's\n")
    assert "notes" not in own_node.text(clone["id"], "diff")
    published = own_node.call("publish", id=clone["id"])["clone"]
    assert origin.files(clone["branch"]) == {"README.md", "a"}
    assert origin.git("show", f"{clone['branch']}:a") == "the owner's"
    assert published["changes"]["files"] == 1


@pytest.mark.parametrize("change", ["amend", "add", "go back"])
def test_a_turn_under_way_is_replayed_on_the_new_tip(own_node, origin, change):
    clone = own_node.finish(f"run: echo 1 > a; {COMMIT} One; echo private > notes")
    in_mid_turn(own_node, clone, f"echo 2 > b; {COMMIT} Two; echo 3 > c")
    with on(own_node, clone["branch"]):
        if change == "amend":
            amend_out(own_node, "notes")
        elif change == "add":
            own_node.git("rm", "-q", "notes")
            own_node.git("commit", "-qm", "Not this")
        else:
            own_node.git("reset", "-q", "--hard", "@^")
    theirs = own_node.git("rev-parse", clone["branch"])
    assert let_go(own_node, clone, "done")["branch"] == clone["branch"]
    assert own_node.saved_files(clone) == {"README.md", "a", "b", "c"}
    own_node.git("merge-base", "--is-ancestor", theirs, clone["branch"])
    assert ("+private" in own_node.git("log", "-p", clone["branch"])) == (change == "add")
    assert own_node.owner.git(own_node.workspace(clone["id"]), "status", "--porcelain") == ""


@pytest.mark.parametrize("edit", ["echo more >> notes", "mv notes renamed"])
def test_work_that_conflicts_with_a_rewrite_stays_in_the_workspace(own_node, origin, edit):
    clone = own_node.finish(WORK)
    in_mid_turn(own_node, clone, f"{edit}; echo 2 > b")
    with on(own_node, clone["branch"]):
        amend_out(own_node, "notes")
    theirs = own_node.git("rev-parse", clone["branch"])
    failed = let_go(own_node, clone, "failed")
    assert failed["reason"].count("conflicts with that in") == 1
    assert codes(failed) == ["unsaved"]
    assert own_node.git("rev-parse", clone["branch"]) == theirs
    assert "conflicts" in own_node.refusal("publish", id=clone["id"])["message"]

    after = own_node.resume(clone, "say: Going on.")
    assert codes(after) == ["unsaved", "not_on_branch", "set_aside"]
    assert "private" in own_node.owner.git(
        own_node.workspace(clone["id"]), "log", "-p", "--branches"
    )
    own_node.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "a", "b"}
    assert "private" not in origin.every_object()


def test_a_rewrite_of_the_branch_that_the_owner_had_checked_out_is_followed(own_node, origin):
    clone = own_node.finish(WORK)
    own_node.git("switch", "-q", clone["branch"])
    moved = own_node.resume(clone, "run: echo 2 > b")
    assert codes(moved) == ["branch_moved"]
    amend_out(own_node, "notes")
    own_node.call("publish", id=clone["id"])
    assert origin.files(moved["branch"]) == {"README.md", "a", "b"}
    assert "private" not in origin.every_object()
    assert own_node.git("status", "--porcelain") == ""


def test_a_renamed_branch_is_followed_and_a_deleted_one_is_named(own_node, origin):
    clone = own_node.finish(WORK)
    own_node.git("branch", "-m", clone["branch"], "feature")
    with on(own_node, "feature"):
        amend_out(own_node, "notes")
    feature = own_node.git("rev-parse", "feature")
    assert "feature" in own_node.refusal("publish", id=clone["id"])["message"]
    heir = {"task": "say: Hello.", "from": clone["id"]}
    assert "feature" in own_node.refusal("start", **heir)["message"]
    assert "feature" in warning_text(own_node.resume(clone, "run: echo 2 > b"), "branch_moved")
    assert own_node.saved_files(clone) == {"README.md", "a", "b"}
    assert own_node.git("rev-parse", "feature") == feature

    other = own_node.finish("run: echo 3 > c")
    own_node.git("branch", "-D", other["branch"])
    own_node.clone(other["id"])
    assert other["branch"] in own_node.refusal("publish", id=other["id"])["message"]
    assert "was deleted" in warning_text(own_node.resume(other, "say: Here."), "branch_moved")


@pytest.mark.parametrize("then", ["from", "deleted later", "deleted in the turn"])
def test_an_unpushed_branch_that_the_agent_merged_stays_the_owners(own_node, origin, then):
    own_node.git("switch", "-qc", "wip")
    own_node.owner.commit(own_node.repository, {"diary": "x"}, "Keep a diary")
    own_node.git("switch", "-q", "main")
    clone = own_node.finish(WORK)
    in_mid_turn(own_node, clone, "git merge -q --no-edit wip")
    if then == "deleted in the turn":
        own_node.git("branch", "-D", "wip")
    let_go(own_node, clone, "done")
    if then == "from":
        clone = own_node.finish("run: echo 2 > b", **{"from": clone["id"]})
    elif then == "deleted later":
        own_node.git("branch", "-D", "wip")
        own_node.resume(clone, "run: echo 2 > b")
    refusal = own_node.refusal("publish", id=clone["id"])
    assert refusal["code"] == "needs_confirm"
    assert "1 commit that origin lacks" in refusal["message"]


def test_a_rewrite_of_published_commits_is_not_pushed_or_undone(own_node, origin):
    clone = own_node.finish(WORK)
    own_node.call("publish", id=clone["id"])
    published = origin.git("rev-parse", clone["branch"])
    with on(own_node, clone["branch"]):
        amend_out(own_node, "notes")
    assert "never forced" in own_node.refusal("publish", id=clone["id"])["message"]
    assert origin.git("rev-parse", clone["branch"]) == published
    assert "notes" not in own_node.saved_files(own_node.resume(clone, "run: echo 2 > b"))


def test_a_commit_that_was_taken_out_does_not_leave_unasked_if_the_agent_digs_it_up(
    own_node, origin
):
    clone = own_node.finish(WORK)
    old = own_node.git("rev-parse", clone["branch"])
    with on(own_node, clone["branch"]):
        amend_out(own_node, "notes")
    own_node.resume(clone, f"run: git merge -q --no-edit {old}")
    refusal = own_node.refusal("publish", id=clone["id"])
    assert refusal["code"] == "needs_confirm"
    assert "taken off the branch" in refusal["message"]


SECRETS = {"NPM_TOKEN": "tk9-Wq4-not-a-known-shape", "STRIPE_KEY": "in-the-included-file-7"}
PLANTS = (
    "echo $NPM_TOKEN > leak",
    "cp .env leak",
    f"echo $NPM_TOKEN > leak; {COMMIT} Oops; git rm -q leak; {COMMIT} Better",
    f'echo $$ > noise; {COMMIT} "$(cat .env)"',
)


class Story:
    """An agent and its owner take turns at random. Each file has a text that no other has."""

    def __init__(self, own_node, origin, seed):
        self.own_node = own_node
        self.origin = origin
        self.random = random.Random(seed)
        self.files = 0
        self.taken_out = []
        self.clone = own_node.finish(self.script())

    def script(self):
        self.files += 1
        plant = self.random.choice(PLANTS) if self.random.random() < 0.6 else "true"
        name = f"file{self.files}"
        return f"run: {plant}; echo 'text of {name}.' > {name}; {COMMIT} Work"

    def turn(self):
        self.clone = self.own_node.resume(self.clone, self.script())

    def check_out(self):
        self.own_node.git("switch", "-q", self.random.choice([self.clone["branch"], "main"]))

    def amend(self):
        own_node = self.own_node
        own_node.git("switch", "-q", self.clone["branch"])
        names = own_node.git("show", "--format=", "--name-only", "--diff-filter=A", "--", "file*")
        added = names.partition("\n")[0]
        if added and f"+text of {added}." not in self.origin.history():
            amend_out(own_node, added)
            self.taken_out.append(added)
        self.check_out()

    def rewrite(self):
        if names := sorted(
            n for n in self.own_node.saved_files(self.clone) if n.startswith("file")
        ):
            self.taken_out.append(self.random.choice(names))
            purge(self.own_node, self.origin, self.taken_out[-1])

    def publish(self):
        """As an owner who tries every way through, and confirms whatever is asked."""
        for squash in (False, True):
            arguments = {"id": self.clone["id"], "squash": squash}
            result = self.own_node.attempt("publish", **arguments)
            if token := result.get("error", {}).get("confirm"):
                result = self.own_node.attempt("publish", **arguments, confirm=token)
            if "error" not in result:
                self.clone = result["clone"]
                return True
        return False

    def hold_origin_to_the_promise(self):
        for secret in SECRETS.values():
            assert secret not in self.origin.every_object()
        for name in self.taken_out:
            assert f"+text of {name}." not in self.origin.history()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_no_secret_and_nothing_that_the_owner_took_out_reaches_origin(own_node, origin, seed):
    own_node.owner.env["NPM_TOKEN"] = SECRETS["NPM_TOKEN"]
    own_node.register(publish=True, env=("NPM_TOKEN",))
    own_node.owner.commit(own_node.repository, {".gitignore": ".env", ".worktreeinclude": ".env"})
    own_node.git("push", "-q")
    (own_node.repository / ".env").write_text(f"STRIPE_KEY={SECRETS['STRIPE_KEY']}\n")
    story = Story(own_node, origin, seed)
    steps = [story.turn, story.check_out, story.amend, story.rewrite, story.publish] * 2
    story.random.shuffle(steps)
    for step in steps:
        step()
        story.hold_origin_to_the_promise()

    story.clone = own_node.resume(story.clone, "run: rm -f leak; echo last > last")
    assert story.publish()
    story.hold_origin_to_the_promise()
    kept = {f"file{number + 1}" for number in range(story.files)} - {*story.taken_out}
    [_, branch] = origin.branches()
    assert {n for n in origin.files(branch) if n.startswith("file")} == kept


def test_edits_in_the_workspace_are_published_after_the_repository_has_moved(own_node, origin):
    clone = own_node.finish(WORK)
    own_node.register(
        own_node.repository.rename(own_node.repository.with_name("moved")), publish=True
    )
    (own_node.workspace(clone["id"]) / "notes").unlink()
    own_node.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "a"}
