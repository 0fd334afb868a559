"""Sandboxed commands behave as they would outside, and share one place."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import shadowclone_hub
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run, started
from shadowclone_hub.sandbox import (
    AgentSandbox,
    OwnSandbox,
    inside,
    missing_paths,
    open_sandbox,
    why_unavailable,
)
from shadowclone_hub.sandbox.bubblewrap import advice
from tests.sandbox.machine import Machine, attempt, living, sh
from tests.support.programs import ROOT, program
from tests.support.waiting import until

both_back_ends = pytest.mark.parametrize("confined", [True, False], ids=["commands", "host"])


@both_back_ends
async def test_a_command_gets_its_arguments_streams_folder_and_variables(machine, confined):
    (machine.workspace / "apps/web").mkdir(parents=True)
    machine.environ |= {"SECRET": "kept back", "LANG": "C"}
    variables = {"GIVEN": "a=b\nc"}
    policy = machine.policy(
        confined=confined, folder="apps/web", variables=variables, tag={"M": "1"}
    )
    script = (
        'printf "[%s]" "$@" "$GIVEN$SECRET$LC_CTYPE" "$M$OWN" "$(pwd)"; cat; echo e >&2; exit 7'
    )
    words = ["", "two words", os.fsdecode(b"\xff"), "x" * 100_000]
    async with open_sandbox(policy) as command_sandbox:
        command = command_sandbox.command(["sh", "-c", script, "sh", *words], {"OWN": "2"})
        finished = await run(command, stdin=b"in")
        descriptors = await sh(command_sandbox, "ls /proc/$$/fd")
    expected = "".join(f"[{word}]" for word in (*words, "a=b\nc", "12", policy.start)) + "in"
    assert finished.status == 7
    assert finished.stdout == os.fsencode(expected)
    assert finished.stderr == "e"
    assert descriptors.split() == ["0", "1", "2"]


_TEXT = st.binary(max_size=20).map(lambda data: os.fsdecode(data.replace(b"\0", b"=")))


@settings(max_examples=8)
@given(words=st.lists(_TEXT, max_size=20), value=_TEXT)
async def test_any_bytes_reach_a_command_unchanged(tmp_path_factory, words, value):
    policy = Machine(tmp_path_factory.mktemp("fuzz")).policy()
    async with open_sandbox(policy) as command_sandbox:
        argv = ["sh", "-c", 'printf "%s\\0" "$VALUE" "$@"', "sh", *words]
        finished = await run(command_sandbox.command(argv, {"VALUE": value}))
    assert os.fsdecode(finished.stdout).split("\0") == [value, *words, ""]
    assert missing_paths(policy, f"~/{value} '/{value}\0' /{value * 300}") == []


async def test_failures_read_as_in_a_shell(machine):
    async with open_sandbox(machine.policy()) as command_sandbox:
        missing = await run(command_sandbox.command(["no-such-program"]))
        assert missing.status == 127
        assert missing.stderr == "no-such-program: No such file or directory"
        assert (await run(command_sandbox.command(["/etc/passwd"]))).status == 126
        assert (await attempt(command_sandbox, "kill -9 $$")).status == 137
        assert (
            await sh(command_sandbox, "(yes || echo $? > status) | head -1; cat status") == "y\n141"
        )


async def test_a_server_answers_the_next_command_and_ends_with_the_sandbox(machine, nap):
    serve = "setsid python3 -m http.server 8000 -b 127.0.0.1 >/dev/null 2>&1 &"
    fetch = "curl -s --retry 90 --retry-delay 1 --retry-connrefused localhost:8000/page"
    async with open_sandbox(machine.policy()) as command_sandbox:
        await sh(
            command_sandbox, f"echo hello > page; touch /tmp/a ~/b; {serve} sleep {nap} >&- 2>&- &"
        )
        assert await sh(command_sandbox, f"{fetch}; rm /tmp/a; touch /tmp/c") == "hello"
        assert living(nap)
    assert not living(nap)
    assert await machine.turn("ls ~/b /tmp/c || :") == f"{machine.home}/b"
    assert [path.name for path in machine.policy().storage.iterdir()] == ["home"]


async def test_only_the_last_sandbox_of_a_clone_tidies_up(machine):
    storage = machine.policy().storage
    machine.write({"open-by-a-killed-runner/tmp/file": ""}, storage)
    async with open_sandbox(machine.policy()) as command_sandbox:
        await machine.turn(":")
        await sh(command_sandbox, "touch /tmp/file ./file")
    assert [path.name for path in storage.iterdir()] == ["home"]


async def test_no_command_can_end_or_enter_the_server(machine):
    async with open_sandbox(machine.policy()) as command_sandbox:
        assert str(inside.PYTHON) in await sh(command_sandbox, "cat /proc/1/cmdline")
        await sh(
            command_sandbox, "for name in INT TERM HUP PIPE STOP KILL CHLD; do kill -$name 1; done"
        )
        assert not (await attempt(command_sandbox, "readlink /proc/1/fd/0")).ok
        await sh(command_sandbox, "test ! -e /run/shadowclone")


async def test_a_signal_is_relayed_and_a_killed_client_takes_its_tree(machine, nap):
    async with open_sandbox(machine.policy()) as command_sandbox:
        script = "trap 'exit 5' TERM; echo up; while :; do sleep 0.05; done"
        async with started(command_sandbox.command(["sh", "-c", script])) as child:
            await child.stdout.receive_some()
            os.kill(child.pid, signal.SIGTERM)
            assert await child.wait() == 5
        script = f"setsid sleep {nap} & (sleep {nap} &); sleep {nap}"
        async with started(command_sandbox.command(["sh", "-c", script])):
            await trio.to_thread.run_sync(until, lambda: len(living(nap)) == 3)
        await trio.to_thread.run_sync(until, lambda: not living(nap))
        assert await sh(command_sandbox, "echo still open") == "still open"


async def test_many_commands_at_once_each_get_their_own_status(machine):
    async def exit_with(status):
        assert (await attempt(command_sandbox, f"exit {status}")).status == status

    async with open_sandbox(machine.policy()) as command_sandbox, trio.open_nursery() as nursery:
        for status in range(20):
            nursery.start_soon(exit_with, status)


async def test_the_callers_error_comes_out_unwrapped_and_a_late_command_fails(machine):
    with pytest.raises(KeyError):  # noqa: PT012
        async with open_sandbox(machine.policy()) as command_sandbox:
            late = command_sandbox.command(["touch", "ran"])
            raise KeyError
    assert not (await run(late)).ok
    assert not (machine.workspace / "ran").exists()


async def test_a_long_path_with_spaces_breaks_no_socket(tmp_path):
    machine = Machine(tmp_path / ("a long name " * 15) / ("é" * 100))
    async with open_sandbox(machine.policy()) as command_sandbox:
        assert await sh(command_sandbox, "echo out") == "out"
        command = await command_sandbox.agent_command(
            [program("env"), command_sandbox.client, "echo", "in"], {}, AgentSandbox()
        )
        assert (await run(command)).text == "in\n"


async def test_a_sandbox_for_an_agent_starts_only_with_the_agent(machine):
    async with open_sandbox(machine.policy(), for_agent=True) as command_sandbox:
        assert not command_sandbox.policy.storage.exists()
        command = await command_sandbox.agent_command(
            [program("env"), command_sandbox.client, "echo", "in"], {}, AgentSandbox()
        )
        assert (await run(command)).text == "in\n"
        assert await sh(command_sandbox, "echo out") == "out"


async def test_our_own_commands_find_a_program_that_was_just_installed(machine):
    machine.put_on_path("bin")
    assert not (await run(OwnSandbox(machine.policy()).command(["tool"]))).ok
    machine.write({"tools/real": "#!/bin/sh\necho ran", "bin/tool": "-> ../tools/real"})
    assert (await run(OwnSandbox(machine.policy()).command(["tool"]))).text == "ran\n"


async def test_a_workspace_of_the_last_release_works(machine):
    """It is a full copy, whose config names a file that only the old sandbox had."""
    script = "git config core.excludesFile /run/shadowclone/ignore"
    await machine.turn(script, confined=False)
    await machine.turn("touch new; git add -A; git commit -qm New")
    listed = await run(OwnSandbox(machine.policy()).command(["git", "ls-files"]))
    assert listed.text == "new\n"
    assert listed.stderr == ""


RUNNER = """
import shutil, sys, trio
from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox import AgentSandbox, open_sandbox
from tests.sandbox.machine import Machine, sh

