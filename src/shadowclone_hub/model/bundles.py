"""How a clone's work and conversation travel to another node, for a `start` with `from`.

They travel as one file, the bundle. A ticket names one transfer, and the hub gives it for a
`start` that it accepted. Values that come from another machine check their own limits.
"""

import io
import re
from collections.abc import AsyncIterator
from typing import Protocol, runtime_checkable

import attrs
from attrs.validators import deep_iterable, ge, le, matches_re, max_len, optional

from shadowclone_hub.model.calls import Start
from shadowclone_hub.model.results import Written

MOST_BUNDLE_BYTES = 200 * 1024 * 1024
MOST_HAVES = 200
# The tickets that one node can tell the hub of. Any more wait for their turn.
MOST_AWAITED = 1000

is_token = matches_re(re.compile(r"[\w:-]{1,128}", re.ASCII))
_is_commit = matches_re(r"[0-9a-f]{40}|[0-9a-f]{64}")


@attrs.frozen(kw_only=True)
class Origin:
    """What the hub tells the target about a source on another node."""

    ticket: str
    node: str
    id: str  # a clone's, or a local session's
    unfinished: bool  # so the bundle is made only once the source is `done`
    for_review: bool = False  # so the bundle is made at once, and has no conversation
    repository: str | None = None
    agent: str | None = None

    def fill(self, call: Start) -> Start:
        """Give a call the source's defaults. They can change, so a repeat is told without them."""
        agent = call.agent if call.agents or self.for_review else call.agent or self.agent
        return attrs.evolve(call, repository=call.repository or self.repository, agent=agent)


@attrs.frozen(kw_only=True)
class Wanted:
    """What the target has already: `offset` bytes of the bundle with `digest`, and some commits."""

    offset: int = attrs.field(default=0, validator=[ge(0), le(MOST_BUNDLE_BYTES)])
    digest: str | None = attrs.field(default=None, validator=optional(is_token))
    haves: tuple[str, ...] = attrs.field(
        default=(), validator=deep_iterable(_is_commit, max_len(MOST_HAVES))
    )


@attrs.frozen(kw_only=True)
class Offer:
    """What the source is about to send: a bundle of `size` bytes, from `offset` to its end."""

    offset: int
    size: int
    digest: str = attrs.field(validator=is_token)

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.offset <= self.size <= MOST_BUNDLE_BYTES:
            raise ValueError("no part of a bundle")


@attrs.frozen
class PackedBundle:
    """A bundle that is ready to be sent. Whoever gets it closes `file`."""

    file: io.BufferedIOBase
    size: int
    digest: str


@runtime_checkable
class Carrier(Protocol):
    """A machine that can be either end of a transfer."""

    async def start_from(self, call: Start, by: str, origin: Origin) -> Written:
        """As the target: queue a clone that waits for its bundle. Repeats count as for `call`."""

    def awaited(self) -> list[str]:
        """As the target: list the tickets of the clones that wait. It is cheap."""

    async def wanted(self, ticket: str) -> Wanted | None:
        """As the target: say what is here already, or None if that ticket is no longer awaited."""

    async def take(self, ticket: str, offer: Offer, content: AsyncIterator[bytes]) -> bool:
        """As the target: store what comes, and unpack the bundle if that makes it whole.

        Returns whether it was unpacked. What was stored is kept, whatever `content` raises.
        """

    async def give_up(self, ticket: str, cause: str) -> None:
        """As the target: fail the clones that wait, since the transfer can never work."""

    async def give(self, origin: Origin, wanted: Wanted) -> PackedBundle | None:
        """As the source: pack the bundle, once. None means "not yet", and a `Refusal` "never"."""
