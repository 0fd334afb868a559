"""A node's end of streams: it dials a channel when the hub asks, and serves what comes on it."""

import contextlib
import logging
from collections.abc import Mapping

import attrs
import trio

from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.frames import Dial
from shadowclone_hub.link.streams import MOST_STREAMS, Channel, StreamHandler

log = logging.getLogger(__name__)

# More than the hub asks for, since a handler may still be at work after its channel has dropped.
MOST_CHANNELS = 2 * MOST_STREAMS


@attrs.frozen
class StreamServer:
    """Serves the hub's streams in `nursery`.

    That outlives any one link, so that a drop does not undo minutes of packing.
    """

    dial: Dial
    handlers: Mapping[str, StreamHandler]
    nursery: trio.Nursery

    def add_channel(self, ticket: Secret) -> None:
        """Dial the hub with `ticket` in the background, and serve streams until it hangs up."""
        if len(self.nursery.child_tasks) < MOST_CHANNELS:
            self.nursery.start_soon(self._run_channel, ticket)
        else:
            log.warning("the hub got no stream, since %d are open already", MOST_CHANNELS)

    async def _run_channel(self, ticket: Secret) -> None:
        try:
            async with self.dial(ticket) as socket, trio.open_nursery() as nursery:
                channel = Channel(socket)
                nursery.start_soon(channel.run)
                with contextlib.closing(channel), contextlib.suppress(trio.BrokenResourceError):
                    await self._serve(channel)
        except* Exception as errors:
            log.warning("a stream to the hub failed: %r", first_of(errors))

    async def _serve(self, channel: Channel) -> None:
        while True:
            purpose, stream = await channel.accept_stream()
            if purpose not in self.handlers:
                log.warning("the hub opened a stream for the unknown purpose %r", purpose[:100])
                return
            await self.handlers[purpose](stream)
            await stream.aclose()
            await stream.skip_to_end()
