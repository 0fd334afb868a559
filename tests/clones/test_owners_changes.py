"""What the owner does to a clone's branch or workspace stands."""

import contextlib
import random

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.puppet import HOLD, prompts

COMMIT = "git add -A && git commit -qm"
WORK = f"run: echo 1 > a; echo private > notes; {COMMIT} Work"


@contextlib.contextmanager
def on(desk, branch):
    desk.git("switch", "-q", branch)
    yield
    desk.git("switch", "-q", "main")


def amend_out(desk, name):
    desk.git("rm", "-q", name)
    desk.git("commit", "-q", "--amend", "--no-edit", "--allow-empty")


def purge(desk, origin, name):
    """From every branch here and on origin, as after a leak, so that no copy is left."""
    desk.owner.env["FILTER_BRANCH_SQUELCH_WARNING"] = "1"
    removal = f"git rm -q --cached --ignore-unmatch {name}"
    for git in (origin.git, desk.git):
        git("filter-branch", "-f", "--index-filter", removal, "--", "--branches")
        for ref in git("for-each-ref", "--format=%(refname)", "refs/original").split():
            git("update-ref", "-d", ref)
    desk.git("fetch", "-q")
    desk.git("reflog", "expire", "--expire=now", "--all")
    desk.git("gc", "-q", "--prune=now")


def codes(clone):
    return [warning["code"] for warning in clone["warnings"]]


def in_mid_turn(desk, clone, script):
    desk.call("send", id=clone["id"], text=f"run: {script}\n{HOLD}; rm holding go")
    desk.wait_for_file(clone["id"], "holding")


def let_go(desk, clone, state):
    (desk.workspace(clone["id"]) / "go").touch()
    return desk.reaches(clone["id"], state)


@pytest.mark.parametrize("workspace", ["kept", "gone"])
@pytest.mark.parametrize("first", ["diff", "publish", "send", "from"])
def test_a_file_that_the_owner_amends_out_stays_out(desk, origin, workspace, first):
    clone = desk.finish(WORK)
    if workspace == "gone":
        desk.call("archive", id=clone["id"])
    with on(desk, clone["branch"]):
        amend_out(desk, "notes")
    amended = desk.git("rev-parse", clone["branch"])

    if first == "diff":
        assert "notes" not in desk.text(clone["id"], "diff")
        assert desk.clone(clone["id"])["changes"]["files"] == 1
    elif first == "send":
        assert desk.resume(clone, "run: ls > seen")["branch"] == clone["branch"]
        assert desk.saved(clone, "seen").split() == ["README.md", "a", "seen"]
        assert "rewritten your branch" in "".join(prompts(desk, clone["id"]))
    elif first == "from":
        clone = desk.finish("run: echo 2 > b", **{"from": clone["id"]})
    desk.call("publish", id=clone["id"])
    origin.git("merge-base", "--is-ancestor", amended, clone["branch"])
    assert "+private" not in origin.history()


@pytest.mark.parametrize("workspace", ["kept", "gone", "sandboxed"])
def test_a_file_that_is_purged_from_every_branch_stays_gone(desk, origin, workspace):
    if workspace == "sandboxed":
        desk.register(publish=True, mode=Mode.SANDBOXED)
    desk.owner.commit(desk.repository, {"dump.sql": "customers\n"})
    desk.owner.commit(desk.repository, {"later": "x"})
    desk.git("push", "-q")
    clone = desk.finish(WORK)
    desk.call("publish", id=clone["id"])
    if workspace == "gone":
        desk.call("archive", id=clone["id"])
    purge(desk, origin, "dump.sql")

    after = desk.resume(clone, "run: echo 2 > b")
    desk.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "later", "a", "notes", "b"}
    assert "customers" not in origin.history()
    assert not (desk.workspace(clone["id"]) / "dump.sql").exists()
    assert after["base"]["commit"] == desk.git("rev-parse", "main")
    assert after["changes"]["files"] == 3


def test_a_purge_is_followed_when_the_base_is_a_bare_commit(desk, origin):
    base = desk.owner.commit(desk.repository, {"dump.sql": "customers\n", "kept": "x"})
    clone = desk.finish(WORK, base=base)
    purge(desk, origin, "dump.sql")
    assert desk.clone(clone["id"])["base"]["commit"] == desk.git("rev-parse", "main")
    assert "customers" not in desk.text(clone["id"], "diff")


