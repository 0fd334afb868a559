"""A sandboxed ACP agent has only the proxy and named ports, for its model too."""

import pytest
import trio

from shadowclone_hub import sandbox
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.git.repository import inspect_repository
from shadowclone_hub.runner import reach
from shadowclone_hub.runner.launch_request import launch_request
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.questions import Questions
from shadowclone_hub.runner.self_test import throwaway
from shadowclone_hub.runner.turn import Turn
from tests.support.probes import Site
from tests.support.programs import program
from tests.support.puppet import set_up_puppet
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _sandboxed(own_node):
    program("bwrap")
    own_node.register(mode=Mode.SANDBOXED)


@pytest.fixture
def far_model(own_node):
    """A host that the puppet must reach before it obeys a prompt. It gives up after a second."""
    with Site("127.0.0.2") as site:
        set_up_puppet(own_node.owner, f"--model={site.url}")
        yield site


def test_the_hosts_loopback_is_closed_but_for_the_agents_ports(own_node, site):
    fetch = f"run: curl -s {site.url}; curl -s http://localhost:{site.server_port}"
    clone = own_node.finish(fetch)
    assert site.visits == 0
    own_node.owner.set_up("agent", "add", "puppet", "--port", site.server_port)
    own_node.resume(clone, fetch)
    assert site.visits == 2


def test_the_owners_proxy_and_its_password_stay_outside(own_node):
    own_node.owner.env["HTTPS_PROXY"] = "http://owner:a-password@127.0.0.1:9"
    own_node.owner.set_up("agent", "add", "puppet", "--env", "HTTPS_PROXY")
    clone = own_node.finish("run: cat /proc/*/environ | grep -ac a-password > found")
    assert own_node.saved(clone, "found") == "0"


def test_the_question_names_the_command_that_allows_a_host_for_good(own_node, far_model):
    own_node.owner.set_up("agent", "add", "puppet", "--allow-host", "other.example")
    clone = own_node.finish("say: Hello.", "waiting")
    command = clone["questions"][0]["text"].partition("for good: shadowclone-hub ")[2]
    own_node.owner.set_up(*command.split())
    assert own_node.context.registry.agent("puppet").allow_hosts == ("other.example", "127.0.0.2")
    assert own_node.finish("say: Again.")["report"] == "Again."


@pytest.mark.parametrize("answer", ["allow", "deny"])
@pytest.mark.parametrize("parked", [False, True])
def test_the_question_outlasts_an_agent_that_gives_up(own_node, far_model, parked, answer):
    clone = own_node.finish("run: echo once >> work", "waiting")
    until(lambda: not own_node.running("puppet --model"), "the agent to give up")
    clone = own_node.park(clone) if parked else own_node.clone(clone["id"])
    if answer == "allow":
        assert own_node.saved(own_node.answer(clone, answer), "work") == "once"
    else:
        clone = own_node.answer(clone, answer, "failed")
        assert "--allow-host 127.0.0.2" in clone["reason"]
        assert own_node.store.clone(clone["id"]).life.resume_at is None
        assert far_model.visits == 0
        own_node.resume(clone, "say: Again.", "waiting")


def test_a_model_on_loopback_is_named_with_its_option(own_node, site):
    set_up_puppet(own_node.owner, f"--model={site.url}")
    option = f"--port {site.server_port}"
    assert option in own_node.owner.run("repo", "try", "project", "--agent", "puppet").stdout
    clone = own_node.finish("say: Hello.", "failed")
    assert option in clone["reason"]
    assert own_node.store.clone(clone["id"]).life.resume_at is None
    assert site.visits == 0


def test_an_agent_that_neither_connects_nor_speaks_is_ended(own_node, monkeypatch):
    async def turn():
        registry = own_node.context.registry
        repository = registry.repositories()[0]
        agent = registry.agent("puppet")
        base = await inspect_repository(repository.path, None, own_node.context.environ)
        async with throwaway(own_node.context, repository, agent, base) as journal:
            policy = journal.context.policy(journal.clone)
            await prepare_workspace(journal)
            async with sandbox.open_sandbox(policy, for_agent=True) as command_sandbox:
                launch = await kind_of(agent).launch(await launch_request(journal, command_sandbox))
                return await Turn(
                    journal, launch, command_sandbox, Questions(journal, policy)
                ).run()

    set_up_puppet(own_node.owner, "--mute")
    monkeypatch.setattr(reach, "SILENT_SECONDS", 0.1)
    assert "agent add puppet --port N" in trio.run(turn).cause
