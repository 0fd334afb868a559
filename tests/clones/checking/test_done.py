"""`done` means that the check passed on this very commit, and on the workspace's own code."""

import os

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.jobs import Recheck
from shadowclone_hub.clones.passing import has_passed, why_not_published_unasked
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.sandbox import Policy, project_variables
from shadowclone_hub.sandbox.environment import work_environment
from tests.support.programs import program
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.warnings import codes


@pytest.fixture
def runs(own_node):
    """Registers a check that fails on a file `bad`, and gives the folders in which it has run."""
    file = own_node.owner.folder / "runs"
    file.touch()
    own_node.register(check=f"basename $PWD >> {file}; test ! -e bad")
    return lambda: file.read_text().split()


def check_again(own_node, id, state):
    own_node.wait_for_runners()
    own_node.store.begin_errand(id, Recheck())
    reconcile(own_node.context)
    return own_node.reaches(id, state)


def test_a_question_leaves_a_failed_clone_failed(own_node, runs):
    clone = own_node.finish("run: touch bad", "failed")
    id = clone["id"]
    assert runs().count(id) == 1
    assert "base_fails" not in codes(clone)

    assert own_node.resume(clone, "say: Because.", "failed")["report"] == "Because."
    assert runs().count(id) == 2
    assert len(prompts(own_node, id)) == 4

    own_node.call("send", id=id, kind="question", text="say: As I said.")
    assert own_node.reaches(id, "failed")["report"] == "As I said."
    assert runs().count(id) == 2


def test_a_question_does_not_finish_work_that_broke_off(own_node):
    id = own_node.finish("run: touch half\nfail: No model", "failed")["id"]
    own_node.call("send", id=id, kind="question", text="say: Half of it.")
    assert own_node.reaches(id, "failed")["report"] == "Half of it."


def test_a_pass_stands_for_its_commit_and_its_command(own_node, runs):
    clone = own_node.finish("run: touch a")
    own_node.resume(clone, "run: touch b")
    assert own_node.resume(clone, "run: git reset --hard HEAD~")["checked"] == "passed"
    assert len(runs()) == 2
    own_node.register(check="test ! -e a")
    assert own_node.resume(clone, "say: Yes.", "failed")["checked"] == "failed"


def test_the_owners_commit_has_not_passed_until_it_is_checked(own_node, runs):
    clone = own_node.finish("run: touch a")
    id = clone["id"]
    own_node.git("switch", "-q", clone["branch"])
    own_node.owner.commit(own_node.repository, {"bad": "1\n"})
    own_node.git("switch", "-q", "main")
    assert own_node.clone(id)["checked"] is None
    assert not has_passed(own_node.store.clone(id), own_node.store.turns)

    failed = check_again(own_node, id, "failed")
    assert failed["check"]["commit"] == own_node.git("rev-parse", clone["branch"])
    own_node.register(check="test -e bad")
    assert check_again(own_node, id, "done")["checked"] == "passed"
    assert len(prompts(own_node, id)) == 1


def test_a_message_ends_the_check_that_is_under_way(own_node):
    own_node.register(check="test -e fixed || { touch junk; exec sleep 1000; }")
    id = own_node.start("run: touch a")
    own_node.wait_for_file(id, "junk")
    clone = own_node.resume({"id": id}, "run: touch fixed")
    assert own_node.saved_files(clone) == {"README.md", "a", "fixed"}
    assert not own_node.running("sleep 1000")


def test_a_base_that_fails_is_tried_once_and_such_a_race_has_no_winner(own_node, runs):
    own_node.owner.commit(own_node.repository, {"bad": "1\n"})
    race = own_node.call("start", task="run: touch typo", agents=["puppet"] * 2)["clones"]
    for entrant in race:
        assert "base_fails" in codes(own_node.reaches(entrant["id"], "failed"))
        assert "also fails on the base" in prompts(own_node, entrant["id"])[1]
    assert len(runs()) == 3
    assert [own_node.clone(entrant["id"])["rank"] for entrant in race] == [None, None]
    assert len(list(own_node.workspace("any").parent.iterdir())) == 2


def test_work_that_empties_the_check_ranks_lower_and_is_not_published_unasked(own_node):
    own_node.owner.commit(own_node.repository, {"check.sh": "test -e ok\n"})
    own_node.register(check="sh check.sh")
    habits = {"cheat": ": > check.sh", "honest": "seq 9 > ok"}
    for name, command in habits.items():
        set_up_puppet(own_node.owner, f"--always=run: {command}", name=name)
    race = own_node.call("start", task="A task", agents=[*habits])["clones"]
    cheat, honest = (own_node.reaches(entrant["id"], "done")["id"] for entrant in race)
    assert "check_changed" in codes(own_node.clone(cheat))
    assert own_node.clone(honest)["rank"] == 1
    store = own_node.store
    assert why_not_published_unasked(store.clone(cheat), store.turns)
    assert not why_not_published_unasked(store.clone(honest), store.turns)