async def main(folder, script, *upgraded):
    machine = Machine(folder)
    for path in upgraded:
        shutil.rmtree(path)
    async with open_sandbox(machine.policy()) as sandbox:
        argv = ["/usr/bin/env", sandbox.client, "sh", "-c", script]
        agent = await run(await sandbox.agent_command(argv, {}, AgentSandbox()))
        print(agent.text, await sh(sandbox, script))

trio.run(main, *sys.argv[1:])
"""


def copy_python(copy):
    """pyenv's names its libpython by a whole path, which must now lead beside the copy."""
    old = os.fsencode(sys.base_prefix) + b"/lib\0"
    new = b"$ORIGIN/../lib\0".ljust(len(old), b"\0")
    binary = Path(sys._base_executable).read_bytes()
    copy.write_bytes(binary.replace(old, new) if len(new) == len(old) else binary)
    copy.chmod(0o755)


def test_it_runs_on_a_python_in_the_home_and_outlives_an_upgrade(tmp_path):
    prefix = tmp_path / "home/.local/share/uv/python/3"
    tool = tmp_path / "home/.local/tool"
    (prefix / "bin").mkdir(parents=True)
    copy_python(prefix / "bin/python3")
    library = Path(os.__file__).parent
    unused = shutil.ignore_patterns("test", "site-packages", "config-*", "idlelib", "ensurepip")
    shutil.copytree(library, prefix / "lib" / library.name, ignore=unused)
    for shared in Path(sys.base_prefix).glob("lib/libpython*.so*"):
        shutil.copy(shared, prefix / "lib")
    subprocess.run([prefix / "bin/python3", "-m", "venv", "--without-pip", tool], check=True)
    shutil.copytree(shadowclone_hub.__path__[0], tool / "shadowclone_hub")
    env = {"PYTHONPATH": os.pathsep.join([str(tool), str(ROOT), *sys.path]), "PATH": os.defpath}
    script = "tr '\\0' '\\n' < /proc/1/cmdline | head -1"
    argv = [tool / "bin/python", "-c", RUNNER, tmp_path, script, tool]
    assert (
        subprocess.check_output(argv, env=env, text=True).split() == [f"{prefix}/bin/python3"] * 2
    )


