"""Notes, several options and `remember`, on each real agent against the scripted model."""

import contextlib

import psutil
import pytest

from shadowclone_hub.agents.kind import Mode
from tests.clones.agents.test_scenarios import guarded
from tests.support.agents import set_up_agent
from tests.support.model import Run, Use
from tests.support.programs import program

pytestmark = pytest.mark.programs


@pytest.fixture
def own_node(bare_node, agent, model):
    set_up_agent(bare_node.owner, agent, model)
    bare_node.register(agent=agent, mode=Mode.ASK)
    return bare_node


def answer(own_node, clone, text, **more):
    own_node.call("answer", id=clone["id"], question=clone["questions"][0]["id"], text=text, **more)
    return own_node.reaches(clone["id"], "done")


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_remembered_command_is_not_asked_in_the_next_clone(own_node, model, agent):
    command = guarded(agent, "first")
    clone = own_node.finish(model.script(command), "waiting")
    answer(own_node, clone, "remember", note="Mind the gap")
    assert model.heard.count("Mind the gap") == 1
    [repository] = own_node.context.registry.repositories()
    assert repository.remembered_commands == ("git commit -q --allow-empty -m first-guarded",)
    later = own_node.finish(model.script(command))
    assert own_node.git("log", "--format=%s", f"main..{later['branch']}") == "first-guarded"


@pytest.mark.parametrize("agent", ["claude"])
def test_several_options_and_a_note_reach_the_agent(own_node, model):
    options = [{"label": label, "description": label} for label in ("Red", "Green", "Blue")]
    question = {"question": "Which?", "header": "Paint", "multiSelect": True, "options": options}
    asking = Use("AskUserQuestion", {"questions": [question]})
    clone = own_node.finish(model.script(asking), "waiting")
    assert clone["questions"][0]["multiple"]
    answer(own_node, clone, "blue\nred", note="Matte")
    assert "Blue, Red" in model.heard
    assert "Matte" in model.heard


@pytest.mark.parametrize("agent", ["claude"])
def test_a_kill_inside_its_own_sandbox_saves_only_the_work(own_node, model):
    program("bwrap"), program("socat")
    id = own_node.start(model.script(Run("touch holding; sleep 1001")))
    own_node.wait_for_file(id, "holding")
    processes = own_node.owner.processes()
    for end in (psutil.Process.suspend, psutil.Process.kill):  # as a reboot, so that none tidies up
        for process in processes:
            with contextlib.suppress(psutil.Error):
                end(process)
    assert own_node.saved_files(own_node.reaches(id, "interrupted")) == {"README.md", "holding"}


@pytest.mark.parametrize("agent", ["claude"])
def test_a_fetch_past_the_proxy_is_asked_if_a_remembered_name_is_private(own_node, model, site):
    own_node.register(agent="claude", remembered_hosts=("localhost",))
    fetch = Use("WebFetch", {"url": f"http://localhost:{site.server_port}/", "prompt": "Read it"})
    clone = own_node.finish(model.script(fetch), "waiting")
    assert "localhost" in clone["questions"][0]["text"]
    assert site.visits == 0
