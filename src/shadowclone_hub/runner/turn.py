"""One turn of one agent, whatever its protocol: what it is told, and what its events mean."""

import math
from collections.abc import Callable, Iterable
from enum import Enum, auto

import attrs
import trio

from shadowclone_hub.agents import driver as events
from shadowclone_hub.agents.driver import AgentMessage, Ended, Event, Outcome, failed
from shadowclone_hub.agents.kind import Launch
from shadowclone_hub.agents.messages import events_of_broken, parse_message
from shadowclone_hub.base.programs import Child, started
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.recap import recap_of
from shadowclone_hub.clones.records import GO_ON, Delivery
from shadowclone_hub.model.results import Quota, Step
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner import reach
from shadowclone_hub.runner.agent_pipes import AgentPipes
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.launch_request import message_of
from shadowclone_hub.runner.questions import Questions
from shadowclone_hub.sandbox import Sandbox

OPENING_SECONDS = 120
_OUTPUT_LENGTH = 4000
_MOST_TODOS = 100
# For whoever won the race for a refresh token to save the new login.
_RENEWAL_SECONDS = 5


class _Stage(Enum):
    OPENING = auto()  # the agent has not been given its first message
    AT_WORK = auto()
    RETRYING = auto()  # its model's API has failed, and it has said nothing since
    OVER = auto()  # it has exited, or is being told to


