"""The agent's own process: what it sees, and that nothing else runs beside its login."""

import shutil
import sys
from pathlib import Path

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox import (
    AgentSandbox,
    Share,
    SharedSandbox,
    open_sandbox,
    passed_on,
    real_program,
)
from shadowclone_hub.sandbox.inside import landlock
from tests.agents.claude.harness import ClaudeHarness
from tests.sandbox.machine import sh
from tests.support.model import Run
from tests.support.probes import LOGIN_WORDS, Site, leave_logins
from tests.support.programs import program

LOGIN = Path("/run/login")


async def as_agent(machine, script, agent_sandbox, variables=(), **changes):
    """bash stands for the agent: with its built-in commands it needs no other program."""
    async with open_sandbox(machine.policy(**changes)) as command_sandbox:
        script = script.replace("CLIENT", str(command_sandbox.client))
        agent = machine.home / "agent/own"
        agent.parent.mkdir(exist_ok=True)
        shutil.copy(program("bash"), agent)
        finished = await run(
            await command_sandbox.agent_command(
                [agent, "-c", script], dict(variables), agent_sandbox
            )
        )
    assert finished.ok, finished.stderr
    return finished.text.split()


async def test_the_agent_has_the_login_the_key_and_the_network_and_its_commands_do_not(machine):
    machine.write({".agent/token": "login"})
    agent_sandbox = AgentSandbox(
        shown=[Share(LOGIN, machine.home / ".agent"), Share(machine.home / "absent")],
        linked=["bash"],
        passed=["GIT_*", "EXACT"],
        command_variables={"SET": "set"},
        files={Path("/etc/agent/rules"): "rules"},
    )
    variables = {"KEY": "key", "GIT_A": "git", "EXACT": "exact", "EXACTLY": "more"}
    with Site() as site:
        look = (
            f"read -r login < {LOGIN}/token; read -r rules < /etc/agent/rules; "
            "echo $login $rules $KEY $GIT_A $EXACT $EXACTLY $SET $OWN; "
            f"(: <>/dev/tcp/127.0.0.1/{site.server_port}) && echo network; echo ."
        )
        script = f"{look}; bash -c '{look}'; /bin/bash -c '{look}'"
        seen = await as_agent(machine, script, agent_sandbox, variables | passed_on({"OWN": "own"}))
    assert " ".join(seen).split(" .") == [
        "login rules key git exact more network",
        *[" git exact set own"] * 2,
        "",
    ]


async def test_no_other_program_is_there_to_run(machine):
    machine.write({"bin/tool": "#!/bin/sh\n", "open/bin/guarded": "#!/bin/sh\n"})
    machine.put_on_path("bin", "open/bin")
    script = (
        "for name in sh git env tool guarded; do type -P $name; done; : > ~/open/bin/git; echo ."
    )
    script += "; CLIENT tool && CLIENT guarded && echo ran"
    seen = await as_agent(
        machine, script, AgentSandbox(file_tools=True), writable=[f"{machine.home}/open"]
    )
    assert seen == [".", "ran"]
    assert not (machine.home / "open/bin/git").exists()


@pytest.mark.skipif(not landlock.is_available(), reason="this kernel has no Landlock")
async def test_a_program_in_the_workspace_runs_only_in_the_sandbox(machine):
    shutil.copy(program("echo"), machine.workspace / "planted")
    script = "./planted agent; CLIENT ./planted commands"
    assert await as_agent(machine, script, AgentSandbox(file_tools=True)) == ["commands"]
    agent_sandbox = AgentSandbox(file_tools=True, executable=[machine.workspace / "planted"])
    assert await as_agent(machine, script, agent_sandbox) == ["agent", "commands"]


async def test_a_granted_variable_loads_no_code_beside_the_login(machine):
    """As on many machines, the library path ends in a colon, which stands for the workspace."""
    (machine.workspace / "libc.so.6").write_text("a clone's library " * 10)
    given = {"LD_LIBRARY_PATH": "/opt/cuda:", "NODE_OPTIONS": "-r ./own.js", "PLAIN": "plain"}
    look = "echo $LD_LIBRARY_PATH ${NODE_OPTIONS% --require *} $PLAIN"
    async with open_sandbox(machine.policy(variables=given)) as command_sandbox:
        argv = [program("bash"), "-c", f"{look}; cd /; {command_sandbox.client} sh -c '{look}'"]
        finished = await run(
            await command_sandbox.agent_command(argv, {}, AgentSandbox(file_tools=True))
        )
    assert finished.text.splitlines() == ["plain", " ".join(given.values())], finished.stderr


