"""`repo try`, and the self-test that each new version of an agent has to pass."""

import attrs
import pytest
import trio

from shadowclone_hub.agents import kinds
from shadowclone_hub.agents.kind import Mode, Wire
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.node.operations.trial import try_launch
from tests.support.agents import set_up_agent
from tests.support.in_process import write_program
from tests.support.probes import Site
from tests.support.programs import program
from tests.support.waiting import until


def steps_of(own_node, exits):
    return {step["name"]: step for step in own_node.owner.json("repo", "try", exits=exits)["steps"]}


def test_a_trial_leaves_no_branch_record_or_folder(own_node):
    own_node.register(setup="touch set-up", check="test -e set-up")
    refs = own_node.git("for-each-ref")
    assert "can work" in own_node.owner.run("repo", "try").stdout
    assert own_node.git("for-each-ref") == refs
    assert own_node.call("list")["clones"] == []
    home = own_node.owner.home.root
    for folder in ("work", "objects", "sandboxes", "agents", "state/scratch", "state/secrets"):
        assert list((home / folder).iterdir()) == []
    assert list(home.glob("stores/*/*")) == []
    until(lambda: not own_node.owner.processes(), "every process to be gone")


def test_a_failed_setup_or_agent_is_named(own_node):
    own_node.register(setup="echo 'No compiler'; false")
    failed = own_node.owner.run("repo", "try", "Project", exits=1).stdout
    assert "FAIL setup" in failed
    assert "No compiler" in failed
    own_node.register()
    write_program(own_node.owner, "puppet", "echo 'No such library' >&2; exit 1")
    assert "No such library" in steps_of(own_node, 1)["agent"]["text"]


@pytest.mark.programs
def test_an_address_that_may_hide_a_password_is_withheld_and_named(own_node):
    program("bwrap")
    settings = own_node.owner.user_home / ".npmrc"
    settings.write_text("registry=https://me:1234/word@r.example/")
    own_node.register(mode=Mode.SANDBOXED, check="cat ~/.npmrc; false")
    output = steps_of(own_node, 1)["check"]["output"]
    assert "r.example" not in output
    assert f"--readable {settings}" in output


@pytest.mark.programs
def test_each_missing_host_port_and_path_is_named_with_its_option(own_node):
    program("bwrap"), program("curl")
    settings = own_node.owner.user_home / ".toolrc"
    settings.touch()
    with Site() as database, Site("127.0.0.2") as registry:
        parts = (f"curl -fsS {registry.url}", f"curl -fsS {database.url}", f"cat {settings}")
        check = "".join(f"{part} || bad=1; " for part in parts) + 'test -z "$bad"'
        own_node.register(mode=Mode.SANDBOXED, check=check)
        output = steps_of(own_node, 1)["check"]["output"]
        options = [
            "--allow-host 127.0.0.2",
            f"--port {database.server_port}",
            f"--readable {settings}",
        ]
        assert [option for option in options if option not in output] == []

        own_node.owner.run("repo", "add", own_node.repository, *" ".join(options).split())
        assert steps_of(own_node, 0)["check"]["ok"]


@pytest.mark.programs
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_agent_is_tried_without_its_model(bare_node, model, name):
    program("bwrap")
    set_up_agent(bare_node.owner, name, model)
    bare_node.register(mode=Mode.SANDBOXED, agent=name)
    assert "runs a command" in steps_of(bare_node, 0)["agent"]["text"]
    assert model.requests == []


@pytest.mark.programs
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_agent_whose_commands_can_read_its_login_runs_nothing(
    bare_node, model, monkeypatch, name
):
    program("bwrap")
    set_up_agent(bare_node.owner, name, model)
    bare_node.register(mode=Mode.SANDBOXED)
    kind = kinds._KINDS[Wire(name)]
    launch = kind.launch

    async def leaky(job):
        agent_command = job.command_sandbox.agent_command

        async def sharing_the_login(argv, variables, box):
            return await agent_command(
                argv, variables, attrs.evolve(box, shared=[*box.shared, *box.shown])
            )

        monkeypatch.setattr(
            type(job.command_sandbox), "agent_command", staticmethod(sharing_the_login)
        )
        return await launch(job)

    monkeypatch.setattr(kind, "launch", leaky)
    registry = bare_node.context.registry
    owner = bare_node.owner
    with pytest.raises(OwnerError, match=r"could read a decoy.*These versions work"):
        trio.run(try_launch, owner.home, owner.env, registry.repository(None), registry.agent(name))


def test_an_agent_is_launched_with_no_repository_and_a_failure_is_a_plain_error(
    own_node, monkeypatch
):
    monkeypatch.setattr(kinds._KINDS[Wire.ACP], "project_files", ("AGENTS.md",))
    owner = own_node.owner
    agent = own_node.context.registry.agent("puppet")
    assert "starts" in trio.run(try_launch, owner.home, owner.env, None, agent)
    write_program(owner, "puppet", "echo 'No such library' >&2; exit 1")
    with pytest.raises(OwnerError, match="No such library"):
        trio.run(try_launch, owner.home, owner.env, None, agent)
    assert list(owner.home.scratch.iterdir()) == []