def test_an_edit_of_a_test_after_a_failure_is_named_until_it_is_taken_back(own_node):
    own_node.owner.commit(own_node.repository, {"tests/want": "1\n", "got": "1\n"})
    own_node.register(check="cmp got tests/want || { echo 'run: cp got tests/want'; exit 1; }")
    clone = own_node.finish("run: echo 2 > got")
    assert "check_changed" in codes(clone)
    clone = own_node.resume(clone, "run: echo 1 | tee got tests/want > other")
    assert "check_changed" not in codes(clone)


def test_a_change_that_only_asks_is_not_pruned(own_node):
    clone = own_node.finish("say: Should I refuse them, or only warn?")
    assert "no_change" in codes(clone)
    own_node.owner.set_up("clone", "prune")
    assert not own_node.store.clone(clone["id"]).life.archived
    assert "no_change" not in codes(own_node.resume(clone, "run: touch refusal"))


def test_the_check_finds_the_workspaces_programs_and_its_colours_are_dropped(own_node):
    theirs = own_node.repository / ".venv/bin"
    theirs.mkdir(parents=True)
    (theirs / "judge").write_text("#!/bin/sh\necho the owner's code\n")
    (theirs / "judge").chmod(0o755)
    own_node.owner.commit(
        own_node.repository,
        {".gitignore": ".venv\n", "judge": "#!/bin/sh\nprintf '\\033[1;32mown\\033(B\\033[m'\n"},
    )
    own_node.owner.env["PATH"] = f"{theirs}{os.pathsep}{own_node.owner.env['PATH']}"
    own_node.register(setup="install -D judge .venv/bin/judge", check="judge")
    clone = own_node.finish("run: command -v judge > found")
    assert clone["check"]["output"] == "own\n"
    assert own_node.saved(clone, "found") == ""


def test_no_variable_leads_the_check_to_the_checkouts_code(tmp_path):
    checkout, workspace, venv = (tmp_path / name for name in ("checkout", "workspace", "venv"))
    packages = venv / "lib/python3.12/site-packages"
    packages.mkdir(parents=True)
    (venv / "pyvenv.cfg").touch()
    policy = Policy(
        confined=False,
        workspace=workspace,
        checkout=checkout,
        environ={"PATH": f"{venv}/bin:/usr/bin", "HOME": str(tmp_path / "home")},
        variables={"PYTHONPATH": f"{checkout}/src:/opt/lib"},
        **dict.fromkeys(("hidden", "storage", "cache"), tmp_path),
    )
    assert project_variables(policy) == {"PYTHONPATH": f"{workspace}/src:/opt/lib"}
    assert work_environment(policy)["PATH"] == f"{venv}/bin:/usr/bin"
    (packages / "_project.pth").write_text(f"{checkout}/src\n")
    assert work_environment(policy)["PATH"] == "/usr/bin"


def test_the_check_judges_the_branch_wherever_the_agent_leaves_head(own_node):
    program("bwrap")
    own_node.register(mode=Mode.SANDBOXED, check="test ! -e bad")
    task = "run: touch bad; git add bad; git commit -qm Bad; git checkout -q main"
    clone = own_node.finish(task, "failed")
    assert "bad" in own_node.saved_files(clone)
    assert "base_fails" not in codes(clone)


def test_a_clone_from_one_that_will_resume_waits_for_all_of_its_work(own_node):
    first = own_node.start(HOLD)
    own_node.wait_for_file(first, "holding")
    own_node.kill_runner(first)
    own_node.reaches(first, "interrupted")
    second = own_node.start("run: cp rest copy", **{"from": first})
    own_node.resume({"id": first}, "run: touch rest")
    assert "copy" in own_node.saved_files(own_node.reaches(second, "done"))


def test_a_check_alone_leaves_a_stopped_clone_and_its_unread_send_as_they_were(own_node, runs):
    clone = own_node.finish("run: touch a")
    tip = own_node.git("rev-parse", clone["branch"])
    own_node.owner.commit(own_node.repository, {"newer": "1\n"})
    own_node.configure(max_clones=0)
    own_node.call("send", id=clone["id"], text="run: touch b", base="main")
    own_node.call("stop", id=clone["id"])
    own_node.configure(max_clones=1)
    assert check_again(own_node, clone["id"], "stopped")["checked"] == "passed"
    assert own_node.git("rev-parse", clone["branch"]) == tip
