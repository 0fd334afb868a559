"""One turn of one agent, whatever its protocol: the process, and what its events mean."""

import contextlib
import json
import math
from collections.abc import Awaitable, Callable, Iterable

import attrs
import trio

from shadowclone_hub.agents.driver import (
    Asked,
    Did,
    Emit,
    Event,
    Heard,
    Opened,
    Requested,
    Said,
    Saw,
    Used,
    Withdrawn,
)
from shadowclone_hub.agents.launch import Launch
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.base.programs import Child, read_lines, started
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.runner.journal import Journal
from shadowclone_hub.clones.runner.questions import Inquiries
from shadowclone_hub.clones.store.clones import POLL_SECONDS
from shadowclone_hub.clones.store.records import Delivery
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.tools.results import State

# For an agent to write its conversation down before it is killed.
_FAREWELL_SECONDS = 2
_OUTPUT_LENGTH = 4000


@attrs.define
class Turn:
    journal: Journal
    launch: Launch
    inquiries: Inquiries
    on_heard: Callable[[], None]  # the agent is logged in and at work
    on_idle: Callable[[], Awaitable[object]]  # it has ended its turn, but waits for an answer
    _outgoing: tuple[trio.MemorySendChannel[bytes], trio.MemoryReceiveChannel[bytes]] = attrs.field(
        # Bounded by the messages that a clone may have and the requests that its agent makes.
        factory=lambda: trio.open_memory_channel[bytes](math.inf),
        init=False,
    )
    _ending: Ending | None = attrs.field(default=None, init=False)
    _stirred: trio.Event = attrs.field(factory=trio.Event, init=False)
    _exited: bool = attrs.field(default=False, init=False)
    _unconfirmed: set[str] = attrs.field(factory=set, init=False)
    _recap: str = attrs.field(default="", init=False)
    _last_words: str = attrs.field(default="", init=False)

    async def run(self) -> Ending:
        """When cancelled, the agent is interrupted and given a moment to leave."""
        pipes = trio.CancelScope(shield=True)
        async with started(self.launch.command) as child, trio.open_nursery() as nursery:
            nursery.start_soon(self._attend, child, pipes)
            try:
                self._take(self.launch.driver.open())
                await self._converse()
            finally:
                if self._ending is None:
                    self._take(self.launch.driver.interrupt())
                self._outgoing[0].close()
                pipes.relative_deadline = _FAREWELL_SECONDS
                outcome = self._ending
        self.journal.store.close_questions(self.journal.id)
        words = one_line(self.journal.clean(self._last_words)[-400:], 400) or "no message"
        return outcome or Ending(State.FAILED, f"The agent exited in its turn ({words}).")

    async def _converse(self) -> None:
        idle = False
        while not self._exited:
            if self._ending and self._ending.state != State.DONE:
                return
            self._take(self.inquiries.replies(self.launch.driver))
            if self.launch.driver.listening:
                self._hand_over()
            if self._ending and self._unconfirmed:
                self._ending = None  # a message came as the turn ended, and begins another
            if self._ending and not self.inquiries.outlast_the_turn:
                return
            if self._ending and not idle:
                await self.on_idle()
            idle = self._ending is not None
            with trio.move_on_after(POLL_SECONDS):
                await self._stirred.wait()
            self._stirred = trio.Event()

    def _hand_over(self) -> None:
        store, id = self.journal.store, self.journal.id
        letters = store.letters(id, Delivery.PENDING) and store.hand_over(id)
        if not letters:
            return
        first, *rest = letters
        for letter in letters:
            self.journal.note("to agent", letter.text)
        first, self._recap = attrs.evolve(first, text=self._recap + first.text), ""
        self._unconfirmed |= {letter.id for letter in letters}
        self._ending = None
        self._take(self.launch.driver.tell([first, *rest]))

    async def _attend(self, child: Child, pipes: trio.CancelScope) -> None:
        with pipes:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write, child)
                async with trio.open_nursery() as readers:
                    readers.start_soon(read_lines, child.stdout, self._read)
                    readers.start_soon(read_lines, child.stderr, self._read_errors)
                    await child.wait()
                    # Something that it started may hold the pipes open.
                    readers.cancel_scope.relative_deadline = 0.3
                nursery.cancel_scope.cancel()
        self._exited = True
        self._stirred.set()

    async def _write(self, child: Child) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async with child.stdin:
                async for line in self._outgoing[1]:
                    await child.stdin.send_all(line)

    def _read(self, block: bytes) -> None:
        for line in block.split(b"\n"):
            try:
                message = json.loads(line.decode(errors="replace"))
                events = list(self.launch.driver.receive(message))
            except (*MALFORMED, RecursionError):
                self._read_errors(line)
            else:
                self._take(events)

    def _read_errors(self, block: bytes) -> None:
        if text := block.decode(errors="replace").strip():
            self._last_words = text
            self.journal.note("stderr", text, _OUTPUT_LENGTH)

    def _take(self, events: Iterable[Event]) -> None:
        for event in events:
            self._act_on(event)

    def _act_on(self, event: Event) -> None:
        journal = self.journal
        match event:
            case Emit(message):
                with contextlib.suppress(trio.ClosedResourceError):
                    self._outgoing[0].send_nowait(json.dumps(message).encode() + b"\n")
            case Opened():
                self._opened(event)
            case Heard(letter_id):
                journal.store.mark(letter_id, Delivery.DELIVERED)
                if letter_id in self._unconfirmed:
                    self._unconfirmed.remove(letter_id)
                    self.on_heard()
            case Said(text):
                journal.report(text)
            case Did(text):
                journal.doing("tool", text)
            case Saw(text):
                journal.note("output", text, _OUTPUT_LENGTH)
            case Used(usage, running_total):
                journal.spend(usage, running_total=running_total)
            case Asked():
                self.inquiries.ask(event)
            case Requested():
                self._take(self.inquiries.request(event, self.launch.driver))
            case Withdrawn(key):
                self.inquiries.withdraw(key)
            case Ending():
                self._ending = event
        if not isinstance(event, Emit):
            self._stirred.set()

    def _opened(self, opened: Opened) -> None:
        store, clone = self.journal.store, self.journal.store.clone(self.journal.id)
        with store.db.transaction():
            store.update(clone.id, conversation=opened.conversation, activity="Thinking")
            for letter in store.letters(clone.id, Delivery.HANDED):
                store.mark(letter.id, Delivery.PENDING)
        if opened.fresh and store.letters(clone.id, Delivery.DELIVERED):
            self._recap = (
                "You worked on a task in this folder, but that conversation is lost.\n\n"
                f"The task was:\n{clone.task}\n\nYour last report was:\n{clone.report}\n\nNow:\n"
            )
