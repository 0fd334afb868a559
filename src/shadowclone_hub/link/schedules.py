"""What a node's schedules need to know of its link."""

from typing import Protocol, runtime_checkable

from shadowclone_hub.model.node import Machine


@runtime_checkable
class HasSchedules(Protocol):
    """A machine that fires schedules."""

    def note_dial(self, *, is_locked: bool) -> None:
        """Hear whether the last dial met a locked hub, which cannot give its orders yet."""


def note_dial(machine: Machine, *, is_locked: bool) -> None:
    """Tell `machine` how a dial went, if it is one that has schedules."""
    if isinstance(machine, HasSchedules):
        machine.note_dial(is_locked=is_locked)
