"""Small typed messages on a byte stream: four bytes of length, then that much JSON."""

import json
from typing import TypeVar

import trio

from shadowclone_hub.base.data import Malformed, converter, parse_json, structure

T = TypeVar("T")

MOST_MESSAGE_BYTES = 64 * 1024
_LENGTH_BYTES = 4


async def send_message(stream: trio.abc.SendStream, message: object) -> None:
    """Send an attrs value as one message."""
    body = json.dumps(converter.unstructure(message)).encode()
    await stream.send_all(len(body).to_bytes(_LENGTH_BYTES) + body)


async def receive_message(stream: trio.abc.ReceiveStream, kind: type[T]) -> T:
    """Read one message of this kind, and no byte past it.

    Raises `Malformed`, or `trio.BrokenResourceError` if the stream ends first.
    """
    length = int.from_bytes(await _receive_exactly(stream, _LENGTH_BYTES))
    if length > MOST_MESSAGE_BYTES:
        raise Malformed(f"a message was over {MOST_MESSAGE_BYTES} bytes")
    body = await _receive_exactly(stream, length)
    fields = parse_json(body)
    if not isinstance(fields, dict):
        raise Malformed("a message was no JSON object")
    return structure(fields, kind)


async def _receive_exactly(stream: trio.abc.ReceiveStream, count: int) -> bytes:
    received = bytearray()
    while len(received) < count:
        data = await stream.receive_some(count - len(received))
        if not data:
            raise trio.BrokenResourceError("the stream ended before its message")
        received += data
    return bytes(received)
