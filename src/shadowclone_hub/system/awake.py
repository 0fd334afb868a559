"""Keeps an idle machine from going to sleep."""

import contextlib
import shutil
import sys
from collections.abc import AsyncIterator, Mapping

from shadowclone_hub.base.programs import Command, started

# A runner ends each child of its own that lacks this.
_SPARED_BY_THE_SWEEP = {"SHADOWCLONE_HUB_CLONE": "runner"}
_NEEDED = ("PATH", "DBUS_SYSTEM_BUS_ADDRESS")

# Each holds its lock for as long as `cat` reads our pipe, so it ends when we do, even if killed.
_CAFFEINATE = 'exec "$0" -i /bin/cat'
# logind may let a user with no session hold off only the idle action.
_INHIBIT = """\
for what in idle:sleep idle; do
    "$0" --what=$what --who=shadowclone-hub --why="A clone is working" /bin/cat && exit
done"""


def find_inhibitor(environ: Mapping[str, str]) -> str | None:
    name = "caffeinate" if sys.platform == "darwin" else "systemd-inhibit"
    return shutil.which(name, path=environ.get("PATH"))


@contextlib.asynccontextmanager
async def kept_awake(environ: Mapping[str, str]) -> AsyncIterator[None]:
    """Never fails: on a machine that cannot be kept awake, the block simply runs."""
    async with contextlib.AsyncExitStack() as stack:
        if program := find_inhibitor(environ):
            script = _CAFFEINATE if sys.platform == "darwin" else _INHIBIT
            env = {name: environ[name] for name in _NEEDED if name in environ}
            command = Command(["/bin/sh", "-c", script, program], env | _SPARED_BY_THE_SWEEP)
            with contextlib.suppress(OSError):
                await stack.enter_async_context(started(command))
        yield