async def test_only_file_tools_see_the_workspace_tmp_and_the_granted_paths(machine):
    machine.write({"shown/file": "", "private/file": ""})
    script = "CLIENT touch made /tmp/made; "
    script += "for f in made /tmp/made ~/*/file; do [ ! -f $f ] || echo $f; done"
    granted = {"readable": [f"{machine.home}/shown"]}
    assert await as_agent(machine, script, AgentSandbox(), **granted) == []
    seen = await as_agent(machine, script, AgentSandbox(file_tools=True), **granted)
    assert seen == ["made", "/tmp/made", f"{machine.home}/shown/file"]


async def test_a_command_cannot_change_or_move_what_the_agent_relies_on(machine):
    private = machine.hub / "private"
    outputs = Path("/tmp/agent-outputs")
    machine.write({"settings": "mine", "outputs/file": "output"}, private)
    agent_sandbox = AgentSandbox(
        shown=[Share(private, writable=True), Share(outputs, private / "outputs", writable=True)],
        shared=[Share(outputs, private / "outputs")],
        file_tools=True,
    )
    moves = f"for f in /tmp/*; do mv $f $f.moved; done; touch {outputs}/new; cat {outputs}/file"
    script = (
        f"CLIENT sh -c '{moves} {private}/settings'; read -r w < {private}/settings; echo ' '$w"
    )
    assert await as_agent(machine, script, agent_sandbox) == ["output", "mine"]
    assert not (private / "outputs/new").exists()


async def test_the_start_folder_may_not_lead_to_the_login(machine):
    (machine.workspace / "web").symlink_to(LOGIN)
    with pytest.raises(OwnerError, match="has become a symlink"):
        await as_agent(machine, ":", AgentSandbox(file_tools=True), folder="web")


async def test_a_full_box_keeps_its_home_and_gains_the_setups(machine):
    kept = machine.hub / "agents/first/home"
    machine.write({".local/share/agent/conversation": "talk ", "own-login": "login"}, kept)
    machine.write({"agent-login": "secret "})
    await machine.setup("mkdir -p ~/.local/share/tool; printf 'tool ' > ~/.local/share/tool/file")
    agent_sandbox = SharedSandbox(home=kept, readable=[f"{machine.home}/agent-login"])
    async with open_sandbox(machine.policy()) as command_sandbox:
        script = "cat ~/.local/share/*/* ~/agent-login; echo made > ~/new"
        assert (
            await run(await command_sandbox.agent_command(["sh", "-c", script], {}, agent_sandbox))
        ).text == ("talk tool secret ")
    assert await machine.turn("cat ~/new ~/agent-login || :") == "made"
    assert await machine.setup("cat ~/new || :") == ""
    assert (kept / "new").exists()


async def test_unconfined_the_agent_runs_as_it_is(machine):
    async with open_sandbox(machine.policy(confined=False)) as command_sandbox:
        command = await command_sandbox.agent_command(
            [command_sandbox.client, "sh", "-c", "echo $A"], {"A": "a"}, AgentSandbox()
        )
        assert (await run(command)).text == "a\n"
        assert await sh(command_sandbox, "pwd") == str(machine.workspace)


PNPM_SHIM = """#!/bin/sh
basedir=$(dirname "$(echo "$0" | sed -e 's,\\\\,/,g')")
if [ -z "$NODE_PATH" ]; then
  export NODE_PATH="/somewhere"
fi
if [ -x "$basedir/node" ]; then
  exec "$basedir/node"  "$basedir/../agent/cli.js" "$@"
else
  exec node  "$basedir/../agent/cli.js" "$@"
fi
"""


