"""`run`: a command or the check on a clone's work, after which the clone is as it was."""

import json
import random
import time

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.node.operations import running
from tests.support.puppet import HOLD, prompts
from tests.support.warnings import codes

WORK = "run: echo one > work; echo build/ > .gitignore"
WRECK = "rm README.md; echo two > work; touch new; git add -A; git commit -qm wreck; touch loose"
AS_IT_WAS = ("state", "checked", "branch", "changes", "report", "questions", "resume_at")


@pytest.fixture
def done(own_node):
    own_node.register(mode=Mode.UNRESTRICTED)
    return own_node.finish(WORK)


def ran(own_node, clone, command=None, state=None, **arguments):
    own_node.call("run", id=clone["id"], command=command, **arguments)
    return own_node.reaches(clone["id"], state or clone["state"])


def holding(own_node, clone, command="true"):
    own_node.call("run", id=clone["id"], command=f"{command}; {HOLD.removeprefix('run: ')}")
    own_node.wait_for_file(clone["id"], "holding")


def facts(clone):
    return {name: clone[name] for name in AS_IT_WAS}


def files(own_node, clone):
    return {path.name for path in own_node.workspace(clone["id"]).iterdir()}


def test_a_command_is_confined_and_what_it_changed_is_undone(own_node):
    own_node.register(mode=Mode.SANDBOXED, setup="mkdir deps; echo '*' > deps/.gitignore")
    clone = own_node.finish(WORK)
    tip = own_node.git("rev-parse", clone["branch"])
    before = files(own_node, clone)
    outside = own_node.repository / "outside"
    command = f"cat work; {WRECK}; mkdir build; touch build/out {outside} 2>&-; exit 3"
    after = ran(own_node, clone, command)
    assert after["run"] == {"command": command, "exit": 3, "output": "one\n"}
    assert facts(after) == facts(clone)
    assert files(own_node, clone) == before
    assert own_node.git("rev-parse", clone["branch"]) == tip
    assert not outside.exists()


def test_with_no_command_the_check_decides_after_a_turn_that_ended_normally(own_node):
    own_node.register(check="echo looking; test ! -e work || test ! -e ~/broken")
    broken = own_node.owner.user_home / "broken"
    clone = own_node.finish(WORK)
    assert own_node.refusal("run", id=clone["id"], command="true")["code"] == "invalid"  # in ask

    broken.touch()
    failed = ran(own_node, clone, state="failed")
    assert failed["checked"] == "failed"
    assert failed["run"]["exit"] == 1
    assert failed["run"]["output"] == "looking\n"
    broken.unlink()
    assert ran(own_node, clone, state="done", request_id="again")["checked"] == "passed"
    assert len(prompts(own_node, clone["id"])) == 1

    cut_short = own_node.resume(clone, "run: echo more > work\nexit: 1", "failed")
    assert cut_short["checked"] is None
    assert ran(own_node, cut_short)["checked"] == "passed"


def test_a_parked_clone_keeps_its_question_and_takes_an_answer_meanwhile(own_node):
    own_node.register(check="touch holding; while [ ! -e ~/go ]; do sleep 0.05; done")
    go = own_node.owner.user_home / "go"
    waiting = own_node.finish(f"{WORK}\nask: true", "waiting")
    assert own_node.refusal("run", id=waiting["id"])["code"] == "invalid"
    parked = own_node.park(waiting)
    assert "run" in parked["actions"]
    go.touch()
    assert facts(ran(own_node, parked)) == facts(parked) | {"checked": "passed"}

    go.unlink()
    own_node.call("run", id=parked["id"], request_id="again")
    own_node.wait_for_file(parked["id"], "holding")
    own_node.call("answer", id=parked["id"], question=parked["questions"][0]["id"], text="allow")
    go.touch()
    own_node.reaches(parked["id"], "done")


def test_the_same_words_are_a_repeat_until_a_turn_or_another_run(own_node, done):
    def is_repeat(command):
        repeated = own_node.call("run", id=done["id"], command=command)["repeated"]
        own_node.reaches(done["id"], "done")
        return repeated

    assert [is_repeat(command) for command in ("ls", "ls", "pwd", "ls")] == [
        False,
        True,
        False,
        False,
    ]
    own_node.resume(done, "say: Nothing.")
    assert not is_repeat("ls")


def test_a_stop_or_the_time_limit_ends_only_the_command(own_node, done, monkeypatch):
    before = files(own_node, done)
    holding(own_node, done, f"{WRECK}; mkdir build; touch build/out")
    assert own_node.clone(done["id"])["state"] == "working"
    own_node.call("stop", id=done["id"])
    assert facts(own_node.reaches(done["id"], "done")) == facts(done)
    assert files(own_node, done) == before

    monkeypatch.setattr(running, "RUN_SECONDS", 1)
    after = ran(own_node, done, "sleep 1000")
    assert after["run"]["exit"] is None
    assert codes(after) == ["cut_short"]
    assert not own_node.running("sleep", "1000")


def test_a_message_waits_for_the_command(own_node, done):
    holding(own_node, done, WRECK)
    own_node.call("send", id=done["id"], text="run: cp work copy")
    (own_node.workspace(done["id"]) / "go").touch()
    after = own_node.reaches(done["id"], "done")
    assert after["run"]["exit"] == 0
    assert own_node.saved(after, "copy") == "one"


def test_a_clone_from_one_that_only_runs_a_command_starts_at_once(own_node, done):
    holding(own_node, done, WRECK)
    assert (
        own_node.saved(own_node.finish("run: cp work copy", **{"from": done["id"]}), "copy")
        == "one"
    )
    own_node.call("stop", id=done["id"])


def test_a_command_cannot_destroy_what_only_the_workspace_holds(own_node):
    own_node.register(mode=Mode.UNRESTRICTED)
    clone = own_node.finish(f"{WORK}; echo hidden.py >> .gitignore; echo 'x = 1' > hidden.py")
    assert ran(own_node, clone, "cat work; git clean -qxf")["run"]["output"] == "one\n"
    assert "hidden.py" in files(own_node, clone)


def test_a_deleted_branch_stays_deleted(own_node, done):
    own_node.git("branch", "-D", done["branch"])
    assert ran(own_node, done, "cat work")["run"]["output"] == "one\n"
    assert own_node.git("branch", "--list", "shadowclone/*") == ""


def test_the_terminal_waits_and_prints_the_output(own_node, done):
    words = "--wait=inf", "--json", "--", "cat", "-n", "work"
    assert json.loads(own_node.owner.set_up("clone", "run", done["id"], *words))["clone"]["run"][
        "output"
    ].split() == ["1", "one"]


@pytest.mark.slow
def test_after_a_kill_at_any_moment_the_clone_is_as_it_was(own_node, done):
    chance = random.Random(20_270_102)
    tip = own_node.git("rev-parse", done["branch"])
    before = files(own_node, done)
    holding(own_node, done, f"echo held >> ~/ran; {WRECK}")
    own_node.kill_runner(done["id"])
    assert codes(own_node.reaches(done["id"], "done")) == ["cut_short"]
    for number in range(4):
        own_node.call("run", id=done["id"], command=f"echo {number} >> ~/ran; {WRECK}")
        time.sleep(chance.uniform(0.2, 0.9))
        own_node.kill_runner(done["id"])
        assert facts(own_node.reaches(done["id"], "done")) == facts(done)
    assert files(own_node, done) == before
    assert own_node.git("rev-parse", done["branch"]) == tip
    times = (own_node.owner.user_home / "ran").read_text().split()
    assert len(times) == len(set(times))
