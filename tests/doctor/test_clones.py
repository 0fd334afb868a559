"""Agents, their logins, the sandbox and repositories."""

import re
import shutil
import sys

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.environment import record_environment
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.registry import Registry, Repository
from tests.support.agents import MADE_UP_KEY, set_up_agent
from tests.support.in_process import write_program
from tests.support.programs import SYSTEM_PATH
from tests.support.puppet import set_up_puppet


@pytest.fixture
def register(owner, own_hub):
    """Registers a repository as it is given, so that a test need not break it afterwards."""
    path = owner.repository()
    set_up_puppet(owner, name="helper")
    with open_clones_database(owner.home) as db:

        def save(**options):
            usual = {"name": "project", "path": str(path), "mode": Mode.ASK, "agent": "helper"}
            Registry(db, owner.env).save_repository(Repository(**usual | options))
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
    owner.env["PATH"] += f":{SYSTEM_PATH}"  # for its shell
    for mode in (Mode.ASK, Mode.SANDBOXED):
        register(agent="claude", mode=mode)
        assert doctor() == {}, mode
        found = doctor("ok")["agent claude"]
        assert "logged in (with ANTHROPIC_API_KEY); claude starts, and runs a command" in found
    assert model.requests == []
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
    assert ", logged in; codex starts" in doctor("ok")["agent codex"]
    (owner.bin / "node").unlink()
    assert "node" in broken("agent codex")


def test_an_agent_that_does_not_run_or_is_not_there(owner, register, broken):
    write_program(owner, "claude", "echo 'Illegal instruction' >&2; exit 132")
    register(agent="claude")
    owner.env["ANTHROPIC_API_KEY"] = MADE_UP_KEY
    assert "Illegal instruction" in broken("agent claude")
    (owner.bin / "claude").unlink()
    assert "claude is not on PATH" in broken("agent claude")
    (owner.bin / "puppet").unlink()
    register(agent=None)
    assert "None is on PATH" in broken("agents")


@pytest.mark.programs
def test_a_sandbox_that_is_missing_or_does_not_start(owner, register, doctor, broken):
    register(mode=Mode.SANDBOXED)
    assert "apt install bubblewrap" in broken("sandbox helper")
    assert "until the sandbox works" in doctor("note")["agent helper"]
    owner.install("bwrap")
    assert doctor("ok").keys() >= {"sandbox helper", "agent helper"}
    write_program(owner, "bwrap", "echo 'No permissions' >&2; exit 1")
    assert "No permissions" in broken("sandbox helper")


@pytest.mark.programs
def test_an_agent_that_runs_in_a_shell_but_not_as_a_clone(owner, register, doctor, broken):
    owner.install("bwrap")
    (owner.user_home / "needed").touch()
    real = (owner.bin / "puppet").rename(owner.bin / "real")
    write_program(owner, "puppet", f'[ -e "$HOME/needed" ] && exec {real}; echo Lost >&2; exit 1')
    register()
    assert "answers `initialize`" in doctor("ok")["agent helper"]
    register(name="confined", mode=Mode.SANDBOXED)
    assert re.search("No clone of confined can launch it.*Lost", broken("agent helper"), re.DOTALL)


def test_clones_are_judged_by_the_environment_of_the_running_hub(owner, own_hub, register, doctor):
    register(env=("NPM_TOKEN",))
    record_environment(owner.home, owner.env)
    owner.env["NPM_TOKEN"] = "only in this shell"
    assert "NPM_TOKEN, which is not set" in doctor()["repository project"]
    own_hub.stop()
    assert "repository project" in doctor("ok")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"agent": "removed"}, "--agent NAME"),
        ({"fallback": "removed"}, "--fallback NAME"),
        ({"folder": "web"}, "project/web is gone"),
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


def test_the_hubs_own_python_in_front_of_the_owners_is_noted(owner, register, doctor, monkeypatch):
    register()
    write_program(owner, "python3", "exit 0")
    assert "python" not in doctor("note")
    monkeypatch.setattr(sys, "prefix", str(owner.bin.parent))
    assert "deactivate" in doctor("note")["python"]
