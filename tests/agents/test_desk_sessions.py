"""The state and the last messages of a real agent's session at the desk."""

import threading
import time

import pytest

from tests.support.desk import Desk
from tests.support.model import Run, Say
from tests.support.puppet import set_up_puppet
from tests.support.waiting import PATIENCE, until
from tests.support.warnings import codes

pytestmark = pytest.mark.programs

SECRET = "value-of-the-env-file-1234"
NEEDS_APPROVAL = {
    "claude": {},
    "codex": {"sandbox_permissions": "require_escalated", "justification": "To test."},
}


@pytest.mark.parametrize("agent", NEEDS_APPROVAL)
def test_a_session_goes_through_its_states(bare_node, model, agent):
    node = bare_node
    set_up_puppet(node.owner)
    checkout = node.register(sessions=True)
    (checkout / ".git/info/exclude").write_text(".env\n")
    (checkout / ".env").write_text(f"DB_PASSWORD={SECRET}\n")
    has_thought = threading.Event()

    def think(_request):
        has_thought.wait(PATIENCE)
        return Run("touch running; until test -e go; do sleep 0.1; done", NEEDS_APPROVAL[agent])

    def becomes(state):
        def session():
            found = node.call("sessions")["sessions"]
            return found and found[0]["state"] == state and found[0]

        return until(session, f"the session to be {state}")

    def warnings_from(id, task):
        started = node.call("start", task=task, agent="puppet", **{"from": id})
        return codes(started["clone"])

    def approve():
        desk.press(b"\r")  # again and again, since a dialog drops keys at first
        time.sleep(1.2)
        return (checkout / "running").exists()

    task = model.script(think, Say(f"It is {SECRET}."))
    with Desk(node.owner, checkout, agent, model, task) as desk:
        id = becomes("working")["id"]
        assert warnings_from(id, "say: early") == ["source_working"]
        has_thought.set()
        becomes("waiting")
        desk.wait_for("Yes")  # Codex holds its dialog back while keys come
        until(approve, "the command to run")
        becomes("working")
        (checkout / "go").touch()
        becomes("idle")
        until(lambda: len(node.call("get", id=id)["messages"]) > 1, "its answer to be written")
        assert node.call("get", id=id.upper())["messages"] == [
            {"by": "owner", "text": task},
            {"by": "agent", "text": "It is [masked]."},
        ]
        assert warnings_from(id, "say: late") == []
    becomes("closed")
    assert "It is [masked]." in node.owner.set_up("clone", "show", id)
    assert node.refusal("get", id=id, view="diff")["code"] == "invalid"
    node.register(sessions=False)
    assert node.refusal("get", id=id)["code"] == "not_found"
