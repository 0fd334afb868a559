"""Which caps on a clone hold on this machine. Each is tried, or read back."""

import sys
from collections.abc import Mapping

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.doctor.findings import Note
from shadowclone_hub.sandbox import largest_folder_in_memory, memory
from shadowclone_hub.sandbox.caps import Caps, current_caps

_SECONDS = 30
_READ_OOM_SCORE = "print(open('/proc/self/oom_score_adj').read())"
_FORK_ONCE = "import os\ntry: os.fork()\nexcept BlockingIOError: print('refused')"


@attrs.frozen
class _Cap:
    """Whether one cap holds, and the line that says so."""

    holds: bool
    text: str


async def check_caps(environ: Mapping[str, str]) -> str | Note:
    """Check the caps on a clone's processes and memory."""
    caps = await trio.to_thread.run_sync(current_caps)
    found = [
        await _processes(caps),
        _temporary_memory(environ),
        await trio.to_thread.run_sync(_memory, environ),
        await _killed_first(caps),
    ]
    text = "\n".join(cap.text for cap in found)
    return text if all(cap.holds for cap in found) else Note(text)


async def _processes(caps: Caps) -> _Cap:
    """Try to start a process under a cap of one."""
    at_the_cap = attrs.evolve(caps, processes=1)
    trial = attrs.evolve(_python(_FORK_ONCE), launcher=at_the_cap.launcher)
    if "refused" not in (await run(trial, seconds=_SECONDS)).text:
        return _Cap(False, "Processes: not capped, since root is exempt. Use an ordinary user.")
    return _Cap(
        True,
        f"Processes: clones start none once this user has {caps.processes}, "
        f"or their sandbox {caps.processes_in_a_sandbox}.",
    )


def _temporary_memory(environ: Mapping[str, str]) -> _Cap:
    try:
        size = largest_folder_in_memory(environ)
    except OwnerError:
        return _Cap(False, "Temporary memory: not capped, since there is no sandbox.")
    if size is None:
        return _Cap(False, "Temporary memory: not capped. Install bubblewrap 0.8 or later.")
    return _Cap(True, f"Temporary memory: in the sandbox, at most {_in_words(size)} in a folder.")


def _memory(environ: Mapping[str, str]) -> _Cap:
    if memory.scope(environ):
        return _Cap(True, f"Memory: {_in_words(memory.most_memory())} for each clone.")
    return _Cap(
        False, "Memory: not capped. That needs cgroup v2, and `systemd-run --user` to enforce it."
    )


async def _killed_first(caps: Caps) -> _Cap:
    """Check that the kernel, out of memory, would choose a clone's process over the hub."""
    read = _python(_READ_OOM_SCORE)
    hubs = await run(read, seconds=_SECONDS)
    clones = await run(attrs.evolve(read, launcher=caps.launcher), seconds=_SECONDS)
    if hubs.ok and int(clones.text) > int(hubs.text):
        return _Cap(True, "Out of memory: the kernel kills a clone's processes before the hub.")
    return _Cap(False, "Out of memory: this system may kill the hub as soon as a clone.")


def _python(code: str) -> Command:
    return Command([sys.executable, "-IS", "-c", code], {})


def _in_words(size: int) -> str:
    return f"{size / 2**30:.1f} GiB"
