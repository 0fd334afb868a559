"""A stop works whatever the agent, the disk or another program does."""

import json
from pathlib import Path

import pytest

from shadowclone_hub.clones import launcher, scheduler
from shadowclone_hub.runner.questions import MOST_OPEN_QUESTIONS
from tests.support.puppet import HOLD
from tests.support.waiting import until


def flood(own_node, line):
    """A task whose agent writes this line without end."""
    (own_node.owner.folder / "line").write_text(line)
    return f'run: touch holding; yes "$(cat {own_node.owner.folder}/line)" > /proc/$PPID/fd/1'


def permission(number):
    options = [{"kind": "reject_once", "optionId": "no"}]
    params = {"toolCall": {"toolCallId": "1", "title": f"number {number}"}, "options": options}
    return json.dumps({"id": number, "method": "session/request_permission", "params": params})


def test_questions_past_the_limit_are_refused_to_the_agent(own_node):
    (own_node.owner.folder / "lines").write_text("".join(f"{permission(n)}\n" for n in range(1000)))
    id = own_node.start(f"run: cat {own_node.owner.folder}/lines > /proc/$PPID/fd/1; sleep 1000")
    until(lambda: "number 999" in own_node.call("get", id=id, view="log", cursor="latest")["text"])
    assert len(own_node.store.unanswered(id)) == MOST_OPEN_QUESTIONS
    assert own_node.text(id, "log").count("open questions, the limit") == 1000 - MOST_OPEN_QUESTIONS
    assert own_node.call("stop", id=id)["clone"]["state"] == "stopped"


def test_an_agent_that_talks_without_end_writes_little_to_the_database_and_stops(own_node):
    update = {"sessionUpdate": "tool_call", "toolCallId": "2", "status": "completed"}
    id = own_node.start(
        flood(own_node, json.dumps({"method": "session/update", "params": {"update": update}}))
    )
    log = own_node.owner.home.logs / id / "0.log"
    until(lambda: log.exists() and log.read_text().count("\n") > 5000)
    assert own_node.store.revisions(1)[id] < log.read_text().count("\n") / 10
    assert own_node.call("stop", id=id)["clone"]["state"] == "stopped"


@pytest.mark.parametrize("line", ["", "noise"])
def test_an_agent_that_prints_lines_without_end_stops(own_node, line):
    id = own_node.start(flood(own_node, line))
    own_node.wait_for_file(id, "holding")
    assert own_node.call("stop", id=id)["clone"]["state"] == "stopped"


def test_an_agent_that_never_reads_its_answers_fails(own_node):
    clone = own_node.finish(flood(own_node, '{"id": 1, "method": "no/such"}'), "failed")
    assert "does not read the answers" in clone["reason"]


@pytest.mark.programs
def test_on_a_full_disk_a_clone_can_be_stopped_and_none_starts(own_node):
    owner = own_node.owner
    own_node.db.close()
    _, inside = owner.serve_on_small_disk("130m")
    id = owner.json("clone", "start", "run: echo 1 > a; sleep 1000")["clone"]["id"]
    until((inside / f"work/{id}/a").exists)
    with pytest.raises(OSError, match="No space"):
        (inside / "junk").write_bytes(bytes(130 * 2**20))
    owner.run("clone", "stop", id)

    clone = owner.json("clone", "show", id, "--wait", 60)["clone"]
    assert clone["state"] == "stopped"
    assert own_node.saved(clone, "a") == "1"
    assert not own_node.running("sleep 1000")
    assert "disk" in owner.run("clone", "start", "say: Hi", exits=1).stderr
    (inside / "junk").unlink()
    owner.run("clone", "send", id, "say: Go on.")
    assert owner.json("clone", "show", id, "--wait", 60)["clone"]["state"] == "done"


def test_clones_wait_while_the_package_is_missing(own_node, monkeypatch):
    dead = own_node.start(f"run: echo 1 > a\n{HOLD}")
    own_node.wait_for_file(dead, "holding")
    own_node.kill_runner(dead)
    with monkeypatch.context() as missing:
        missing.setattr(scheduler, "_RUNNER_FILE", Path("/no/such/file"))
        queued = own_node.start("run: echo 2 > a")
        for _ in range(20):
            own_node.upkeep()
        assert own_node.clone(queued)["state"] == "queued"
    assert own_node.saved(own_node.reaches(dead, "interrupted"), "a") == "1"
    assert own_node.saved(own_node.reaches(queued, "done"), "a") == "2"


def test_clones_wait_while_no_runner_can_start_and_its_log_is_bounded(own_node, monkeypatch):
    dead = own_node.start(f"run: echo 1 > a\n{HOLD}")
    own_node.wait_for_file(dead, "holding")
    own_node.kill_runner(dead)
    errors = own_node.owner.home.logs / "runners.log"
    errors.write_bytes(bytes(launcher.MOST_LOG_BYTES + 1))
    with monkeypatch.context() as broken:
        broken.setattr(own_node.context.launcher, "fork_server", None)
        broken.setattr(launcher, "RUNNER_MODULE", "half_installed")
        queued = own_node.start("run: echo 2 > a")
        for _ in range(10):
            own_node.wait_for_runners()
            own_node.upkeep()
        assert errors.read_text().count("No module named half_installed") > 10
        assert errors.stat().st_size < launcher.MOST_LOG_BYTES
        own_node.wait_for_runners()
    errors.unlink()
    assert own_node.saved(own_node.reaches(dead, "interrupted"), "a") == "1"
    assert own_node.saved(own_node.reaches(queued, "done"), "a") == "2"
