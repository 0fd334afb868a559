"""Runs a program that uses the owner's logins, while the owner is not there to answer it."""

import os

import trio

from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.tools.masking import Masker

_STDOUT_LENGTH, _STDERR_LENGTH = 1000, 2000


class Failed(Exception):
    """The program failed. The message is what it said, masked."""


class Overdue(Failed):
    """The program was ended for taking too long, so it may have done its work."""


async def run_unattended(command: Command, seconds: float, stdin: bytes = b"") -> str:
    """What the program wrote to stdout."""
    try:
        with trio.fail_after(seconds):
            finished = await run(command, stdin=stdin)
    except trio.TooSlowError:
        raise Overdue(f"{command.argv[0]} did not finish in {seconds:g} s") from None
    except OSError as error:
        raise Failed(f"{error.filename}: {error.strerror}") from None
    output = finished.stdout.decode(errors="replace").strip()
    if finished.status != 0:
        mask = Masker(os.environ)
        said = f"{mask(output)[-_STDOUT_LENGTH:]}\n{mask(finished.stderr)[:_STDERR_LENGTH]}"
        raise Failed(said.strip() or f"exit status {finished.status}")
    return output
