"""What the hub keeps of a node apart from any one connection: who it is, and its share of time."""

import contextlib
import math
from collections.abc import Callable, Iterator

import attrs
import trio

from shadowclone_hub.base.settings import HubSettings

# A call gives up on a node that sends nothing for this long. A live one answers pings meanwhile.
SILENT_SECONDS = 15
# One node may take this share of the hub's time, over this long.
_SHARE = 0.2
_SHARE_SECONDS = 10
# What the layers below spend on a message, which cannot be timed from here.
_SECONDS_PER_MESSAGE = 0.0002
_SECONDS_PER_CHARACTER = 2e-8
_SECONDS_PER_BYTE = 5e-9


@attrs.frozen
class Peer:
    """A node that has shown its token on one connection."""

    name: str
    membership: str
    is_admitted: Callable[[HubSettings], bool]


@attrs.define
class Contact:
    """A node's share of the hub's time, and the deadlines of the calls that wait for it.

    It outlasts the node's links, so a redial resets neither. Its streams spend the same share.
    """

    next_turn_at: float = -math.inf  # in the future while the node is over its share
    came_online: trio.Event = attrs.Factory(trio.Event)
    _deadlines: dict[trio.CancelScope, float] = attrs.Factory(dict)

    def spend(self, seconds: float) -> None:
        """Count time that the hub has spent on this node."""
        since = max(self.next_turn_at, trio.current_time() - _SHARE_SECONDS)
        self.next_turn_at = since + seconds / _SHARE

    def spend_on(self, message: str | bytes) -> None:
        """Count what it costs to carry one WebSocket message."""
        each = _SECONDS_PER_CHARACTER if isinstance(message, str) else _SECONDS_PER_BYTE
        self.spend(_SECONDS_PER_MESSAGE + len(message) * each)

    async def pay_for(self, message: str | bytes) -> None:
        """Count a stream's message, and wait while the node is over its share."""
        self.spend_on(message)
        if self.next_turn_at > trio.current_time():
            await trio.sleep_until(self.next_turn_at)

    @contextlib.contextmanager
    def patience(self, deadline: float) -> Iterator[None]:
        """Move on at `deadline`, or sooner if the node falls silent."""
        with trio.move_on_at(min(deadline, trio.current_time() + SILENT_SECONDS)) as scope:
            self._deadlines[scope] = deadline
            try:
                yield
            finally:
                del self._deadlines[scope]

    def heard(self) -> None:
        """Give the calls that wait for this node more time, since it is alive."""
        for scope, deadline in self._deadlines.items():
            scope.deadline = min(deadline, trio.current_time() + SILENT_SECONDS)

    def wake_callers(self) -> None:
        """Wake all that wait for this node to come online."""
        self.came_online.set()
        self.came_online = trio.Event()
