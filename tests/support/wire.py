"""A hub inside the test's own trio run, and bare sockets to it: for bytes that no HTTP client
would send, and for deadlines on trio's mock clock."""

import contextlib
import json
import re
import socket

import attrs
import trio
from trio.testing import MockClock, wait_all_tasks_blocked

from shadowclone_hub.auth.pairing import CodeKind
from shadowclone_hub.hub import create_hub
from shadowclone_hub.serve import serve_hub
from tests.support.clock import FakeClock
from tests.support.machine import FakeMachine
from tests.support.sign_in import local_token

# The first version of MCP without a handshake.
MODERN = "2026-07-28"
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def head(method, path, headers=None):
    lines = [f"{method} {path} HTTP/1.1", "Host: hub"]
    lines += [f"{name}: {value}" for name, value in (headers or {}).items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def tool_call(tool, arguments, version=None):
    """The headers and the body of a `tools/call`."""
    params = {"name": tool, "arguments": arguments}
    headers = {"Content-Type": "application/json"}
    if version:
        headers["MCP-Protocol-Version"] = version
    if version == MODERN:
        params["_meta"] = _ENVELOPE
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": tool}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return headers, json.dumps(message).encode()


@attrs.frozen
class Answer:
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Wire:
    def __init__(self, stream):
        self.stream = stream
        self._received = b""

    async def send(self, data):
        await self.stream.send_all(data)

    async def answer(self):
        while b"\r\n\r\n" not in self._received:
            await self._receive()
        top = (await self.take(self._received.index(b"\r\n\r\n") + 4)).decode("latin-1")
        headers = {name.lower(): value for name, value in re.findall(r"\n(.+?): (.*)\r", top)}
        body = await self.take(int(headers.get("content-length", 0)))
        return Answer(int(top.split()[1]), headers, body)

    async def take(self, count):
        while len(self._received) < count:
            await self._receive()
        taken = self._received[:count]
        self._received = self._received[count:]
        return taken

    async def rest(self):
        """All that comes until the hub hangs up."""
        with contextlib.suppress(trio.BrokenResourceError):
            async for data in self.stream:
                self._received += data
        return await self.take(len(self._received))

    def is_silent(self):
        """Whether the hub has neither said anything nor hung up."""
        return not self._received and not self.stream.socket.is_readable()

    async def _receive(self):
        data = await self.stream.receive_some()
        assert data, f"the hub hung up after {self._received!r}"
        self._received += data


class WiredHub:
    def __init__(self, folder, machine=None):
        self.machine = machine or FakeMachine()
        self.parts = create_hub(folder, machine=self.machine, clock=FakeClock())
        self.authority = self.parts.authority
        token = local_token(self.authority)
        self.bearer = {"Authorization": f"Bearer {token}"}
        self._streams = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def serving(self):
        async with self._streams, trio.open_nursery() as nursery:
            self.port = await nursery.start(serve_hub, self.parts, 0)
            self.stop = nursery.cancel_scope.cancel
            try:
                yield self
            finally:
                # Stopping takes a moment, which a frozen clock would never grant.
                if isinstance(clock := trio.lowlevel.current_clock(), MockClock):
                    clock.rate = 1
                self.stop()

    async def connect(self, data=b"", *, receive_buffer=None):
        raw = trio.socket.socket()
        if receive_buffer:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        await raw.connect(("127.0.0.1", self.port))
        wire = Wire(await self._streams.enter_async_context(trio.SocketStream(raw)))
        await wire.send(data)
        return wire

    def post(self, headers, body, path="/mcp"):
        """The bytes of a whole signed-in request."""
        return head("POST", path, {**self.bearer, "Content-Length": len(body), **headers}) + body

    async def ask(self, request):
        wire = await self.connect(request)
        async with wire.stream:
            return await wire.answer()

    async def answers_calls(self):
        answer = await self.ask(
            self.post(*tool_call("shadowclone_sessions", {"operation": "list"}))
        )
        return answer.status == 200 and not answer.json()["result"]["isError"]

    def node_bearer(self, name="laptop"):
        code = self.authority.pairing.issue(CodeKind.NODE).code
        token = self.authority.nodes.join(code, name, self.parts.fleet.own_name, "127.0.0.1")
        return {"Authorization": f"Bearer {token.reveal()}"}


async def settle():
    """Let the hub do all that it can do now."""
    await wait_all_tasks_blocked(0.02)


async def pass_time(seconds):
    """Move the test's `mock_clock`, with the hub at rest before and after."""
    await settle()
    trio.lowlevel.current_clock().jump(seconds)
    await settle()
