"""Each promise of the sandbox, probed from a command in it."""

import subprocess
import sys
from pathlib import Path

import pytest

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox import (
    OwnSandbox,
    SharedSandbox,
    missing_paths,
    open_sandbox,
    refuse_writable_programs,
)
from tests.sandbox.machine import attempt
from tests.support.agents import MADE_UP_KEY
from tests.support.probes import Probes
from tests.support.programs import ROOT, program

# A file that every system has. The test of root puts a private one of its own over it.
COVERED = Path("/etc/shells")


@pytest.fixture
def probes(machine):
    with Probes(machine.home, machine.hub, machine.checkout) as probes:
        machine.environ |= probes.environ(machine.environ) | {"SOME_API_KEY": MADE_UP_KEY}
        yield probes


@pytest.fixture
def grants(probes):
    grants = dict(probes.grants)
    del grants["env"]
    return grants | {"variables": {"GIVEN_TOKEN": "a-given-value"}}


async def test_every_probe_succeeds_with_no_sandbox(machine, probes):
    output = await machine.turn(probes.script, confined=False, variables=machine.environ)
    assert probes.possible(output) == probes.allowed + probes.forbidden


async def test_a_command_in_the_sandbox(machine, probes, grants):
    assert probes.possible(await machine.turn(probes.script, **grants)) == probes.allowed
    assert (machine.home / "open/written").exists()
    assert not (machine.home / ".cache").exists()


async def test_the_setup_also_has_the_network_and_gits_config(machine, probes, grants):
    more = [*probes.NETWORK, "write_config", "write_hook"]
    assert probes.possible(await machine.setup(probes.script, **grants)) == probes.allowed + more


async def test_an_agent_that_runs_its_own_commands_gets_no_more(machine, probes, grants):
    async with open_sandbox(machine.policy(**grants)) as command_sandbox:
        finished = await run(
            await command_sandbox.agent_command(["sh", "-c", probes.script], {}, SharedSandbox())
        )
    assert probes.possible(finished.text) == probes.allowed


async def test_our_own_commands_get_no_network_and_no_variable(machine, probes, grants):
    finished = await run(OwnSandbox(machine.policy(**grants)).command(["sh", "-c", probes.script]))
    lost = {"given_variable", "named_port", "allowed_host"}
    assert set(probes.possible(finished.text)) == set(probes.allowed) - lost


async def test_a_read_only_workspace(machine, probes, grants):
    output = await machine.turn(probes.script, read_only=True, **grants)
    assert set(probes.possible(output)) == set(probes.allowed) - {"write_workspace", "commit"}


@pytest.mark.parametrize("spelling", ["home", "link"])
async def test_a_granted_home_shows_neither_the_hub_nor_a_login(machine, probes, grants, spelling):
    (machine.folder / "link").symlink_to(machine.home)
    granted = (str(machine.folder / spelling), str(machine.home))
    script = probes.script.replace(str(machine.home), granted[0])
    possible = set(probes.possible(await machine.turn(script, **grants | {"readable": granted})))
    assert "read_home" in possible
    assert not possible & {"read_state", "read_neighbor", "read_login"}


async def test_a_login_that_is_a_symlink_into_a_granted_folder_stays_hidden(machine):
    machine.write({"dot/auth": "login", "dot/other": "other", ".codex/auth.json": "-> ../dot/auth"})
    assert await machine.turn("cat ~/dot/* || :", readable=[f"{machine.home}/dot"]) == "other"


async def test_no_grant_shows_a_login(machine):
    logins = (".claude/.credentials.json", ".codex/auth.json", ".claude.json")
    machine.write(dict.fromkeys(logins, "login") | {".claude/notes": "notes"})
    paths = [f"{machine.home}/{name}" for name in (*logins, ".claude/notes")]
    script = f"cat {' '.join(paths)} || :"
    assert await machine.turn(script, readable=paths) == "notes"
    assert await machine.turn(script, readable=[str(machine.home)]) == ""
    assert missing_paths(machine.policy(), " ".join([*paths[:3], "~/.codex"])) == []


async def test_what_is_guarded_in_a_writable_folder_cannot_be_moved_out_of_its_guard(machine):
    folder = machine.home / "open"
    machine.write({"a/hub/state": "", "b/codex/auth.json": "", "c/shown/file": ""}, folder)
    machine.environ["CODEX_HOME"] = f"{folder}/b/codex"
    await machine.turn(
        "cd ~/open; for name in a b c; do mv $name moved-$name || touch $name/new; done",
        hidden=folder / "a/hub",
        readable=[f"{folder}/c/shown"],
        writable=[str(folder)],
    )
    assert sorted(path.parent.name for path in folder.glob("*/new")) == ["a", "b", "c"]


@pytest.mark.parametrize("link", ["installs/node/22", "installs/node"])
async def test_a_symlink_planted_among_writable_toolchains_shows_nothing(machine, link):
    mise = machine.home / ".local/share/mise"
    machine.write({"private/key": "secret", ".local/share/mise/installs/go/1/file": "go"})
    plant = f"cd {mise}; mkdir -p $(dirname {link}); ln -s ~/private {link}"
    await machine.turn(plant, writable=[str(mise)])
    look = f"cd {mise}; cat ~/private/key {link}/key installs/go/1/file; touch {link}/new || :"
    assert await machine.turn(f"set +e; {look}", writable=[str(mise)]) == "go"
    assert not (machine.home / "private/new").exists()


