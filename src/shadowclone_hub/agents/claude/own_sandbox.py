"""Claude Code's own sandbox: whether it works on this machine, and what it leaves behind."""

import shutil
import stat
import sys

import trio

from shadowclone_hub.agents.kind import Environ
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.sandbox import Policy

_PROBE_SECONDS = 10
# The namespaces and mounts that it asks of bubblewrap. In many containers /proc is refused.
_PROBE = ("--unshare-net", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc")


async def own_sandbox_works(environ: Environ) -> bool:
    """Try it. Claude Code only looks for the programs, and every command would then fail."""
    if sys.platform == "darwin":
        return True
    bwrap, socat = (shutil.which(name, path=environ.get("PATH")) for name in ("bwrap", "socat"))
    if not (bwrap and socat):
        return False
    probe = Command([bwrap, *_PROBE, "/bin/sh", "-c", ":"], {})
    with trio.move_on_after(_PROBE_SECONDS):
        return (await run(probe)).ok
    return False


def remove_mount_points(policy: Policy) -> None:
    """Remove the empty files by which it blocks names such as .bashrc, which a kill leaves.

    They are read-only, as no file is that git checks out.
    """
    if policy.confined:
        return
    for folder in {policy.workspace.resolve() / policy.folder, policy.workspace.resolve()}:
        for path in [*folder.glob(".*"), *folder.glob(".claude/*"), *folder.glob(".git/*")]:
            found = path.lstat()
            is_blank = found.st_mode == stat.S_IFREG | 0o444 and found.st_size == 0
            if is_blank and path.resolve() == path:
                path.unlink()