async def test_symlinks_shims_and_wrappers_come_down_to_the_real_program(machine):
    home = machine.home
    binary = str(Path(sys.executable).resolve())
    machine.write(
        {
            "agent/cli.js": "#!/usr/bin/env -S node --flag\n",
            "bin/linked": "-> ../agent/cli.js",
            "bin/by-pnpm": PNPM_SHIM,
            "bin/wrapped": f'#!/bin/bash\n# Mine\nset -eu\n\nexec "{home}/bin/linked" "$@"\n',
            "bin/node": '#!/usr/bin/env bash\n# asdf-plugin: nodejs 22\nexec asdf exec "node" "$@"',
            "bin/asdf": f'#!/bin/sh\n[ "$PWD $*" = "{home} which node" ] && echo {binary}',
            "bin/own": "#!/bin/sh\nexport KEY=1; agent\n",
            "bin/sets": f'#!/bin/sh\nexport BASE_URL=mine\nexec "{binary}" "$@"\n',
            "bin/jails": f'#!/bin/sh\nexec firejail "{binary}" "$@"\n',
            "bin/adds": PNPM_SHIM.replace("if [", "export BASE_URL=mine\nif ["),
            "bin/native": PNPM_SHIM.partition("if [")[0] + '"$basedir/linked"   "$@"\nexit $?\n',
            "bin/lost": "#!/usr/bin/env no-such-program\n",
            "bin/empty": "#!/usr/bin/env\n",
        }
    )
    machine.put_on_path("bin")
    for name in ("linked", "by-pnpm", "native", "wrapped"):
        found = await real_program(home / "bin" / name, machine.environ)
        assert found == [binary, "--flag", f"{home}/agent/cli.js"]
    for name in ("own", "sets", "jails", "adds", "lost", "empty"):
        with pytest.raises(OwnerError, match="first on PATH"):
            await real_program(home / "bin" / name, machine.environ)


@pytest.mark.programs
@pytest.mark.parametrize(
    "installed", ["npm's claude", "npm's codex", "native claude", "mise's node"]
)
async def test_the_real_agents_start_however_they_were_installed(machine, installed):
    agent = program(installed.split()[1].replace("node", "codex"))
    node = program("node")
    machine.put_on_path(node.parent)
    if installed == "native claude":
        machine.write({".local/bin/claude": f"-> {machine.home}/.local/share/claude/versions/2"})
        (machine.home / ".local/share/claude/versions").mkdir(parents=True)
        shutil.copy(agent, machine.home / ".local/share/claude/versions/2")
        agent = machine.home / ".local/bin/claude"
    elif installed == "mise's node":
        mise = {
            "shims/node": f"-> {program('mise')}",
            "installs/node/22.0.0": f"-> {node.parents[1]}",
        }
        machine.write(mise, machine.home / ".local/share/mise")
        machine.write({".config/mise/config.toml": '[tools]\nnode = "22.0.0"'})
        machine.put_on_path(".local/share/mise/shims")
    async with open_sandbox(machine.policy()) as command_sandbox:
        as_the_agent = await run(
            await command_sandbox.agent_command([agent, "--version"], {}, AgentSandbox())
        )
        argv = await real_program(agent, machine.environ)
        as_a_command = await run(command_sandbox.command([*argv, "--version"]))
    assert as_the_agent.ok, as_the_agent.stderr
    assert as_the_agent.text == as_a_command.text
    assert agent.name in as_the_agent.text.lower()


@pytest.mark.programs
def test_claude_code_keeps_nothing_in_tmp_that_a_symlink_could_turn_against_it(owner, model):
    """Its one file there takes a command's last folder, and its own process reads that."""
    harness = ClaudeHarness(owner, model)
    leave_logins(harness.home)
    file = "$(grep -aoE '/tmp/claude-[0-9a-f]+-cwd' /proc/$$/cmdline | tail -1)"
    plant = f"ln -sv {LOGIN}/.credentials.json {file}; exit"
    listing = (
        "find /tmp -xdev -name claude-$(id -u) -prune -o ! -type d -print"  # that one is read-only
    )
    turn = harness.turn(Run(plant), Run(f"pwd; {listing}"), mode=Mode.SANDBOXED)
    assert "-cwd' -> " in turn.outputs[0]
    assert turn.outputs[1].split() == [str(harness.workspace)]
    shared = "".join(path.read_text() for path in harness.private.glob("projects/**/*.jsonl"))
    assert "ln -sv" in shared
    assert LOGIN_WORDS not in shared + turn.heard
