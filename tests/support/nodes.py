"""The far end of a link, for tests of the near end."""

import contextlib
import functools
import json

import trio
import trio_websocket

from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.dialler import keep_linked
from shadowclone_hub.link.frames import Closing
from shadowclone_hub.link.link_file import Membership
from shadowclone_hub.link.websocket import dial_hub
from tests.support.waiting import PATIENCE

STATUS = {"version": "9.9", "repositories": ["project"], "agents": ["claude"], "free_slots": 2}


def summary(id, **fields):
    """A clone as it stands in a frame."""
    return {
        "id": id,
        "node": "laptop",
        "repository": "project",
        "title": "A task",
        "agent": "claude",
        "mode": "ask",
        "state": "working",
        "reason": None,
        "branch": None,
        "pull_request": None,
        "updated_at": "2030-01-01T00:00:00Z",
        "stale": False,
        "questions": [],
        **fields,
    }


def question(id, text="May I?"):
    return {"id": id, "kind": "permission", "text": text, "options": ["allow", "deny"]}


def state(*clones, snapshot=None, **fields):
    usual = {"type": "state", "protocol": 2, "node": STATUS, "removed": []}
    return {**usual, "snapshot": snapshot, "clones": list(clones), **fields}


class ScriptedEnd:
    """Speaks frames as the test dictates, over any `Socket`."""

    def __init__(self, send, receive):
        self._send = send
        self._receive = receive

    async def send(self, frame):
        await self._send(frame if isinstance(frame, str | bytes) else json.dumps(frame))

    async def receive(self):
        return json.loads(await self._receive())

    async def next_call(self):
        """The next frame that is not a ping. Pings are answered."""
        while (frame := await self.receive())["type"] == "ping":
            await self.send({"type": "result", "id": frame["id"], "result": True})
        return frame

    async def reply(self, call, **content):
        result = {"isError": "error" in content, "structuredContent": content}
        await self.send({"type": "result", "id": call["id"], "result": result})

    async def close_code(self):
        """Answer pings and nothing else, until the link ends."""
        try:
            while True:
                await self.next_call()
        except trio_websocket.ConnectionClosed as closed:
            return closed.reason.code
        except Closing as closing:
            return closing.code


@contextlib.asynccontextmanager
async def scripted_link(hub_url, token):
    """A real WebSocket to a hub."""
    bearer = [("Authorization", f"Bearer {token}")] if token else []
    async with trio_websocket.open_websocket_url(
        hub_url.replace("http", "ws") + "/nodes/link",
        extra_headers=bearer,
        message_queue_size=100,
    ) as connection:
        yield ScriptedEnd(connection.send_message, connection.get_message)


async def run_node(hub_url, token, machine):
    """The real link client, in front of any machine."""
    membership = Membership(hub_url, machine.report().name, Secret(token))
    await keep_linked(machine, functools.partial(dial_hub, membership))


async def eventually(condition):
    """Poll an async function, and return its first true value."""
    with trio.fail_after(PATIENCE):
        while not (value := await condition()):
            await trio.sleep(0.05)
    return value
