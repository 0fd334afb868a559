"""Whole sandboxed clones of the real agents. Each agent's own tests probe its file tools."""

import itertools
import tempfile

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support import projects
from tests.support.agents import set_up_agent
from tests.support.model import Run
from tests.support.owner import Owner
from tests.support.probes import Probes, Site
from tests.support.waiting import until

pytestmark = pytest.mark.programs

IN_THE_COMMAND_SANDBOX = ("claude", "codex")


@pytest.fixture
def owner():
    """Not under /tmp, where Codex refuses to keep its helpers."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        owner = Owner(folder)
        yield owner
        owner.close()


@pytest.mark.parametrize("agent", [*IN_THE_COMMAND_SANDBOX, "opencode"])
def test_each_promise_holds_for_an_agents_command(bare_node, owner, model, agent):
    own_node = bare_node
    set_up_agent(owner, agent, model)
    with Probes(owner.user_home, owner.home.root, own_node.register()) as probes:
        owner.env |= probes.environ(owner.env)
        owner.commit(own_node.repository, {"probe.sh": probes.script})
        own_node.register(agent=agent, mode=Mode.SANDBOXED, **probes.grants)
        clone = own_node.finish(model.script(Run("sh probe.sh # guarded")))
    assert probes.possible(model.heard) == probes.allowed
    assert own_node.saved_files(clone) == {"README.md", "probe.sh", "mine"}
    if agent in IN_THE_COMMAND_SANDBOX:
        assert "Testing the sandbox" in own_node.text(clone["id"], "log")


@pytest.mark.parametrize("agent", IN_THE_COMMAND_SANDBOX)
def test_an_agent_reads_a_granted_neighbour(bare_node, owner, model, agent):
    set_up_agent(owner, agent, model)
    shared = owner.repository("shared", {"file": "words"})
    bare_node.register(agent=agent, mode=Mode.SANDBOXED, readable=(str(shared),))
    clone = bare_node.finish(model.script(Run("cat ../shared/file > seen")))
    assert bare_node.saved(clone, "seen") == "words"


@pytest.mark.parametrize("agent", IN_THE_COMMAND_SANDBOX)
def test_a_host_is_a_question_until_the_owner_allows_it(bare_node, owner, model, agent):
    own_node = bare_node
    set_up_agent(owner, agent, model)
    own_node.register(agent=agent, mode=Mode.SANDBOXED)
    with Site("127.0.0.2") as site:
        fetch = Run(f"curl -sf {site.url}")
        clone = own_node.finish(model.script(fetch), "waiting")
        assert clone["questions"][0]["text"] == "Connect to the host 127.0.0.2"
        clone = own_node.answer(clone, "deny")
        assert site.visits == 0

        clone = own_node.answer(own_node.resume(clone, model.script(fetch), "waiting"), "always")
        own_node.resume(clone, model.script(fetch))
        assert site.visits == 2


def test_gemini_is_not_left_to_retry_a_model_that_it_cannot_reach(bare_node, owner, model):
    set_up_agent(owner, "gemini", model)
    owner.set_up("agent", "add", "gemini", "--port", "")
    bare_node.register(agent="gemini", mode=Mode.SANDBOXED)
    assert f"--port {model.server_port}" in bare_node.finish("Hello.", "failed")["reason"]


def days():
    """Both agents' commands run in one kind of sandbox, so they take the projects in turn."""
    for name, usual in zip(projects.NAMES, itertools.cycle(IN_THE_COMMAND_SANDBOX)):
        for agent in IN_THE_COMMAND_SANDBOX:
            yield pytest.param(name, agent, marks=() if agent == usual else pytest.mark.thorough)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "agent"), list(days()))
def test_a_days_work_on_a_real_project(bare_node, owner, model, tmp_path, name, agent):
    own_node = bare_node
    set_up_agent(owner, agent, model)
    tools = projects.environ()
    owner.env |= tools | {"PATH": f"{owner.bin}:{tools['PATH']}"}
    # The registries' names end like this, and no vendor's does.
    owner.env["NO_PROXY"] += ",.org"
    with projects.registry(tmp_path) as registry:
        project = projects.project(name, registry)
        grants = {"allow_hosts": ("*.org",), "ports": (registry.server_port,)}
        repository = owner.repository(files=project.files)
        steps = {"setup": f"{project.setup} && {project.warm_up}", "check": project.check}
        own_node.register(repository, mode=Mode.SANDBOXED, **steps, **grants)
        clone = finish_slowly(own_node, model.script(*work_of(project, agent)), agent)
    assert own_node.git("log", "--format=%s", f"main..{clone['branch']}") == "Work", model.heard
    assert own_node.saved_files(clone) == {*project.files, *project.saved}
    assert clone["check"]["passed"], clone["check"]


def finish_slowly(own_node, task, agent):
    id = own_node.start(task, agent=agent)

    def ended():
        return own_node.call("get", id=id, wait=20)["clone"]["state"] not in ("queued", "working")

    until(ended, "the day's work", seconds=400)
    return own_node.reaches(id, "done")


def work_of(project, agent):
    """One call for each command, which waits for the success of the one before it."""
    patience = {"timeout": 300_000} if agent == "claude" else {}
    for number, command in enumerate(project.commands):
        earlier = _wait_for(number - 1) if number else ""
        yield Run(f"{earlier}({command}) && touch /tmp/{number} || touch /tmp/failed", patience)
    # Codex stops waiting for a command after 30 s, which a loaded machine may need.
    yield from [Run(_wait_for(number), patience)] * (0 if patience else 5)


def _wait_for(number):
    return f"until [ -e /tmp/{number} ]; do [ ! -e /tmp/failed ] || exit 1; sleep 0.1; done; "
