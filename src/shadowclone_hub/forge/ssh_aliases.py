"""The host that ssh would connect to, for a name that the owner's ssh config may define."""

import re
import shlex
from pathlib import Path

import attrs

from shadowclone_hub.forge.unattended import Environ, run_unattended, setting
from shadowclone_hub.git.command import owners_git

_SECONDS = 10


async def real_host(
    repository: Path, environ: Environ, host: str, user: str | None, port: str | None
) -> str:
    """Ask the ssh that git would run. With -G it prints its settings, and connects to nothing.

    A program that has no -G, such as plink, reads no ssh config either.
    """
    ssh = await _ssh_of_git(repository, environ)
    options = ["-G", *(("-l", user) if user else ()), *(("-p", port) if port else ())]
    argv = ["sh", "-c", f'{ssh} "$@"', "ssh", *options, host]
    command = attrs.evolve(owners_git(repository, environ).place(argv, {}), cwd=repository)
    finished = await run_unattended(command, _SECONDS)
    found = re.search(r"(?m)^hostname (\S+)", finished.text)
    return found[1] if found else host


async def _ssh_of_git(repository: Path, environ: Environ) -> str:
    """Return the shell command by which git reaches a server, chosen in git's own order."""
    return (
        environ.get("GIT_SSH_COMMAND")
        or await setting(repository, environ, "core.sshCommand")
        or shlex.quote(environ.get("GIT_SSH") or "ssh")
    )
