"""How a clone's work and conversation travel to another node, for a `start` with `from`.

The target pulls. A ticket names one transfer, and the hub gives it for a `start` that it accepted.
"""

from typing import Protocol, runtime_checkable

import attrs

from shadowclone_hub.model.calls import Start
from shadowclone_hub.model.results import Written

MOST_PARCEL_BYTES = 200 * 1024 * 1024
PART_BYTES = 256 * 1024
MOST_HAVES = 200


@attrs.frozen(kw_only=True)
class Origin:
    """What the hub tells the target about a source on another node."""

    ticket: str
    node: str
    id: str  # a clone's, or a desk session's
    unfinished: bool  # so the parcel is made only once the source is `done`
    repository: str | None = None
    agent: str | None = None

    def fill(self, call: Start) -> Start:
        """The call with the source's defaults. They can change, so a repeat is told by `call`."""
        agent = None if call.agents else call.agent or self.agent
        return attrs.evolve(call, repository=call.repository or self.repository, agent=agent)


@attrs.frozen(kw_only=True)
class Wanted:
    ticket: str
    offset: int
    haves: tuple[str, ...]  # commits of the target's, which need not travel


@attrs.frozen(kw_only=True)
class Part:
    offset: int
    data: bytes = attrs.field(repr=False)
    size: int  # of the whole
    digest: str  # of the whole. If it changes, the target starts again.


@runtime_checkable
class Carrier(Protocol):
    """A machine that can be either end of a transfer."""

    async def start_from(self, call: Start, by: str, origin: Origin) -> Written:
        """As the target: queue a clone that waits for its parcel. Repeats count as for `call`."""

    def awaited(self) -> list[str]:
        """As the target: the tickets of the clones that wait. Cheap."""

    async def wanted(self, ticket: str) -> Wanted | None:
        """As the target: what to ask for next, or None if that ticket is no longer awaited."""

    async def take(self, ticket: str, part: Part) -> None:
        """As the target: store a part, and unpack after the last one."""

    async def give_up(self, ticket: str, cause: str) -> None:
        """As the target: the transfer can never work, so the clone fails."""

    async def give(self, origin: Origin, wanted: Wanted) -> Part | None:
        """As the source. None means "not yet", and a `Refusal` means "never"."""
