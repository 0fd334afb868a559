"""Reads each request's body with a cap and a deadline, before any framework sees it."""

import trio

from shadowclone_hub.web.asgi import Receive, Reply, Scope, header

MCP_BODY_BYTES = 256 * 1024
OTHER_BODY_BYTES = 16 * 1024
BODY_SECONDS = 10

_CLOSE = {"Connection": "close"}


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes | Reply:
    """Read a request's body, or return the error if it is over `limit` bytes or too slow."""
    if int(header(scope, b"content-length") or 0) > limit:
        return _too_large(limit)
    body = bytearray()
    with trio.move_on_after(BODY_SECONDS):
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > limit:
                return _too_large(limit)
            if not message.get("more_body"):
                return bytes(body)
    return Reply.error(408, "timeout", f"A body has {BODY_SECONDS} s to arrive.", _CLOSE)


def _too_large(limit: int) -> Reply:
    return Reply.error(413, "too_large", f"The limit for a body is {limit // 1024} KiB.", _CLOSE)
