"""After an undo, a real agent's next request to its model lacks the undone turn."""

import json

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.agents import set_up_agent
from tests.support.model import Run, Say

pytestmark = pytest.mark.programs


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_conversation_is_cut_and_not_retold(bare_node, model, agent):
    node = bare_node
    set_up_agent(node.owner, agent, model)
    node.register(agent=agent, mode=Mode.UNRESTRICTED)
    # Only the conversation itself has a command's output, and no recap does.
    clone = node.finish("First. " + model.script(Run("echo $((1234 * 2))x | tee a"), Say("Did a.")))
    node.resume(
        clone, "Second-turn. " + model.script(Run("echo $((1234 * 3))x | tee b"), Say("B."))
    )
    assert "warning" not in node.call("undo", id=clone["id"])
    node.reaches(clone["id"], "done")

    after = node.resume(clone, "Third-turn. " + model.script(Say("Did nothing.")))
    request = json.dumps(model.requests[-1])
    assert after["warnings"] == []
    assert "Third-turn" in request
    assert "2468x" in request
    assert "Second-turn" not in request
    assert "3702x" not in request

    node.call("undo", id=clone["id"], turn=2)
    node.reaches(clone["id"], "done")
    fork = node.finish("Fourth-turn. " + model.script(Say("Fine.")), **{"from": clone["id"]})
    request = json.dumps(model.requests[-1])
    assert fork["warnings"] == []
    assert "Fourth-turn" in request
    assert "3702x" in request
    assert "Third-turn" not in request
