"""Handing open sockets and files to another process, over a Unix socket."""

import array
import socket
from collections.abc import Sequence

import trio


async def send_descriptors(
    connection: trio.socket.SocketType, data: bytes, descriptors: Sequence[int]
) -> None:
    """Send a few bytes, with copies of these descriptors."""
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
    await connection.sendmsg([data], [rights])


async def receive_sockets(
    connection: trio.socket.SocketType, most_bytes: int = 16
) -> tuple[bytes, list[trio.socket.SocketType]]:
    """Wait for one word, and return it with the one or two sockets that may come along."""
    descriptors = array.array("i")
    room = socket.CMSG_SPACE(2 * descriptors.itemsize)
    word, rights, _, _ = await connection.recvmsg(most_bytes, room)
    for _, _, data in rights:
        descriptors.frombytes(data)
    return word, [trio.socket.socket(fileno=descriptor) for descriptor in descriptors]
