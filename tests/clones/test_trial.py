"""`repo try`, and the rehearsal that each new version of an agent has to pass."""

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


def steps_of(desk, exits):
    return {step["name"]: step for step in desk.owner.json("repo", "try", exits=exits)["steps"]}


def test_a_trial_leaves_no_branch_record_or_folder(desk):
    desk.register(setup="touch set-up", check="test -e set-up")
    refs = desk.git("for-each-ref")
    assert "can work" in desk.owner.run("repo", "try").stdout
    assert (desk.git("for-each-ref"), desk.call("list")["clones"]) == (refs, [])
    home = desk.owner.home.root
    for folder in ("work", "objects", "sandboxes", "agents", "state/scratch", "state/secrets"):
        assert list((home / folder).iterdir()) == []
    assert list(home.glob("stores/*/*")) == []
    assert not desk.owner.processes()


def test_a_failed_setup_or_agent_is_named(desk):
    desk.register(setup="echo 'No compiler'; false")
    failed = desk.owner.run("repo", "try", "Project", exits=1).stdout
    assert ("FAIL setup" in failed, "No compiler" in failed) == (True, True)
    desk.register()
    write_program(desk.owner, "puppet", "echo 'No such library' >&2; exit 1")
    assert "No such library" in steps_of(desk, 1)["agent"]["text"]


@pytest.mark.programs
def test_each_missing_host_port_and_path_is_named_with_its_option(desk):
    program("bwrap"), program("curl")
    settings = desk.owner.user_home / ".toolrc"
    settings.touch()
    with Site() as database, Site("127.0.0.2") as registry:
        parts = (f"curl -fsS {registry.url}", f"curl -fsS {database.url}", f"cat {settings}")
        check = "".join(f"{part} || bad=1; " for part in parts) + 'test -z "$bad"'
        desk.register(mode=Mode.SANDBOXED, check=check)
        output = steps_of(desk, 1)["check"]["output"]
        options = [
            "--allow-host 127.0.0.2",
            f"--port {database.server_port}",
            f"--readable {settings}",
        ]
        assert [option for option in options if option not in output] == []

        desk.owner.run("repo", "add", desk.repository, *" ".join(options).split())
        assert steps_of(desk, 0)["check"]["ok"]


@pytest.mark.programs
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_agent_is_tried_without_its_model(bare_desk, model, name):
    program("bwrap")
    set_up_agent(bare_desk.owner, name, model)
    bare_desk.register(mode=Mode.SANDBOXED, agent=name)
    assert "runs a command" in steps_of(bare_desk, 0)["agent"]["text"]
    assert model.requests == []


@pytest.mark.programs
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_agent_whose_commands_can_read_its_login_runs_nothing(
    bare_desk, model, monkeypatch, name
):
    program("bwrap")
    set_up_agent(bare_desk.owner, name, model)
    bare_desk.register(mode=Mode.SANDBOXED)
    kind = kinds._KINDS[Wire(name)]

    async def leaky(job):
        agent_command = job.shop.agent_command

        async def sharing_the_login(argv, variables, box):
            return await agent_command(
                argv, variables, attrs.evolve(box, shared=[*box.shared, *box.shown])
            )

        monkeypatch.setattr(type(job.shop), "agent_command", staticmethod(sharing_the_login))
        return await kind.launch(job)

    monkeypatch.setitem(kinds._KINDS, Wire(name), attrs.evolve(kind, launch=leaky))
    registry, owner = bare_desk.site.registry, bare_desk.owner
    with pytest.raises(OwnerError, match=r"could read a decoy.*These versions work"):
        trio.run(try_launch, owner.home, owner.env, registry.repository(None), registry.agent(name))


def test_an_agent_is_launched_with_no_repository_and_a_failure_is_a_plain_error(desk, monkeypatch):
    reads_the_project = attrs.evolve(kinds._KINDS[Wire.ACP], project_files=("AGENTS.md",))
    monkeypatch.setitem(kinds._KINDS, Wire.ACP, reads_the_project)
    owner, agent = desk.owner, desk.site.registry.agent("puppet")
    assert "starts" in trio.run(try_launch, owner.home, owner.env, None, agent)
    write_program(owner, "puppet", "echo 'No such library' >&2; exit 1")
    with pytest.raises(OwnerError, match="No such library"):
        trio.run(try_launch, owner.home, owner.env, None, agent)
    assert list(owner.home.scratch.iterdir()) == []
