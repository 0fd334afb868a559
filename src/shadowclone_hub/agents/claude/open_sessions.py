"""What the owner's open Claude Code sessions are doing. Each keeps a note under its process id."""

import contextlib
from pathlib import Path

import psutil

from shadowclone_hub.base.data import Malformed, parse_json
from shadowclone_hub.model.sessions import SessionState

_STATES = {"busy": SessionState.WORKING, "waiting": SessionState.WAITING}
# A process's start is worked out from the time of the boot, which moves when the clock is set.
_CLOCK_SLACK_SECONDS = 60


def open_sessions(config: Path) -> dict[str, SessionState]:
    """Return the state of each session that is open, by its id."""
    states = {}
    for file in config.glob("sessions/*.json"):
        with contextlib.suppress(OSError, Malformed, ValueError, OverflowError, psutil.Error):
            match parse_json(file.read_bytes()):
                case {"sessionId": str(id), "pid": int(pid), "startedAt": int(at)} as note:
                    if _still_runs(psutil.Process(pid), at / 1000):
                        states[id] = _STATES.get(str(note.get("status")), SessionState.IDLE)
    return states


def _still_runs(process: psutil.Process, started_at: float) -> bool:
    """A kill leaves the note behind, and a later process may get the same id."""
    is_the_same = process.create_time() <= started_at + _CLOCK_SLACK_SECONDS
    return is_the_same and process.status() != psutil.STATUS_ZOMBIE
