"""Runs a program that uses the owner's logins, while the owner is not there to answer it."""

from collections.abc import Mapping
from pathlib import Path

from shadowclone_hub.base.programs import Command, Finished, ProgramFailed, run
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.masking import Masker

Environ = Mapping[str, str]

MOST_BYTES = 32 * 1024 * 1024
_STDOUT_LENGTH, _STDERR_LENGTH = 1000, 2000
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}


async def run_unattended(command: Command, seconds: float, stdin: bytes = b"") -> Finished:
    try:
        return await run(command, stdin=stdin, seconds=seconds, most_bytes=MOST_BYTES)
    except OSError as error:
        raise ProgramFailed(f"{error.filename}: {error.strerror}") from None


def failure_of(finished: Finished, environ: Environ) -> ProgramFailed:
    """With all that it said, masked: a hook may explain itself at length, on either stream."""
    mask = Masker(environ)
    output = mask(finished.text[-100 * _STDOUT_LENGTH :].strip())[-_STDOUT_LENGTH:]
    said = f"{output}\n{mask(finished.stderr)[:_STDERR_LENGTH]}".strip()
    return ProgramFailed(said or finished.complaint)


async def git(
    repository: Path, environ: Environ, *arguments: str, seconds: float = 10, no: int | None = None
) -> str:
    """Its output, which is empty if it exits with the status `no`.

    Unlike our other git commands, it has the owner's hooks: pre-push uploads LFS content, and may
    be what keeps a secret from leaving.
    """
    argv = ["git", "-C", str(repository), *arguments]
    # If the folder is no longer a repository, one above it must not be pushed from.
    variables = {**_NO_PROMPTS, "GIT_CEILING_DIRECTORIES": str(repository.parent)}
    finished = await run_unattended(owners_git(repository, environ).place(argv, variables), seconds)
    if not finished.ok and (no is None or finished.status != no):
        raise failure_of(finished, environ)
    return finished.text.strip()