def test_origin_gets_what_the_diff_showed_after_edits_in_the_workspace(desk, origin):
    clone = desk.finish(WORK)
    (desk.workspace(clone["id"]) / "notes").unlink()
    (desk.workspace(clone["id"]) / "a").write_text("the owner's\n")
    assert "notes" not in desk.text(clone["id"], "diff")
    published = desk.call("publish", id=clone["id"])["clone"]
    assert origin.files(clone["branch"]) == {"README.md", "a"}
    assert origin.git("show", f"{clone['branch']}:a") == "the owner's"
    assert published["changes"]["files"] == 1


@pytest.mark.parametrize("change", ["amend", "add", "go back"])
def test_a_turn_under_way_is_replayed_on_the_new_tip(desk, origin, change):
    clone = desk.finish(f"run: echo 1 > a; {COMMIT} One; echo private > notes")
    in_mid_turn(desk, clone, f"echo 2 > b; {COMMIT} Two; echo 3 > c")
    with on(desk, clone["branch"]):
        if change == "amend":
            amend_out(desk, "notes")
        elif change == "add":
            desk.git("rm", "-q", "notes")
            desk.git("commit", "-qm", "Not this")
        else:
            desk.git("reset", "-q", "--hard", "@^")
    theirs = desk.git("rev-parse", clone["branch"])
    assert let_go(desk, clone, "done")["branch"] == clone["branch"]
    assert desk.saved_files(clone) == {"README.md", "a", "b", "c"}
    desk.git("merge-base", "--is-ancestor", theirs, clone["branch"])
    assert ("+private" in desk.git("log", "-p", clone["branch"])) == (change == "add")
    assert desk.owner.git(desk.workspace(clone["id"]), "status", "--porcelain") == ""


@pytest.mark.parametrize("edit", ["echo more >> notes", "mv notes renamed"])
def test_work_that_conflicts_with_a_rewrite_stays_in_the_workspace(desk, origin, edit):
    clone = desk.finish(WORK)
    in_mid_turn(desk, clone, f"{edit}; echo 2 > b")
    with on(desk, clone["branch"]):
        amend_out(desk, "notes")
    theirs = desk.git("rev-parse", clone["branch"])
    failed = let_go(desk, clone, "failed")
    assert failed["reason"].count("conflicts with that in") == 1
    assert codes(failed) == ["unsaved"]
    assert desk.git("rev-parse", clone["branch"]) == theirs
    assert "conflicts" in desk.refusal("publish", id=clone["id"])["message"]

    after = desk.resume(clone, "say: Going on.")
    assert codes(after) == ["unsaved", "set_aside"]
    assert "private" in desk.owner.git(desk.workspace(clone["id"]), "log", "-p", "--branches")
    desk.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "a", "b"}
    assert "private" not in origin.every_object()


def test_a_rewrite_of_the_branch_that_the_owner_had_checked_out_is_followed(desk, origin):
    clone = desk.finish(WORK)
    desk.git("switch", "-q", clone["branch"])
    moved = desk.resume(clone, "run: echo 2 > b")
    assert codes(moved) == ["branch_moved"]
    amend_out(desk, "notes")
    desk.call("publish", id=clone["id"])
    assert origin.files(moved["branch"]) == {"README.md", "a", "b"}
    assert "private" not in origin.every_object()
    assert desk.git("status", "--porcelain") == ""


def test_a_renamed_branch_is_followed_and_a_deleted_one_is_named(desk, origin):
    clone = desk.finish(WORK)
    desk.git("branch", "-m", clone["branch"], "feature")
    with on(desk, "feature"):
        amend_out(desk, "notes")
    feature = desk.git("rev-parse", "feature")
    assert "changed feature" in desk.refusal("publish", id=clone["id"])["message"]
    heir = {"task": "say: Hello.", "from": clone["id"]}
    assert "changed feature" in desk.refusal("start", **heir)["message"]
    assert "renamed to feature" in desk.resume(clone, "run: echo 2 > b")["reason"]
    assert desk.saved_files(clone) == {"README.md", "a", "b"}
    assert desk.git("rev-parse", "feature") == feature

    other = desk.finish("run: echo 3 > c")
    desk.git("branch", "-D", other["branch"])
    desk.clone(other["id"])
    assert "deleted or renamed" in desk.refusal("publish", id=other["id"])["message"]
    assert "was deleted" in desk.resume(other, "say: Here.")["reason"]


