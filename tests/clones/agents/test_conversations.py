"""The conversation of Claude Code or Codex outlasts a limit, and passes from clone to clone."""

import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.clock import parse_time
from tests.agents.claude.harness import ClaudeHarness, error, unified
from tests.agents.codex.harness import CodexHarness
from tests.support.files import write
from tests.support.model import TOKENS_OUT, Fail, Run, Say

pytestmark = pytest.mark.programs

HARNESSES = {"claude": ClaudeHarness, "codex": CodexHarness}
HEADLESS = {"claude": "--print", "codex": "exec"}


@pytest.fixture(params=HARNESSES)
def harness(request, owner, model):
    return HARNESSES[request.param](owner, model)


@pytest.fixture
def own_node(bare_node, harness):
    agent = harness.agent.name
    bare_node.register(harness.checkout, agent=agent, mode=Mode.UNRESTRICTED, sessions=True)
    return bare_node


def usage_limit(harness, reset):
    """The step in which a model says, once, that the login's quota is spent until `reset`."""
    at = int(reset.timestamp())
    if harness.agent.name == "claude":
        harness.subscribe()  # an API key has no quota
        facts = {"status": "rejected", "reset": at, "representative-claim": "five_hour"}
        return error(429, "rate_limit_error", "Too much", unified(facts), once=True)
    facts = {"used-percent": 100, "window-minutes": 300, "reset-at": at}
    headers = {f"x-codex-primary-{name}": str(value) for name, value in facts.items()}
    return Fail(429, {"error": {"type": "usage_limit_reached"}}, headers, once=True)


def test_it_goes_on_by_itself_after_a_limit(own_node, harness, model):
    reset = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    script = model.script(Run("touch half"), usage_limit(harness, reset), Say("Back."))
    clone = own_node.finish(f"The task. {script}", "limited")
    assert reset <= parse_time(clone["resume_at"]) < reset + timedelta(minutes=5)
    assert own_node.saved_files(clone) == {"README.md", "half"}

    own_node.wait_for_runners()
    own_node.at(clone["resume_at"])
    own_node.upkeep()
    clone = own_node.reaches(clone["id"], "done")
    assert clone["report"] == "Back."
    assert model.heard.count(f"The task. {script}") == 1
    assert clone["usage"]["output_tokens"] == 2 * TOKENS_OUT


def test_a_desk_session_becomes_a_clone_and_that_one_another(own_node, harness, model):
    agent = harness.agent.name
    headless = [harness.owner.bin / agent, HEADLESS[agent], "Words at the desk"]
    subprocess.run(headless, env=harness.env, cwd=harness.checkout, input=b"", check=True)
    write(harness.checkout, {"README.md": "Not committed", "untracked": "words"})
    [session] = own_node.call("sessions")["sessions"]
    assert session["agent"] == agent
    assert session["title"] == "Words at the desk"

    first = own_node.finish(model.script(Run("cp README.md copy")), **{"from": session["id"]})
    assert own_node.saved(first, "copy") == "Not committed"
    assert own_node.saved(first, "untracked") == "words"

    second = own_node.finish("Words for the second", **{"from": first["id"]})
    assert re.search("Words at the desk.*cp README.md copy.*Words for the second", model.heard)
    assert "copy" in own_node.saved_files(second)

    own_node.resume(first, "More")
    assert "Words for the second" not in model.heard
