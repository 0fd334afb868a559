"""`merge`, into the owner's repository and into a plain origin."""

import contextlib
import random
import time

import psutil
import pytest

from shadowclone_hub.node.operations import merging
from tests.support.merging import Gate, add, merge_of
from tests.support.origin import Origin
from tests.support.waiting import until
from tests.support.warnings import codes

pytestmark = pytest.mark.slow

SEED = 20_270_102


@pytest.fixture
def gate(own_node):
    gate = Gate(own_node.owner.folder)
    own_node.register(merge=True, check=gate.check)
    return gate


@pytest.fixture
def pushed(own_node, gate):
    """A plain origin, which the repository publishes to."""
    own_node.register(merge=True, publish=True, check=gate.check)
    return Origin(own_node)


@pytest.fixture
def no_wait(monkeypatch):
    monkeypatch.setattr(merging, "WAIT_SECONDS", 0)


def commit(own_node, *names):
    return own_node.owner.commit(own_node.repository, dict.fromkeys(names, "The owner's.\n"))


def main(where):
    return where.git("rev-parse", "main")


def test_work_that_has_passed_is_merged_once_and_the_next_clone_has_it(own_node, gate):
    own_node.register(check=gate.check)
    clone = own_node.finish(add("a"))
    id = clone["id"]
    assert "merge" not in clone["actions"]
    assert own_node.refusal("merge", id=id)["code"] == "invalid"
    own_node.register(merge=True, check=gate.check)
    assert "merge" in own_node.call("list")["clones"][0]["actions"]
    hook = own_node.repository / ".git/hooks/post-merge"
    hook.write_text(f"#!/bin/sh\ntouch {own_node.owner.folder}/hook-ran\n")
    hook.chmod(0o755)
    (own_node.repository / "README.md").write_text("Uncommitted.\n")

    merged = own_node.call("merge", id=id)["clone"]

    assert merged["merged"]
    assert merged["state"] == "done"
    assert "merge" not in merged["actions"]
    assert main(own_node) == own_node.git("rev-parse", clone["branch"])
    assert merge_of(own_node, id) == {"state": "merged", "branch": "main", "commit": main(own_node)}
    assert len(gate.trees()) == 1
    assert own_node.git("status", "--porcelain") == "M README.md"
    assert not (own_node.owner.folder / "hook-ran").exists()
    assert own_node.call("merge", id=id)["repeated"]
    assert own_node.call("start", task="say: Hello")["base"]["commit"] == main(own_node)


def test_a_failed_check_or_a_conflict_leaves_the_base_and_shows_on_the_clone(own_node, gate):
    id = own_node.finish(add("a"))["id"]
    before = commit(own_node, "clash")
    assert own_node.refusal("merge", id=id, request_id="one")["code"] == "failed"
    assert main(own_node) == before
    assert merge_of(own_node, id)["state"] == "check_failed"
    assert codes(own_node.reaches(id, "done")) == ["not_merged"]

    before = commit(own_node, "a")
    refusal = own_node.refusal("merge", id=id, request_id="one")
    assert refusal["code"] == "invalid"
    assert "`send` with `base` main" in refusal["message"]
    assert main(own_node) == before
    clone = own_node.clone(id)
    assert "merge" not in clone["actions"]
    assert codes(clone) == ["conflicts"]
    assert clone["merge"] is None


def test_a_base_that_moves_during_the_check_is_checked_again(own_node, gate, no_wait):
    id = own_node.finish(add("a"))["id"]
    commit(own_node, "b")
    with gate.holding():
        result = own_node.call("merge", id=id)
        gate.wait_for_checks(2)
        assert not result["clone"]["merged"]
        assert merge_of(own_node, id)["state"] == "under_way"
        assert own_node.call("merge", id=id)["repeated"]
        later = commit(own_node, "c")
    assert own_node.reaches(id, "done")["merged"]
    assert own_node.git("rev-parse", "main^1") == later
    assert gate.trees()[2:] == [own_node.git("rev-parse", "main^{tree}")]


def test_of_two_merges_that_fail_together_only_one_lands(own_node, gate, no_wait):
    ids = [own_node.start(add(name)) for name in ("a", "clash")]
    for id in ids:
        own_node.reaches(id, "done")
    own_node.git("checkout", "-q", "-b", "elsewhere")
    for id in ids:
        own_node.call("merge", id=id)
    for id in ids:
        own_node.reaches(id, "done")
    assert sorted(merge_of(own_node, id)["state"] for id in ids) == ["check_failed", "merged"]
    assert len(own_node.git("ls-tree", "--name-only", "main").split()) == 2
    assert own_node.git("status", "--porcelain") == ""


