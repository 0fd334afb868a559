"""The stream that carries one of a browser's requests to a preview.

    hub to node:  PreviewOrder
    node to hub:  PreviewAnswer
    both:         the bytes of one connection to the app, if its status is `running`

The order names no port, so a stream reaches no other than the preview's own. When either end has
no more to send, the connection is over.
"""

import contextlib
import functools
from typing import Protocol, runtime_checkable

import trio

from shadowclone_hub.link.messages import receive_message, send_message
from shadowclone_hub.link.streams import MESSAGE_BYTES, Purpose, StreamHandler
from shadowclone_hub.model.node import Machine
from shadowclone_hub.model.previews import PreviewAnswer, PreviewOrder


@runtime_checkable
class Previewer(Protocol):
    """A machine that runs previews."""

    async def reach_preview(
        self, order: PreviewOrder
    ) -> tuple[PreviewAnswer, trio.SocketStream | None]:
        """Return how a preview stands, with a new connection to its app if that is `running`."""

    async def end_previews(self, reason: str) -> None:
        """End every preview on this machine."""


def preview_handlers(machine: Machine) -> dict[str, StreamHandler]:
    """Make the handler by which the hub reaches the previews of `machine`."""
    if not isinstance(machine, Previewer):
        return {}
    return {Purpose.PREVIEW: functools.partial(_serve, machine)}


async def end_previews(machine: Machine, reason: str) -> None:
    """End the previews of `machine`, if it is one that has any."""
    if isinstance(machine, Previewer):
        await machine.end_previews(reason)


async def _serve(machine: Previewer, stream: trio.abc.Stream) -> None:
    order = await receive_message(stream, PreviewOrder)
    answer, app = await machine.reach_preview(order)
    if app is None:
        await send_message(stream, answer)
        return
    with app.socket:
        await send_message(stream, answer)
        await _carry(stream, app)


async def _carry(hub: trio.abc.Stream, app: trio.SocketStream) -> None:
    """Copy bytes both ways, until either end has no more. HTTP itself shows a cut answer."""

    async def copy(source: trio.abc.Stream, sink: trio.abc.Stream) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            while data := await source.receive_some(MESSAGE_BYTES):
                # An app may answer and hang up before it has read all. That answer still counts.
                with contextlib.suppress(trio.BrokenResourceError):
                    await sink.send_all(data)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(copy, hub, app)
        nursery.start_soon(copy, app, hub)
