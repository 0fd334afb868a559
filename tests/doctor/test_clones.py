"""Agents, their logins, the sandbox and repositories."""

import shutil

import pytest

from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.store.registry import Agent, Mode, Registry, Repository
from tests.support.agents import MADE_UP_KEY, set_up_agent
from tests.support.in_process import write_program


@pytest.fixture
def register(owner, own_hub):
    """Registers a repository as it is given, so that a test need not break it afterwards."""
    path = owner.repository()
    write_program(owner, "helper", "exit 0")
    with open_clones_database(owner.home) as db:
        Registry(db).save_agent(Agent(name="helper", command=("helper",)))

        def save(**options):
            usual = {"name": "project", "path": str(path), "mode": Mode.ASK, "agent": "helper"}
            Registry(db).save_repository(Repository(**usual | options))
            return path

        yield save


@pytest.fixture(autouse=True)
def only_the_tests_agents(owner):
    owner.install("git")
    owner.env["PATH"] = str(owner.bin)


@pytest.mark.programs
def test_claude_code_with_and_without_a_login(owner, model, register, doctor, broken):
    set_up_agent(owner, "claude", model)
    register(agent="claude")
    assert "logged in (api_key)" in doctor("ok")["agent claude"]
    del owner.env["ANTHROPIC_API_KEY"]
    assert "claude auth login" in broken("agent claude")
    register()
    assert "agent claude" in doctor("note")


@pytest.mark.programs
def test_codex_with_and_without_a_login(owner, model, register, doctor, broken):
    set_up_agent(owner, "codex", model)
    register(agent="codex")
    assert "the provider scripted" in doctor("ok")["agent codex"]
    del owner.env["OPENAI_API_KEY"]
    assert "needs OPENAI_API_KEY" in broken("agent codex")
    (owner.user_home / ".codex/config.toml").write_text("analytics.enabled = false\n")
    assert "`codex login`" in broken("agent codex")
    (owner.user_home / ".codex/auth.json").write_text(f'{{"OPENAI_API_KEY": "{MADE_UP_KEY}"}}')
    assert doctor("ok")["agent codex"].endswith(", logged in")
    (owner.bin / "node").unlink()
    assert "node" in broken("agent codex").partition("It does not run")[2]


def test_an_agent_that_does_not_run_or_is_not_there(owner, register, broken):
    write_program(owner, "claude", "echo 'Illegal instruction' >&2; exit 132")
    register(agent="claude")
    assert "Illegal instruction" in broken("agent claude")
    (owner.bin / "claude").unlink()
    assert "claude is not on PATH" in broken("agent claude")
    (owner.bin / "helper").unlink()
    register(agent=None)
    assert "None is on PATH" in broken("agents")


@pytest.mark.programs
def test_a_sandbox_that_is_missing_or_does_not_start(owner, register, doctor, broken):
    register(mode=Mode.SANDBOXED)
    assert "apt install bubblewrap" in broken("sandbox helper")
    owner.install("bwrap")
    assert "sandbox helper" in doctor("ok")
    write_program(owner, "bwrap", "echo 'No permissions' >&2; exit 1")
    assert "No permissions" in broken("sandbox helper")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"agent": "removed"}, "--agent NAME"),
        ({"env": ("NPM_TOKEN",)}, "NPM_TOKEN, which is not set"),
        ({"publish": True}, "remote add origin"),
    ],
)
def test_a_repository_that_lacks_what_its_options_need(register, broken, options, named):
    register(**options)
    assert named in broken("repository project")


def test_a_repository_that_no_clone_can_start_from(owner, register, doctor, broken):
    path = register()
    assert "on main" in doctor("ok")["repository project"]
    owner.commit(path, {".gitattributes": "*.bin filter=lfs\n"})
    assert "Install git-lfs" in broken("repository project")
    shutil.rmtree(path / ".git")
    assert "not a usable git repository" in broken("repository project")
    owner.git(path, "init")
    assert "no commit yet" in broken("repository project")
    shutil.rmtree(path)
    assert "repo remove project" in broken("repository project")
