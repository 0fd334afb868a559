"""Claude Code and Codex review each other's work, against the scripted model."""

import json

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.agents.harness import skip_self_test
from tests.support.agents import set_up_agent
from tests.support.model import Run, Say

pytestmark = pytest.mark.programs

FINDING = {"path": "new.txt", "line": 1, "severity": "medium", "text": "It greets nobody."}


@pytest.mark.parametrize(("author", "reviewer"), [("claude", "codex"), ("codex", "claude")])
def test_the_other_agent_builds_and_gives_its_findings(bare_node, model, author, reviewer):
    for name in (author, reviewer):
        set_up_agent(bare_node.owner, name, model)
        skip_self_test(bare_node, bare_node.context.registry.agent(name))
    bare_node.register(agent=author, mode=Mode.SANDBOXED)
    source = bare_node.finish("Greet. " + model.script(Run("echo hello > new.txt"), Say("Done.")))

    task = model.script(
        Run("tr a-z A-Z < new.txt > built && cat built"),
        Say("It is too curt."),
        Say(f"```json\n{json.dumps([FINDING])}\n```"),
    )
    review = bare_node.finish(task, kind="review", **{"from": source["id"]})
    assert review["agent"] == reviewer
    assert "HELLO" in model.heard
    assert "Greet." in model.heard
    assert f"git diff {source['base']['commit']} HEAD" in json.dumps(model.requests[-1])
    assert review["findings"] == [FINDING]
    assert review["report"].startswith("It is too curt.")
    assert not (bare_node.workspace(review["id"]) / "built").exists()