@pytest.mark.parametrize("step", ["stop", "turn it off", "take its commit back"])
def test_the_owner_can_step_in_during_the_check(own_node, gate, no_wait, step):
    clone = own_node.finish(add("a"))
    id = clone["id"]
    before = commit(own_node, "b")
    with gate.holding():
        own_node.call("merge", id=id)
        gate.wait_for_checks(2)
        if step == "stop":
            own_node.call("stop", id=id)
            own_node.reaches(id, "done")
            assert merge_of(own_node, id)["state"] == "cut_short"
        elif step == "turn it off":
            own_node.register(check=gate.check)
        else:
            own_node.git("branch", "-f", clone["branch"], "main~")
    clone = own_node.reaches(id, "done")
    assert {"not_merged", "cut_short"} & set(codes(clone))
    assert main(own_node) == before


def test_an_edit_in_the_workspace_during_the_check_is_kept_and_not_called_merged(
    own_node, gate, no_wait
):
    id = own_node.finish(add("a"))["id"]
    commit(own_node, "b")
    with gate.holding():
        own_node.call("merge", id=id)
        gate.wait_for_checks(2)
        (own_node.workspace(id) / "late").touch()
    clone = own_node.reaches(id, "done")
    assert not clone["merged"]
    assert codes(clone) == ["not_merged"]
    assert "late" in own_node.saved_files(clone)
    assert own_node.git("ls-tree", "--name-only", "main").split() == ["README.md", "a", "b"]


def test_a_file_in_the_way_stays_and_the_trial_is_not_checked_twice(own_node, gate):
    id = own_node.finish(add("a"))["id"]
    before = commit(own_node, "b")
    (own_node.repository / "a").write_text("Mine.\n")
    assert own_node.refusal("merge", id=id)["code"] == "invalid"
    assert main(own_node) == before
    (own_node.repository / "a").rename(own_node.repository / "mine")
    assert own_node.call("merge", id=id)["clone"]["warnings"] == []
    assert len(gate.trees()) == 2


def test_what_cannot_be_merged_is_refused_and_is_no_action(own_node, gate):
    own_node.git("tag", "v1")
    before = main(own_node)
    clones = {
        own_node.start(add("a", "clash")): "failed",
        own_node.start(add("a"), base="v1"): "done",
        own_node.start(add(".mcp.json")): "done",
        own_node.start("say: Nothing to do."): "done",
    }
    for id, state in clones.items():
        assert "merge" not in own_node.reaches(id, state)["actions"]
        assert own_node.refusal("merge", id=id)["code"] == "invalid"
    assert main(own_node) == before


@pytest.mark.parametrize(
    "task",
    [
        add("package.json"),
        add("AGENTS.md"),
        f"{add('a')}; git rm -q tests/test_it.py",
        f"{add('a', 'hidden.py')}; echo hidden.py > .gitignore",
    ],
    ids=["install files", "instructions", "check_changed", "not_on_branch"],
)
def test_doubtful_work_needs_confirming(own_node, gate, task):
    before = commit(own_node, "tests/test_it.py", "app.py")
    id = own_node.finish(task)["id"]
    refusal = own_node.refusal("merge", id=id)
    assert refusal["code"] == "needs_confirm"
    assert main(own_node) == before
    assert own_node.call("merge", id=id, confirm=refusal["confirm"])["clone"]["merged"]


def test_a_found_check_that_fails_on_the_base_excuses_work_only_while_it_does(own_node):
    check = "test -e fixed && test ! -e a"
    own_node.register(merge=True, check=check, found=("check",))
    id = own_node.finish(add("a"))["id"]
    token = own_node.refusal("merge", id=id)["confirm"]
    commit(own_node, "fixed")
    assert own_node.refusal("merge", id=id, confirm=token)["code"] == "failed"
    own_node.git("reset", "-q", "--hard", "HEAD~")
    assert own_node.call("merge", id=id, confirm=token)["clone"]["merged"]


def test_a_clone_that_began_on_origins_newer_branch_is_merged_here(own_node, gate):
    origin = Origin(own_node)
    theirs = commit(own_node, "AGENTS.md", "package.json")
    own_node.git("push", "-q")
    own_node.git("reset", "-q", "--hard", "HEAD~")
    clone = own_node.finish(add("a"))
    assert own_node.call("merge", id=clone["id"])["clone"]["merged"]
    assert main(own_node) == own_node.git("rev-parse", clone["branch"])
    assert main(origin) == theirs


def test_with_publishing_only_origins_branch_moves(own_node, gate, pushed, no_wait):
    id = own_node.finish(add("a"))["id"]
    commit(own_node, "b")
    own_node.git("push", "-q")
    with gate.holding():
        own_node.call("merge", id=id)
        gate.wait_for_checks(2)
        later = commit(own_node, "c")
        pushed.git("fetch", "-q", own_node.repository, "main:main")
    assert own_node.reaches(id, "done")["merged"]
    assert pushed.git("rev-parse", "main^1") == later
    assert gate.trees()[2:] == [pushed.git("rev-parse", "main^{tree}")]
    assert pushed.branches() == ["main"]
    assert main(own_node) == later
    assert own_node.call("start", task="say: Hello")["base"]["commit"] == main(pushed)


