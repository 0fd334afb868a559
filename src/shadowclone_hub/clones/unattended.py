"""Runs a program with the owner's logins, while the owner is not there to answer it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import trio

from shadowclone_hub.tools.masking import Masker

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "SSH_ASKPASS_REQUIRE": "never",
    "LANGUAGE": "en",  # its errors are matched
}
# These would send git to another repository, or make gh's output unfit to parse or to show.
_DROPPED = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GH_FORCE_TTY"}
_DROPPED |= {"CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"}
_COMPLAINT_LENGTH = 1500


class Failed(Exception):
    """The program failed. The message is the end of what it said, masked."""


class Overdue(Failed):
    """The program was ended for taking too long, so it may have done its work."""


async def run_unattended(
    command: Sequence[str], folder: Path, seconds: float, stdin: bytes = b""
) -> str:
    """What the program wrote to stdout."""
    kept = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    # Files, since a shared ssh connection would hold a pipe open long after git has ended.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            with trio.fail_after(seconds):
                await trio.run_process(
                    command,
                    cwd=folder,
                    env=kept | _NO_PROMPTS,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,  # no terminal to ask at
                    deliver_cancel=_end_group,
                )
        except trio.TooSlowError:
            raise Overdue(f"{command[0]} did not finish in {seconds:g} s") from None
        except OSError as error:
            raise Failed(f"{error.filename}: {error.strerror}") from None
        except subprocess.CalledProcessError as error:
            said = Masker(os.environ)(f"{_text(stdout)}\n{_text(stderr)}").strip()
            raise Failed(said[-_COMPLAINT_LENGTH:] or f"exit status {error.returncode}") from None
        return _text(stdout)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace").strip()


async def _end_group(process: trio.Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
