"""Runs a program that uses the owner's logins, while the owner is not there to answer it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from shadowclone_hub.base.programs import Command, Finished, ProgramFailed, run
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal

Environ = Mapping[str, str]
Mask = Callable[[str], str]  # hides the secrets in a text

MOST_BYTES = 32 * 1024 * 1024
NO_SUCH_SETTING = 1  # git's exit status
_STDOUT_LENGTH = 1000
_STDERR_LENGTH = 2000
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}


async def run_unattended(command: Command, seconds: float, stdin: bytes = b"") -> Finished:
    """Run a command with a bound on its output. Raises `ProgramFailed` if it cannot start."""
    try:
        return await run(command, stdin=stdin, seconds=seconds, most_bytes=MOST_BYTES)
    except OSError as error:
        raise ProgramFailed(f"{error.filename}: {error.strerror}") from None


def failure_of(finished: Finished, environ: Environ) -> ProgramFailed:
    """Make the error for a program that failed, with what it said, masked.

    A hook may explain itself at length, on either stream.
    """
    mask = Masker(environ)
    # Far more is masked than is kept, so that the cut leaves no half of a secret.
    tail = finished.text[-100 * _STDOUT_LENGTH :].strip()
    output = mask(tail)[-_STDOUT_LENGTH:]
    errors = mask(finished.stderr)[:_STDERR_LENGTH]
    said = f"{output}\n{errors}".strip()
    return ProgramFailed(said or finished.complaint)


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turn a `ProgramFailed` in the block into a `Refusal` that begins with `what`."""
    try:
        yield
    except ProgramFailed as failure:
        raise Refusal(Code.FAILED, f"{what}: {failure}") from None


async def git(
    repository: Path, environ: Environ, *arguments: str, seconds: float = 10, no: int | None = None
) -> str:
    """Run git in the owner's repository and return its output, which is empty at status `no`.

    Unlike our other git commands, it has the owner's hooks: pre-push uploads LFS content, and may
    be what keeps a secret from leaving.
    """
    argv = ["git", "-C", str(repository), *arguments]
    # If the folder is no longer a repository, one above it must not be pushed from.
    variables = {**_NO_PROMPTS, "GIT_CEILING_DIRECTORIES": str(repository.parent)}
    command = owners_git(repository, environ).place(argv, variables)
    finished = await run_unattended(command, seconds)
    if not finished.ok and (no is None or finished.status != no):
        raise failure_of(finished, environ)
    return finished.text.strip()


async def setting(repository: Path, environ: Environ, name: str) -> str:
    """Return one of the owner's git settings, which is empty if it is not set."""
    return await git(repository, environ, "config", "--get", name, no=NO_SUCH_SETTING)
