"""The node's own commands share one sandbox for an operation, and each is still bounded."""

import shutil
import tempfile

import psutil
import pytest
import trio

from shadowclone_hub.base.programs import Overdue, run, started
from shadowclone_hub.git.command import Git, GitError
from shadowclone_hub.sandbox import OwnSandbox, open_sandbox
from tests.sandbox.machine import attempt, living, sh
from tests.support.waiting import until


@pytest.fixture
def own(machine):
    return OwnSandbox(machine.policy())


async def test_an_operation_has_one_sandbox_and_the_next_a_new_one(own):
    async with own:
        await sh(own, "touch /tmp/seen ~/seen")
        async with own:
            await sh(own, "ls /tmp/seen")
        await sh(own, "ls ~/seen")
    await sh(own, "test ! -e /tmp/seen; test ! -e ~/seen")


async def test_it_shares_nothing_with_a_clones_commands(machine, own, nap):
    async with open_sandbox(machine.policy()) as clones, own:
        await sh(clones, f"touch /tmp/theirs ~/theirs; sleep {nap} >&- 2>&- &")
        await sh(own, "test ! -e /tmp/theirs; test ! -e ~/theirs")
        await trio.to_thread.run_sync(until, lambda: living(nap))
        assert nap not in await sh(own, "cat /proc/[0-9]*/cmdline || :")


async def test_it_writes_the_workspace_of_a_read_only_clone(machine):
    await sh(OwnSandbox(machine.policy(read_only=True)), "touch file")
    assert (machine.workspace / "file").exists()


async def test_a_git_folder_that_is_made_again_is_shown_and_guarded(machine, own):
    async with own:
        await sh(own, "touch .git/old")
        shutil.rmtree(machine.workspace / ".git")
        machine.repository(machine.workspace)
        await sh(own, "test ! -e .git/old; touch .git/new")
        assert not (await attempt(own, "echo >> .git/config")).ok
    assert (machine.workspace / ".git/new").exists()


async def test_files_serve_as_stdin_and_stdout(own):
    with tempfile.TemporaryFile(buffering=0) as source, tempfile.TemporaryFile() as sink:
        source.write(b"text")
        source.seek(0)
        await run(own.command(["cat"]), stdin=source, stdout=sink)
        sink.seek(0)
        assert sink.read() == b"text"


async def test_a_cancelled_command_is_dead_and_the_sandbox_goes_on(own, nap):
    async with own:
        await sh(own, "touch /tmp/seen")
        with trio.CancelScope() as scope:
            async with started(own.command(["sh", "-c", f"setsid sleep {nap} & exec sleep {nap}"])):
                await trio.to_thread.run_sync(until, lambda: len(living(nap)) == 2)
                scope.cancel()
                await trio.sleep_forever()
        await trio.to_thread.run_sync(until, lambda: not living(nap))
        await sh(own, "ls /tmp/seen")


async def test_deadlines_and_output_bounds_hold(own, nap):
    async with own:
        assert (await run(own.command(["yes"]), most_bytes=1000)).status is None
        with pytest.raises(Overdue):
            await run(own.command(["sleep", nap]), seconds=0.1)
        assert not living(nap)


async def test_what_a_command_leaves_running_ends_with_it(own, nap):
    async with own:
        assert await sh(own, f"setsid sleep {nap} & echo done") == "done"
        assert not living(nap)


async def test_a_killed_sandbox_is_not_a_no_and_the_next_command_gets_a_new_one(machine, own, nap):
    async def kill_the_server():
        (sleeper,) = await trio.to_thread.run_sync(until, lambda: living(nap))
        psutil.Process(sleeper.ppid()).kill()

    git = Git(machine.workspace, lambda argv, variables: own.command(["sleep", nap]))
    async with own, trio.open_nursery() as nursery:
        nursery.start_soon(kill_the_server)
        with pytest.raises(GitError):
            await git.ask("merge-base")
        assert await sh(own, "echo again") == "again"


async def test_a_null_byte_cannot_split_an_argument(own):
    with pytest.raises(ValueError, match="null byte"):
        await run(own.command(["env", "-u\0NAME=value"]))
