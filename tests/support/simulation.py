"""A fleet without sockets, for trio's mock clock. All above the WebSocket is the real code."""

import contextlib
import functools
import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from unittest import mock

import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.pairing import CodeKind
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.outbox import Event, EventKind
from shadowclone_hub.fleet.contact import Peer
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.link.dialler import keep_linked
from shadowclone_hub.link.frames import CloseCode, Closing
from shadowclone_hub.model.arguments import OPERATIONS, parse_call
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.structured import to_structured
from tests.support.machine import FullMachine
from tests.support.nodes import ScriptedEnd, state


class Cable:
    """One connection. `hub_end` and `node_end` are its two `Socket`s."""

    def __init__(self, buffer=math.inf):
        """A sender waits while `buffer` messages are unread."""
        up, down = (trio.open_memory_channel(buffer) for _ in range(2))
        self.node_end = _End(up[0], down[1])
        self.hub_end = _End(down[0], up[1])
        self.closing = None  # the hub's reason for closing it

    def cut(self):
        self.node_end.close()
        self.hub_end.close()

    def silence(self):
        self.node_end.carry = self.hub_end.carry = lambda _: []


class _End:
    def __init__(self, outgoing, incoming):
        self._outgoing = outgoing
        self._incoming = incoming
        self.carry = lambda text: [text]  # what arrives for each frame that this end sends

    async def send(self, text):
        await trio.lowlevel.checkpoint()
        with _ending():
            for each in self.carry(text):
                try:
                    self._outgoing.send_nowait(each)
                except trio.WouldBlock:
                    await self._outgoing.send(each)

    async def receive(self):
        with _ending():
            return await self._incoming.receive()

    def close(self):
        self._outgoing.close()


@contextlib.contextmanager
def _ending():
    try:
        yield
    except (trio.EndOfChannel, trio.ClosedResourceError):
        raise Closing(CloseCode.GOING_AWAY, "the connection ended") from None


