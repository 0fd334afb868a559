"""What starts a clone, publishes one or makes one go on, without the owner.

A new trigger is a class with the two methods of `Trigger`, and a line in `LocalNode.triggers`.
"""

from typing import Protocol

from shadowclone_hub.node.upkeep import logged


class Trigger(Protocol):
    def watched(self) -> list[str]:
        """Return the clones or schedules for which something may be due. It only reads records."""

    async def act(self, id: str) -> None:
        """Take the step that is due for one of them, if any is. The owner may have been first."""


async def fire(trigger: Trigger) -> None:
    """Give each watched clone its step. One clone's failure does not hold up the others."""
    for id in trigger.watched():
        with logged(f"{type(trigger).__name__} failed for {id}"):
            await trigger.act(id)