async def test_a_symlink_on_the_way_to_a_folder_on_path_may_not_be_writable(machine):
    machine.write({"open/1/bin/tool": "#!", "open/current": "-> 1", "outer": "-> open/current"})
    for entry in ("open/current/bin", "outer/bin"):
        with pytest.raises(OwnerError, match="is on PATH"):
            refuse_writable_programs([f"{machine.home}/open"], f"{machine.home}/{entry}")
    refuse_writable_programs([f"{machine.home}/open"], f"{machine.home}/open/1/bin")


async def test_programs_on_path_stay_read_only_inside_a_writable_folder(machine):
    machine.write({".cargo/deep/bin/tool": "#!/bin/sh"})
    machine.put_on_path(".cargo/deep/bin")
    cargo = machine.home / ".cargo"
    script = "cd ~/.cargo; ! mv deep x; ! mv deep/bin deep/x; ! touch deep/bin/git; touch mine"
    await machine.turn(script, writable=[str(cargo)])
    found = {str(path.relative_to(cargo)) for path in cargo.rglob("*")}
    assert found == {"deep", "deep/bin", "deep/bin/tool", "mine"}

    machine.put_on_path(".cargo/absent")
    with pytest.raises(OwnerError, match="is on PATH"):
        await machine.turn(":", writable=[str(cargo)])


async def test_a_submodules_config_and_hooks_are_read_only_too(machine):
    git = machine.repository(machine.workspace / "library") / ".git"
    script = "cd library; git config was.here 1 || :; touch .git/hooks/pre-push || :; touch ran"
    await machine.turn(script, submodules=["library", "removed"])
    assert "here" not in (git / "config").read_text()
    assert [*git.glob("hooks/*")] == []
    await machine.turn(script)
    assert "here" in (git / "config").read_text()


async def test_a_symlink_left_by_the_setup_shows_nothing(machine):
    await machine.setup(f"rm -r .git/hooks; ln -s {machine.home} .git/hooks")
    with pytest.raises(OwnerError, match="has become a symlink"):
        await machine.turn("ls .git/hooks/")


async def test_what_a_clone_leaves_in_its_home_never_misleads_the_next_mounts(machine):
    machine.write({f"{name}/deep/file": "words" for name in ("linked", "file", "shut")})
    (machine.home / "target").mkdir()
    await machine.turn(
        f"cd; ln -s /oldroot{machine.home}/target linked; touch file; mkdir -m 0 shut"
    )
    granted = [f"{machine.home}/{name}/deep" for name in ("linked", "file", "shut")]
    assert await machine.turn("cat ~/*/deep/file", readable=granted) == "words" * 3
    assert list((machine.home / "target").iterdir()) == []


async def test_neither_deep_folders_nor_a_closed_home_break_the_next_turn(machine):
    nest = "import os; [(os.mkdir('deep'), os.chdir('deep')) for _ in range(1100)]"
    nest = f'python3 -IS -c "{nest}; os.chmod(os.pardir, 0)"'
    await machine.turn(f"cd /tmp; {nest}; cd; {nest}; rm -r .config; chmod 0 .")
    assert await machine.turn("ls ~") == "deep"
    assert await machine.setup("ls ~") == ""
    assert [path.name for path in machine.policy().storage.iterdir()] == ["home"]


async def test_a_home_and_a_readable_file_may_be_symlinks(machine):
    link = machine.folder / "link"
    link.symlink_to(machine.home)
    machine.environ["HOME"] = str(link)
    machine.write({"dot/npmrc": "npmrc", "dot/private": "private", ".npmrc": "-> dot/npmrc"})
    granted = [f"{link}/.npmrc", f"{machine.home}/dot/npmrc"]
    script = f"cat ~/.npmrc {machine.home}/dot/private || :"
    assert await machine.turn(script, readable=granted) == "npmrc"

    (machine.home / ".npmrc").unlink()
    machine.write({".npmrc": "-> dot/private"})
    with pytest.raises(OwnerError, match="has become a symlink"):
        await machine.turn(script, readable=granted)


async def test_a_command_can_make_no_namespace_of_its_own(machine):
    for confined in (True, False):
        async with open_sandbox(machine.policy(confined=confined)) as command_sandbox:
            assert (await attempt(command_sandbox, f"{program('unshare')} -U true")).ok != confined


AS_ROOT = """
import sys, trio
from tests.sandbox.machine import Machine
from tests.support.probes import Probes

machine = Machine(sys.argv[1])
with Probes(machine.home, machine.hub, machine.checkout) as probes:
    machine.environ |= probes.environ(machine.environ)
    grants = probes.grants | {"variables": {"GIVEN_TOKEN": "a-given-value"}}
    del grants["env"]
    script = f"id -u; cat {sys.argv[2]} || echo closed; grep CapEff /proc/self/status"
    output = trio.run(lambda: machine.turn(f"{script}; {probes.script}", **grants))
    print(output, probes.possible(output) == probes.allowed)
"""


def test_it_holds_for_root_who_also_loses_the_private_files_of_etc(tmp_path):
    private = tmp_path / "private"
    private.write_text("root's words")
    private.chmod(0o600)
    as_root = [program("bwrap"), "--unshare-user", "--uid", "0", "--cap-add", "ALL"]
    as_root += ["--dev-bind", "/", "/", "--ro-bind", private, COVERED]
    assert subprocess.check_output([*as_root, "cat", COVERED]) == b"root's words"
    argv = [*as_root, sys.executable, "-c", AS_ROOT, tmp_path, COVERED]
    words = subprocess.check_output(argv, cwd=ROOT, text=True).split()
    assert [*words[:4], words[-1]] == ["0", "closed", "CapEff:", "0" * 16, "True"]