class Simulation:
    """The hub is "desk". Its database is a real file, which outlasts `restart_hub`."""

    def __init__(self, db, nursery):
        self._nursery = nursery
        self._began = trio.current_time()
        self.db = db
        self.clock_error = timedelta()  # how far the wall clock has been stepped
        self.authority = Authority(self.db, self.clock)
        self.machines = {"desk": FullMachine(clock=self.clock)}
        self.cables = {}  # each node's latest
        self.channels = defaultdict(list)  # the cables that each node has dialled for streams
        self.fleet = None
        self._nodes = {}

    def clock(self):
        milliseconds = round((trio.current_time() - self._began) * 1000)
        elapsed = timedelta(milliseconds=milliseconds)
        return datetime(2030, 1, 1, tzinfo=UTC) + elapsed + self.clock_error

    async def start_hub(self):
        await self._nursery.start(self._run_hub)

    async def stop_hub(self, *, crash=False):
        """A crash loses what the roster had not saved."""
        fleet = self.fleet
        self.fleet = None
        self._hub.cancel_scope.cancel()
        await self._hub_stopped.wait()
        if not crash:
            await fleet.save_roster()

    async def restart_hub(self, *, crash=False):
        await self.stop_hub(crash=crash)
        await self.start_hub()

    def join(self, name):
        if name not in self.authority.nodes.members():
            code = self.authority.pairing.issue(CodeKind.NODE).code
            self.authority.nodes.join(code, name, "desk", "127.0.0.1")

    async def add_node(self, name, **options):
        """Join a fake machine, and link it through the real client."""
        self.join(name)
        self.machines[name] = FullMachine(name, clock=self.clock, **options)
        self.start_node(name)
        await settle()
        return self.machines[name]

    def start_node(self, name):
        @contextlib.asynccontextmanager
        async def dial(ticket=None):
            cable = self.connect_channel(name, ticket) if ticket else self.connect(name)
            try:
                yield cable.node_end
            finally:
                if cable.node_end.carry("goodbye"):  # else the hub never hears of it
                    cable.cut()

        async def run(scope):
            with scope:
                await keep_linked(self.machines[name], dial, self.clock)

        self._nodes[name] = trio.CancelScope()
        self._nursery.start_soon(run, self._nodes[name])

    async def stop_node(self, name):
        self._nodes.pop(name).cancel()
        await settle()

    async def scripted_node(self, name, *clones):
        """Link a node whose frames the test writes, and send its snapshot."""
        self.join(name)
        end = self.connect(name).node_end
        node = ScriptedEnd(end.send, end.receive)
        await node.send(state(*clones, snapshot="end"))
        await settle()
        return node

    def peer(self, name):
        return Peer(name, self.authority.nodes.members()[name], lambda now: not now.locked)

    def connect(self, name):
        if self.fleet is None:
            raise ConnectionRefusedError
        cable = self.cables[name] = Cable()
        return self._serve(cable, functools.partial(self.fleet.links.serve, self.peer(name)))

    def connect_channel(self, name, ticket):
        """Dial a WebSocket for streams, as a node does when the hub has sent it `ticket`."""
        peer = self.peer(name)
        invitation = self.fleet and self.fleet.links.redeem(peer, ticket)
        if invitation is None:
            raise ConnectionRefusedError
        cable = Cable(buffer=2)
        self.channels[name].append(cable)
        serve = functools.partial(self.fleet.links.serve_streams, peer, invitation)
        return self._serve(cable, serve)

    def _serve(self, cable, serve):
        async def run():
            try:
                cable.closing = await serve(cable.hub_end)
            finally:
                if cable.hub_end.carry("goodbye"):
                    cable.cut()

        self._hub.start_soon(run)
        return cable

    async def call(self, operation, **arguments):
        """The structured result or error. None if the hub was down, or stopped during the call."""
        call = parse_call(OPERATIONS[operation].tool, {"operation": operation, **arguments})
        if self.fleet is None:
            return None
        answers, answer = trio.open_memory_channel(1)

        async def ask(fleet):
            with answers:
                try:
                    answers.send_nowait(to_structured(await fleet.call(call, "a test")))
                except Refusal as refusal:
                    answers.send_nowait(to_structured(refusal))

        self._hub.start_soon(ask, self.fleet)
        return await anext(answer, None)

    def begin(self, operation, **arguments):
        """Start a call. Returns an async function that waits for its result."""
        results, result = trio.open_memory_channel(1)

        async def run():
            results.send_nowait(await self.call(operation, **arguments))

        self._nursery.start_soon(run)
        return result.receive

    async def listed(self, **arguments):
        """Every clone of every page."""
        clones = []
        cursor = None
        while True:
            page = await self.call("list", cursor=cursor, **arguments)
            clones += page["clones"]
            if (cursor := page["cursor"]) is None:
                return clones

    async def is_online(self, name):
        return (await self.call("list", node=name))["nodes"][0]["online"]

    async def events(self, kind=EventKind.CLONE_CHANGED):
        await settle()
        await self.fleet.save_roster()
        query = "SELECT * FROM outbox WHERE kind = ? ORDER BY id"
        return [dict(event.facts) for event in self.db.all(Event, query, kind)]

    async def _run_hub(self, task_status):
        store = FleetStore(self.db, self.clock)
        members = self.authority.nodes.members
        settings = self.authority.settings
        fleet = Fleet(store, self.machines["desk"], members, settings)
        fleet.refresh()
        self._hub_stopped = trio.Event()
        async with trio.open_nursery() as self._hub:
            self._hub.start_soon(fleet.supervise_links)
            self._hub.start_soon(fleet.watch_own_clones)
            self._hub.start_soon(fleet.keep_roster_saved)
            self._hub.start_soon(fleet.deliver_own_bundles)
            self.fleet = fleet
            task_status.started()
        self._hub_stopped.set()


async def settle():
    """Long enough for a change on a node to reach the hub."""
    await trio.sleep(0.25)


@contextlib.asynccontextmanager
async def simulation(folder):
    no_threads = mock.patch.object(trio.to_thread, "run_sync", _without_thread)
    with no_threads, open_hub_database(Home(folder)) as db:
        db.run("PRAGMA synchronous = OFF")
        async with trio.open_nursery() as nursery:
            made = Simulation(db, nursery)
            await made.start_hub()
            yield made
            nursery.cancel_scope.cancel()


async def _without_thread(function, *arguments, **_):
    """The mock clock would race ahead while a thread works."""
    await trio.lowlevel.checkpoint_if_cancelled()
    result = function(*arguments)
    await trio.lowlevel.cancel_shielded_checkpoint()
    return result
