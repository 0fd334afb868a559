"""Runs a command in the test's own process, which spares the start of a Python."""

import contextlib
import io
import os
import subprocess
import sys
from unittest import mock

import pytest

from shadowclone_hub.cli.main import PROGRAM, main


def run_here(owner, *arguments, exits=0):
    """Like `owner.run`, in the owner's environment."""
    argv = [PROGRAM, *map(str, arguments)]
    stdout = io.StringIO()
    stderr = io.StringIO()
    with (
        mock.patch.dict(os.environ, owner.env, clear=True),
        mock.patch.object(sys, "argv", argv),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    done = subprocess.CompletedProcess(argv, ended.value.code, stdout.getvalue(), stderr.getvalue())
    assert exits in (None, done.returncode), f"{done.returncode}: {done.stdout}{done.stderr}"
    return done


def write_program(owner, name, script):
    """Put a shell script on the owner's PATH, in front of any real program of that name."""
    path = owner.bin / name
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
