"""Lets a task that runs for ever sleep until there is work."""

import trio


class Nudge:
    """Wakes one task. Any number of nudges since its last wait count as one."""

    def __init__(self) -> None:
        self._given = trio.Event()

    def give(self) -> None:
        """Wake the task, or make its next wait return at once."""
        self._given.set()

    async def wait(self) -> None:
        """Wait until there has been a nudge since the last wait."""
        await self._given.wait()
        self._given = trio.Event()
