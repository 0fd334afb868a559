"""Runs the system's own programs, any of which a machine may lack."""

import os

from shadowclone_hub.base.programs import Command, Finished, run

_SECONDS = 30
_NOT_FOUND = 127  # as a shell says


async def ask_system(*argv: str) -> Finished:
    """Run a program and return how it ended. One that is missing ends with status 127."""
    try:
        return await run(Command(argv, os.environ), seconds=_SECONDS)
    except OSError as error:
        return Finished(_NOT_FOUND, b"", f"{argv[0]}: {error.strerror}")
