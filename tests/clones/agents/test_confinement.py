"""Whole sandboxed clones of the real agents. Each agent's own tests probe its file tools."""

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

IN_THE_SHOP = ("claude", "codex")


@pytest.fixture
def owner():
    """Not under /tmp, where Codex refuses to keep its helpers."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        owner = Owner(folder)
        yield owner
        owner.close()


@pytest.mark.parametrize("agent", [*IN_THE_SHOP, "opencode"])
def test_each_promise_holds_for_an_agents_command(bare_desk, owner, model, agent):
    desk = bare_desk
    set_up_agent(owner, agent, model)
    with Probes(owner.user_home, owner.home.root, desk.register()) as probes:
        owner.env |= probes.environ(owner.env)
        owner.commit(desk.repository, {"probe.sh": probes.script})
        desk.register(agent=agent, mode=Mode.SANDBOXED, **probes.grants)
        clone = desk.finish(model.script(Run("sh probe.sh # guarded")))
    assert probes.possible(model.heard) == probes.allowed
    assert desk.saved_files(clone) == {"README.md", "probe.sh", "mine"}


@pytest.mark.parametrize("agent", IN_THE_SHOP)
def test_a_host_is_a_question_until_the_owner_allows_it(bare_desk, owner, model, agent):
    desk = bare_desk
    set_up_agent(owner, agent, model)
    desk.register(agent=agent, mode=Mode.SANDBOXED)
    with Site("127.0.0.2") as site:
        fetch = Run(f"curl -sf {site.url}")
        clone = desk.finish(model.script(fetch), "waiting")
        assert clone["questions"][0]["text"] == "Connect to the host 127.0.0.2"
        clone = desk.answer(clone, "deny")
        assert site.visits == 0

        clone = desk.answer(desk.resume(clone, model.script(fetch), "waiting"), "always")
        desk.resume(clone, model.script(fetch))
        assert site.visits == 2


def test_gemini_is_not_left_to_retry_a_model_that_it_cannot_reach(bare_desk, owner, model):
    set_up_agent(owner, "gemini", model)
    owner.set_up("agent", "add", "gemini", "--port", "")
    bare_desk.register(agent="gemini", mode=Mode.SANDBOXED)
    assert f"--port {model.server_port}" in bare_desk.finish("Hello.", "failed")["reason"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", projects.NAMES)
def test_a_days_work_on_a_real_project(bare_desk, owner, model, tmp_path, name):
    desk = bare_desk
    for agent in IN_THE_SHOP:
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
        desk.register(repository, mode=Mode.SANDBOXED, **steps, **grants)
        for agent in IN_THE_SHOP:
            clone = finish_slowly(desk, model.script(*work_of(project, agent)), agent)
            assert desk.git("log", "--format=%s", f"main..{clone['branch']}") == "Work", model.heard
            assert desk.saved_files(clone) == {*project.files, *project.saved}
            assert clone["check"]["passed"], clone["check"]


def finish_slowly(desk, task, agent):
    id = desk.start(task, agent=agent)

    def ended():
        return desk.call("get", id=id, wait=20)["clone"]["state"] not in ("queued", "working")

    until(ended, "the day's work", seconds=400)
    return desk.reaches(id, "done")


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
