"""The one way to run a program: make a `Command`, and give it to `run` or `started`."""

from shadowclone_hub.base.programs.command import (
    Child,
    Command,
    Finished,
    Overdue,
    Piped,
    Process,
    ProgramFailed,
    Starter,
    Word,
)
from shadowclone_hub.base.programs.lines import LONGEST_LINE, Lines
from shadowclone_hub.base.programs.running import quick_output, run, run_at_terminal, started

__all__ = [
    "LONGEST_LINE",
    "Child",
    "Command",
    "Finished",
    "Lines",
    "Overdue",
    "Piped",
    "Process",
    "ProgramFailed",
    "Starter",
    "Word",
    "quick_output",
    "run",
    "run_at_terminal",
    "started",
]
