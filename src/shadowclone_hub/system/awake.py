"""Keeps an idle machine from going to sleep."""

import contextlib
import shutil
import sys
from collections.abc import AsyncIterator, Mapping

from shadowclone_hub.base.environment import RUNNER_TAG
from shadowclone_hub.base.programs import Command, Overdue, run, started

_NEEDED = ("PATH", "DBUS_SYSTEM_BUS_ADDRESS")
_SECONDS = 10

# Each holds its lock for as long as `cat` reads our pipe, so it ends when we do, even if killed.
_CAFFEINATE = 'exec "$0" -i /bin/cat'
# logind may let a user with no session hold off only the idle action.
_INHIBIT = """\
hold() { "$0" --what=$1 --who=shadowclone-hub --why="A clone is working" /bin/cat; }
hold idle:sleep 2>/dev/null || hold idle"""

# This process's helpers, by their ids. macOS hides caffeinate's environment, and so its mark.
helpers: set[int] = set()


def _inhibitor(environ: Mapping[str, str]) -> Command:
    """Make the command that holds off sleep for as long as its input is open."""
    if sys.platform == "darwin":
        name = "caffeinate"
        script = _CAFFEINATE
    else:
        name = "systemd-inhibit"
        script = _INHIBIT
    program = shutil.which(name, path=environ.get("PATH"))
    if program is None:
        raise FileNotFoundError(f"{name} is not on PATH")
    env = {variable: environ[variable] for variable in _NEEDED if variable in environ}
    return Command(["/bin/sh", "-c", script, program], env | RUNNER_TAG)


@contextlib.asynccontextmanager
async def kept_awake(environ: Mapping[str, str]) -> AsyncIterator[None]:
    """Keep the machine awake during the block. Where that cannot be done, it simply runs."""
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.suppress(OSError):
            helper = await stack.enter_async_context(started(_inhibitor(environ)))
            helpers.add(helper.pid)
            stack.callback(helpers.discard, helper.pid)
        yield


async def why_not_kept_awake(environ: Mapping[str, str]) -> str | None:
    """Try for a moment to keep the machine awake, and return the cause if that fails."""
    try:
        finished = await run(_inhibitor(environ), seconds=_SECONDS)
    except (OSError, Overdue) as error:
        return str(error).rstrip(".")
    return None if finished.ok else finished.complaint