def test_what_is_taken_out_of_origin_during_the_check_stays_out(own_node, gate, pushed, no_wait):
    before = main(pushed)
    id = own_node.finish(add("a"))["id"]
    commit(own_node, "mistake")
    own_node.git("push", "-q")
    with gate.holding():
        own_node.call("merge", id=id)
        gate.wait_for_checks(2)
        pushed.git("update-ref", "refs/heads/main", before)
    own_node.reaches(id, "done")
    assert merge_of(own_node, id)["state"] == "refused"
    assert main(pushed) == before


def test_a_merge_to_origin_is_read_as_a_publish_is(own_node, gate, pushed):
    secret = "hunter2-is-made-up-1234"
    own_node.owner.env["DB_PASSWORD"] = secret
    own_node.register(merge=True, publish=True, env=("DB_PASSWORD",))
    before = main(pushed)
    commit(own_node, "unpushed")
    on_unpushed = own_node.start(add("a"), base="main")
    leaking = own_node.start("run: echo $DB_PASSWORD > a")
    for id, code in ((on_unpushed, "needs_confirm"), (leaking, "invalid")):
        own_node.reaches(id, "done")
        assert own_node.refusal("merge", id=id)["code"] == code
    assert main(pushed) == before
    assert secret not in pushed.every_object()


def test_commits_that_others_pushed_to_its_branch_need_confirming(own_node, gate, pushed):
    clone = own_node.finish(add("a"))
    own_node.call("publish", id=clone["id"])
    own_node.git("checkout", "-q", "--detach", clone["branch"])
    theirs = commit(own_node, "theirs")
    own_node.git("checkout", "-q", "main")
    own_node.git("push", "-q", pushed.path, f"{theirs}:refs/heads/{clone['branch']}")
    own_node.call("publish", id=clone["id"])
    assert own_node.confirmed("merge", id=clone["id"])["clone"]["merged"]


@pytest.mark.parametrize("publish", [False, True])
def test_killed_merges_land_each_clone_once_and_only_trees_that_passed(
    own_node, gate, no_wait, publish
):
    chance = random.Random(SEED + publish)
    own_node.register(merge=True, publish=publish, check=gate.check)
    base = Origin(own_node) if publish else own_node
    start = main(base)
    ids = [own_node.start(add(name)) for name in ("a", "b", "c")]
    tips = [own_node.git("rev-parse", own_node.reaches(id, "done")["branch"]) for id in ids]
    own_node.wait_for_runners()
    (own_node.repository / "README.md").write_text("Uncommitted.\n")
    for id in ids:
        own_node.call("merge", id=id)
    for _ in range(5):  # a clone gives up only after more than these
        time.sleep(chance.uniform(0.1, 0.9))
        with contextlib.suppress(IndexError, psutil.Error):
            chance.choice(own_node.runners()).kill()
        own_node.upkeep()

    assert all(own_node.reaches(id, "done")["merged"] for id in ids)
    landed = base.git("log", "--first-parent", "--format=%T", f"{start}..main").split()
    assert len(landed) == len(ids)
    assert set(landed) <= set(gate.trees())
    assert set(tips) <= set(base.git("rev-list", "main").split())
    assert own_node.git("status", "--porcelain") == "M README.md"
    until(lambda: not own_node.owner.processes(), "all its processes to end")


def test_a_runner_that_dies_just_after_the_push_is_followed_by_no_second(own_node, gate, pushed):
    id = own_node.finish(add("a"))["id"]
    later = commit(own_node, "b")
    own_node.git("push", "-q")
    hook = pushed.path / "hooks/post-receive"
    # Its parents are receive-pack, perhaps a shell, git push and the runner.
    hook.write_text(
        "#!/bin/sh\np=$PPID\n"
        "until grep -qa shadowclone_hub.runner /proc/$p/cmdline; do\n"
        "  p=$(awk '/^PPid/ {print $2}' /proc/$p/status); [ $p -gt 1 ] || exit\n"
        f"done\ngrep -qa {id} /proc/$p/cmdline && kill -9 $p && touch killed\n"
    )
    hook.chmod(0o755)
    assert own_node.call("merge", id=id)["clone"]["merged"]
    assert (pushed.path / "killed").exists()
    assert pushed.git("rev-parse", "main^1") == later


def test_in_ask_the_setup_of_changed_install_files_waits_for_a_permission(own_node):
    own_node.register(merge=True, setup="cat go.mod > /dev/null", check="true")
    commit(own_node, "go.mod")
    clone = own_node.answer(own_node.finish(add("go.mod"), "waiting"), "allow")
    commit(own_node, "b")
    waiting = own_node.confirmed("merge", id=clone["id"])["clone"]
    assert waiting["state"] == "waiting"
    assert own_node.answer(waiting, "allow")["merged"]