@attrs.define
class Turn:
    """One launch of an agent. Its driver knows the protocol, and this acts on its events."""

    journal: Journal
    launch: Launch
    command_sandbox: Sandbox
    questions: Questions
    changed_files: str | None = None  # for a recap
    on_heard: Callable[[], None] = lambda: None  # the agent is logged in and at work
    plan: str | None = attrs.field(default=None, init=False)  # one that the agent proposed
    last_said: str | None = attrs.field(default=None, init=False)
    _pipes: AgentPipes = attrs.field(factory=AgentPipes, init=False)
    _ended: Ended | None = attrs.field(default=None, init=False)
    _stirred: trio.Event = attrs.field(factory=trio.Event, init=False)
    _later: list[tuple[float, events.Later]] = attrs.field(factory=list, init=False)
    _stage: _Stage = attrs.field(default=_Stage.OPENING, init=False)
    _quota: Quota | None = attrs.field(default=None, init=False)
    _unconfirmed: set[str] = attrs.field(factory=set, init=False)
    _last_words: str = attrs.field(default="", init=False)
    _reach: reach.ModelReach | None = attrs.field(default=None, init=False)
    _silent_by: float = attrs.field(default=math.inf, init=False)

    async def run(self) -> Ended:
        """Run the agent until its turn ends. A cancel interrupts it, and lets it leave."""
        self.questions.begin_turn()
        if reach.whole_agent_is_sandboxed(self.journal.clone):
            self._reach = reach.ModelReach(self.journal.clone, self.command_sandbox)
        ended = await self._run_agent()
        if await self._met_a_renewal(ended):
            return Ended(Outcome.RESTART, "The agent's login was renewed during its turn.")
        if not self._reach or ended.outcome not in (Outcome.FAILED, Outcome.PASSING_ERROR):
            return ended
        if self.questions.awaits_a_host:
            await self.questions.keep_for_next_launch()
            return Ended(Outcome.RESTART, "The agent had given up waiting for a host.")
        return self._reach.explained(ended)

    async def _met_a_renewal(self, ended: Ended) -> bool:
        """Say whether the turn may have failed for an old login, which has since been renewed."""
        is_renewed = self.launch.login_is_renewed
        if is_renewed is None or not (ended.lacks_login or ended.outcome == Outcome.PASSING_ERROR):
            return False
        with trio.move_on_after(_RENEWAL_SECONDS if ended.lacks_login else 0):
            while not is_renewed():
                await trio.sleep(0.1)
        return is_renewed()

    async def _run_agent(self) -> Ended:
        async with started(self.launch.command) as child, trio.open_nursery() as nursery:
            nursery.start_soon(self._attend, child)
            nursery.start_soon(self._listen_for_owner)
            try:
                self._take(self.launch.driver.open())
                await self._converse()
            finally:
                outcome = self._ended
                self._stage = _Stage.OVER
                if outcome is None:
                    self._take(self.launch.driver.interrupt())
                self._pipes.close()
                nursery.cancel_scope.cancel()
        words = one_line(self.journal.clean(self._last_words)[-400:], 400) or "no message"
        return outcome or Ended(Outcome.FAILED, f"The agent exited in its turn ({words}).")

    @property
    def _is_over(self) -> bool:
        return self._stage == _Stage.OVER

    async def _converse(self) -> None:
        """Pass on the owner's answers and messages as they come, until the turn ends."""
        driver = self.launch.driver
        opens_by = trio.current_time() + OPENING_SECONDS
        while not self._is_over and not (self._ended and self._ended.outcome != Outcome.DONE):
            self._stirred = trio.Event()
            self._take_due()
            self._take(await self.questions.look_up_hosts(driver))
            self._take(self.questions.replies(driver, self.command_sandbox))
            if driver.listening and not self._ended:
                self._hand_over()
            is_opening = self._stage == _Stage.OPENING
            if is_opening and trio.current_time() >= opens_by:
                self._ended = failed(f"it was not ready within {OPENING_SECONDS} s")
            self._watch_silence()
            if self._ended:
                return
            deadline = opens_by if is_opening else self._silent_by
            with trio.move_on_at(min([deadline, *(at for at, _ in self._later)])):
                await self._stirred.wait()

    def _is_cut_off(self) -> bool:
        if self._ended or self._stage == _Stage.OPENING or self.questions.awaits_a_host:
            return False
        return self._reach is not None and self._reach.is_cut_off

    def _watch_silence(self) -> None:
        if not self._is_cut_off():
            self._silent_by = math.inf
        elif self._silent_by == math.inf:
            self._silent_by = trio.current_time() + reach.SILENT_SECONDS
        elif trio.current_time() >= self._silent_by:
            self._end_as_cut_off()

    def _end_as_cut_off(self) -> None:
        assert self._reach
        self._ended = self._reach.failure()
        self._reach = None
        self._take(self.launch.driver.interrupt())

    async def _listen_for_owner(self) -> None:
        with self.journal.store.notifier(self.journal.id).listening() as listener:
            while True:
                self._stirred.set()
                await listener.wait()

    def _take_due(self) -> None:
        now = trio.current_time()
        waiting = self._later
        self._later = [(at, later) for at, later in waiting if at > now]
        for at, later in waiting:
            if at <= now:
                self._take(later.then())

    def _hand_over(self) -> None:
        """Give the agent the messages that wait for it."""
        journal = self.journal
        is_first = self._stage == _Stage.OPENING
        if not journal.store.messages(journal.id, Delivery.PENDING):
            if not is_first:
                return
            # All that it was given has arrived, but the turn that it began was cut short.
            journal.store.tell_agent(journal.id, GO_ON)
        messages = [message_of(journal, each) for each in journal.store.hand_over(journal.id)]
        if not messages:
            if is_first and journal.clone.request.pending_settings:
                self._ended = Ended(Outcome.RESTART, "A `send` changed its settings as it started.")
            return
        for message in messages:
            journal.note("to agent", message.text)
        if is_first:
            messages[0] = self._with_recap(messages[0])
            self._stage = _Stage.AT_WORK
        if self._reach:
            self._reach.since = trio.current_time()
        self._unconfirmed |= {message.id for message in messages}
        self._take(self.launch.driver.tell(messages))

    def _with_recap(self, message: AgentMessage) -> AgentMessage:
        clone = self.journal.clone
        if not clone.conversation.recap_due:
            return message
        recap = recap_of(self.journal.context, clone, self.changed_files)
        opening = f"Work was done in this folder, in a conversation that you lack.\n\n{recap}"
        return attrs.evolve(message, text=f"{opening}\n\nNow:\n{message.text}")

    async def _attend(self, child: Child) -> None:
        db = self.journal.store.db
        await self._pipes.attend(child, db, on_line=self._read_line, on_error=self._note_error)
        self._stage = _Stage.OVER
        self._stirred.set()

    def _read_line(self, line: bytes) -> None:
        try:
            received = list(self.launch.driver.receive(parse_message(line)))
        except (events.UnreadableMessage, RecursionError):  # too deeply nested to be shown
            self._note_error(line)
            received = events_of_broken(line, self.launch.driver)
        self._take(received)

    def _note_error(self, block: bytes) -> None:
        if text := block.decode(errors="replace").strip():
            self._last_words = text
            self.journal.note("stderr", text, _OUTPUT_LENGTH)

    def _take(self, received: Iterable[Event]) -> None:
        for event in received:
            self._act_on(event)
            if not isinstance(event, events.Emit):
                self._stirred.set()

    def _act_on(self, event: Event) -> None:
        journal = self.journal
        driver = self.launch.driver
        match event:
            case events.Emit(message):
                self._emit(message)
            case events.Opened():
                self._opened(event)
            case events.Heard(message_id):
                self._heard(message_id)
            case events.Later(seconds):
                self._later.append((trio.current_time() + seconds, event))
            case events.Said(text):
                self._said(text)
            case events.Did(text):
                journal.doing("tool", text)
            case events.Saw(text):
                journal.note("output", text, _OUTPUT_LENGTH)
            case events.Retrying(cause):
                self._retrying(cause)
            case events.Dropped(text):
                journal.warn(Warn.DROPPED, text)
            case events.Used(usage, running_total):
                journal.spend(usage, running_total=running_total)
            case events.QuotaSeen(used_percent, resets_at):
                self._quota_seen(Quota(journal.clone.agent.name, used_percent, resets_at))
            case events.Progressed(todos):
                journal.show_progress(
                    Step(journal.clean(todo.text, 200), todo.done) for todo in todos[:_MOST_TODOS]
                )
            case events.Planned(text):
                self.plan = text
            case events.Asked() | events.Requested() | events.Withdrawn() if self._is_over:
                pass  # an interrupted agent takes back its questions, which parking has to keep
            case events.Asked():
                self._take(self.questions.ask(event, driver))
            case events.Requested():
                self._take(self.questions.request(event, driver))
            case events.Withdrawn(key):
                self.questions.withdraw(key)
            case Ended(Outcome.DONE) if self._unconfirmed:
                pass  # a message came as the turn ended, and begins another
            case Ended() if self._ended is None or self._ended.outcome == Outcome.DONE:
                self._ended = event

    def _emit(self, message: events.Json) -> None:
        try:
            self._pipes.send(message)
        except trio.WouldBlock:
            self._ended = failed("it keeps asking, and does not read the answers")
            self._stirred.set()

    def _opened(self, opened: events.Opened) -> None:
        """Store its conversation's id. Messages that it has not confirmed are given again."""
        journal = self.journal
        store = journal.store
        before = journal.clone.conversation
        has_history = bool(before.inherited or store.messages(journal.id, Delivery.DELIVERED))
        lacks_history = opened.fresh and has_history
        if lacks_history and before.session:
            lost = "Its conversation was lost, so the agent went on from a recap."
            journal.warn(Warn.RECAP, lost)
        with journal.editing() as clone:
            clone.conversation.session = opened.conversation
            clone.conversation.recap_due |= lacks_history
            for message in store.messages(journal.id, Delivery.HANDED):
                store.set_delivery(message.id, Delivery.PENDING)
        journal.show_activity("Thinking")

    def _heard(self, message_id: str) -> None:
        with self.journal.editing() as clone:
            clone.conversation.recap_due = False
            self.journal.store.set_delivery(message_id, Delivery.DELIVERED)
        if message_id in self._unconfirmed:
            self._reach = None  # its model has answered
            self._unconfirmed.remove(message_id)
            self.on_heard()

    def _said(self, text: str) -> None:
        self.last_said = text
        self.journal.note("agent", text)
        self.journal.report(text)
        if self._stage == _Stage.RETRYING:
            self._stage = _Stage.AT_WORK
            self.journal.show_activity("Thinking")

    def _retrying(self, cause: str) -> None:
        if self._stage == _Stage.AT_WORK:
            self._stage = _Stage.RETRYING
        self.journal.doing("node", f"The model's API failed, and the agent is retrying: {cause}")
        if self._reach and self._is_cut_off() and self._reach.lacks():
            self._end_as_cut_off()

    def _quota_seen(self, quota: Quota) -> None:
        if quota != self._quota:
            self.journal.store.note_quota(quota)
            self._quota = quota