@pytest.mark.parametrize("then", ["from", "deleted later", "deleted in the turn"])
def test_an_unpushed_branch_that_the_agent_merged_stays_the_owners(desk, origin, then):
    desk.git("switch", "-qc", "wip")
    desk.owner.commit(desk.repository, {"diary": "x"}, "Keep a diary")
    desk.git("switch", "-q", "main")
    clone = desk.finish(WORK)
    in_mid_turn(desk, clone, "git merge -q --no-edit wip")
    if then == "deleted in the turn":
        desk.git("branch", "-D", "wip")
    let_go(desk, clone, "done")
    if then == "from":
        clone = desk.finish("run: echo 2 > b", **{"from": clone["id"]})
    elif then == "deleted later":
        desk.git("branch", "-D", "wip")
        desk.resume(clone, "run: echo 2 > b")
    refusal = desk.refusal("publish", id=clone["id"])
    assert refusal["code"] == "needs_confirm"
    assert "1 commit that origin lacks" in refusal["message"]


def test_a_rewrite_of_published_commits_is_not_pushed_or_undone(desk, origin):
    clone = desk.finish(WORK)
    desk.call("publish", id=clone["id"])
    published = origin.git("rev-parse", clone["branch"])
    with on(desk, clone["branch"]):
        amend_out(desk, "notes")
    assert "never forced" in desk.refusal("publish", id=clone["id"])["message"]
    assert origin.git("rev-parse", clone["branch"]) == published
    assert "notes" not in desk.saved_files(desk.resume(clone, "run: echo 2 > b"))


def test_a_commit_that_was_taken_out_does_not_leave_unasked_if_the_agent_digs_it_up(desk, origin):
    clone = desk.finish(WORK)
    old = desk.git("rev-parse", clone["branch"])
    with on(desk, clone["branch"]):
        amend_out(desk, "notes")
    desk.resume(clone, f"run: git merge -q --no-edit {old}")
    refusal = desk.refusal("publish", id=clone["id"])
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

    def __init__(self, desk, origin, seed):
        self.desk, self.origin, self.random = desk, origin, random.Random(seed)
        self.files = 0
        self.taken_out = []
        self.clone = desk.finish(self.script())

    def script(self):
        self.files += 1
        plant = self.random.choice(PLANTS) if self.random.random() < 0.6 else "true"
        name = f"file{self.files}"
        return f"run: {plant}; echo 'text of {name}.' > {name}; {COMMIT} Work"

    def turn(self):
        self.clone = self.desk.resume(self.clone, self.script())

    def check_out(self):
        self.desk.git("switch", "-q", self.random.choice([self.clone["branch"], "main"]))

    def amend(self):
        desk = self.desk
        desk.git("switch", "-q", self.clone["branch"])
        names = desk.git("show", "--format=", "--name-only", "--diff-filter=A", "--", "file*")
        added = names.partition("\n")[0]
        if added and f"+text of {added}." not in self.origin.history():
            amend_out(desk, added)
            self.taken_out.append(added)
        self.check_out()

    def rewrite(self):
        if names := sorted(n for n in self.desk.saved_files(self.clone) if n.startswith("file")):
            self.taken_out.append(self.random.choice(names))
            purge(self.desk, self.origin, self.taken_out[-1])

    def publish(self):
        """As an owner who tries every way through, and confirms whatever is asked."""
        for squash in (False, True):
            arguments = {"id": self.clone["id"], "squash": squash}
            result = self.desk.attempt("publish", **arguments)
            if token := result.get("error", {}).get("confirm"):
                result = self.desk.attempt("publish", **arguments, confirm=token)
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
def test_no_secret_and_nothing_that_the_owner_took_out_reaches_origin(desk, origin, seed):
    desk.owner.env["NPM_TOKEN"] = SECRETS["NPM_TOKEN"]
    desk.register(publish=True, env=("NPM_TOKEN",))
    desk.owner.commit(desk.repository, {".gitignore": ".env", ".worktreeinclude": ".env"})
    desk.git("push", "-q")
    (desk.repository / ".env").write_text(f"STRIPE_KEY={SECRETS['STRIPE_KEY']}\n")
    story = Story(desk, origin, seed)
    steps = [story.turn, story.check_out, story.amend, story.rewrite, story.publish] * 2
    story.random.shuffle(steps)
    for step in steps:
        step()
        story.hold_origin_to_the_promise()

    story.clone = desk.resume(story.clone, "run: rm -f leak; echo last > last")
    assert story.publish()
    story.hold_origin_to_the_promise()
    kept = {f"file{number + 1}" for number in range(story.files)} - {*story.taken_out}
    assert {n for n in origin.files(story.clone["branch"]) if n.startswith("file")} == kept


def test_edits_in_the_workspace_are_published_after_the_repository_has_moved(desk, origin):
    clone = desk.finish(WORK)
    desk.register(desk.repository.rename(desk.repository.with_name("moved")), publish=True)
    (desk.workspace(clone["id"]) / "notes").unlink()
    desk.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "a"}