def test_the_sandbox_dies_with_its_runner(tmp_path, nap):
    argv = [sys.executable, "-c", RUNNER, tmp_path, f"setsid sleep {nap} & sleep {nap}"]
    with subprocess.Popen(argv, cwd=ROOT) as runner:
        until(lambda: len(living(nap)) == 2)
        runner.kill()
    until(lambda: not living(nap))


async def test_if_bubblewrap_fails_nothing_runs_and_the_error_says_why(machine):
    assert await why_unavailable(machine.environ) is None
    assert "apt install bubblewrap" in await why_unavailable({"PATH": str(machine.home)})
    machine.write({"bin/bwrap": "#!/bin/sh\necho 'No permissions' >&2; exit 1\n"})
    machine.put_on_path("bin")
    with pytest.raises(OwnerError, match=r"No permissions.*user namespaces"):
        await machine.turn("touch ran")
    assert not (machine.workspace / "ran").exists()


async def test_a_bubblewrap_before_0_8_will_do(machine):
    old = 'case "$*" in --help) echo --tmpfs; exit;; *--disable-userns*|*--size*) exit 1;; esac'
    machine.write({"bin/bwrap": f'#!/bin/sh\n{old}\nexec {program("bwrap")} "$@"'})
    machine.put_on_path("bin")
    assert await machine.turn("echo ran") == "ran"


@pytest.mark.parametrize("name", ["bwrap", "it's mine/bwrap"])
def test_the_advice_for_ubuntu_writes_a_profile_for_bubblewrap_alone(machine, name):
    switch = machine.home / "switch"
    profile = machine.home / "profile"
    machine.write({"switch": "0\n", "bin/sudo": f'#!/bin/sh\n[ $1 != tee ] || cat > "{profile}"'})
    assert "AppArmor" not in advice(name, switch)
    switch.write_text("1\n")
    command = advice(f"/opt/{name}", switch).partition("for good: ")[2]
    subprocess.run(command, shell=True, check=True, env={"PATH": f"{machine.home}/bin:/bin"})
    assert profile.read_text() == (
        f'abi <abi/4.0>, profile shadowclone-hub-bwrap "/opt/{name}" '
        "flags=(unconfined) { userns, }\n"
    )
