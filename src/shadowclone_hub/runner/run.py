"""One run, from `working` to an ended or parked clone: take turns, save, check."""

import contextlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import attrs
import psutil
import trio

from shadowclone_hub import sandbox, workspaces
from shadowclone_hub.agents.driver import Ended, Outcome
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.disk import (
    LOW_DISK,
    keep_reserve,
    release_reserve,
    release_reserve_if_full,
)
from shadowclone_hub.base.errors import DiskFull, OwnerError
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.programs import run_at_terminal
from shadowclone_hub.clones.answers import APPROVE
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.recap import changed_files
from shadowclone_hub.clones.records import Delivery, OpenQuestion, PendingSettings, StoredMessage
from shadowclone_hub.clones.standing import standing_of
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import QuestionKind, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.filling import Filling
from shadowclone_hub.runner.journal import Journal, explain
from shadowclone_hub.runner.preparation import catch_up, job_for, prepare
from shadowclone_hub.runner.questions import Questions, pass_on_parked_answers, put_to_owner
from shadowclone_hub.runner.self_test import require_self_test
from shadowclone_hub.runner.setup_and_check import run_check, take_checkpoint, undo_check
from shadowclone_hub.runner.turn import Turn
from shadowclone_hub.runner.watch import OrderWatch

CHECK_RETRIES = 2
# Launches in a row that got nowhere, of each kind. More would only spend quota.
_MOST_TRIES = {Outcome.TOO_LONG: 1, Outcome.RESTART: 3}
_IN_USE_SECONDS = (2, 5, 15)
_MOST_REPORTS = 5
_SAVE_SECONDS = 600
_LOGIN_SECONDS = 20
_FULL_DISK_TRIES = 10
_FILLED_THE_DISK = Ending(
    State.STOPPED,
    f"{LOW_DISK} This clone was filling it. `archive` with `discard` throws its work away, and "
    "frees what its workspace holds. Or free some space yourself.",
)
_REWRITTEN = (
    "The owner has rewritten your branch, and your workspace now follows it. Whatever they took "
    "out must stay out."
)


@attrs.define
class Run:
    journal: Journal
    _all_saved: bool = attrs.field(default=False, init=False)
    _unfinished: str | None = attrs.field(default=None, init=False)  # a merge or a rebase
    _left_out: str = attrs.field(default="", init=False)  # as it was last logged
    _plan: str | None = attrs.field(default=None, init=False)
    _outcomes: list[Outcome] = attrs.field(factory=list, init=False)  # since the last good turn
    _in_turn: bool = attrs.field(default=False, init=False)
    _filling: Filling = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        clone = self.journal.clone
        writes_anywhere = not clone.confined or bool(clone.repository.writable)
        self._filling = Filling(self.journal.context.home, clone.id, writes_anywhere)

    async def unattended(self) -> None:
        watch = OrderWatch(self.journal.context, self.journal.id)
        await self._run(self._work, watch.run, self._until_it_fills_the_disk)

    async def interactive(self, *, was_done: bool) -> None:
        """The owner talks to the agent themselves, so only their stop ends it early."""
        await self._run(lambda: self._talk_interactively(was_done), self._until_stopped)

    async def _run(self, *rivals: Callable[[], Awaitable[Ending]]) -> None:
        journal, home = self.journal, self.journal.context.home
        await end_processes(journal.id)  # what a dead runner left must be gone before a new agent
        keep_reserve(home)
        try:
            ordered = journal.clone.ending
            await self._filling.is_to_blame()  # its first measure, before anything is written
            ending = Ending(ordered) if ordered else await self._first_of(rivals)
        except* Exception as failures:
            ending = Ending(State.FAILED, explain(first_of(failures)))
        await end_processes(journal.id)
        if ending.state == State.FAILED:
            ending = await self._explained_by_the_disk(ending)
        release_reserve_if_full(home)
        unsaved = None
        try:
            if not self._all_saved:
                await self._save()
        except* Exception as failures:
            why = explain(first_of(failures))
            earlier = ending.cause if ending.cause != why else None
            state = ending.state if ending.state in (State.STOPPED, State.WAITING) else State.FAILED
            ending = Ending(state, f"{earlier or ''} Its work could not be saved: {why}".lstrip())
            if home.workspace(journal.id).is_dir():
                unsaved = "Its workspace is kept, with all its files."
        release_reserve_if_full(home)  # for the other clones
        await self._finish(ending, unsaved)

    async def _until_it_fills_the_disk(self) -> Ending:
        await self._filling.until_to_blame()
        if self._in_turn:  # in the moment that an agent gets to leave, it would take all the rest
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        return _FILLED_THE_DISK

    async def _explained_by_the_disk(self, failure: Ending) -> Ending:
        if await self._filling.is_to_blame():
            return _FILLED_THE_DISK
        if self._filling.was_lately_full:
            cause = f"Something else had filled this node's disk. {failure.cause or ''}".rstrip()
            return attrs.evolve(failure, cause=cause, may_pass=True)
        return failure

    async def _first_of(self, rivals: tuple[Callable[[], Awaitable[Ending]], ...]) -> Ending:
        endings = []

        async def compete(rival: Callable[[], Awaitable[Ending]]) -> None:
            endings.append(await rival())
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.journal.keep_recording)
            for rival in rivals:
                nursery.start_soon(compete, rival)
        return endings[0]

    async def _finish(self, ending: Ending, unsaved: str | None) -> None:
        journal = self.journal
        if journal.clone.ending == State.STOPPED and ending.state != State.STOPPED:
            ending = Ending(State.STOPPED)
        ending = attrs.evolve(ending, cause=ending.cause and journal.clean(ending.cause, 900))
        state = "parked" if ending.state == State.WAITING else ending.state
        journal.note("node", " ".join(filter(None, (f"{state}.", ending.cause))))
        for tries_left in reversed(range(_FULL_DISK_TRIES)):
            try:
                with journal.store.db.transaction():
                    journal.record(**{"unsaved": unsaved} if unsaved else {})
                    if self._plan and ending.state == State.WAITING:
                        self._propose(self._plan)
                    journal.store.finish(journal.id, ending)
                return
            except DiskFull:
                if not tries_left:
                    raise
                release_reserve(journal.context.home)
                await trio.sleep(0.5)

    async def _work(self) -> Ending:
        journal, failed_checks = self.journal, 0
        pass_on_parked_answers(journal)
        while True:
            await self._prepare()
            ended, turn = await self._take_turn()
            if ended.outcome != Outcome.DONE:
                if ending := await self._after_bad_turn(ended):
                    return ending
                continue
            self._outcomes.clear()
            if await self._filling.is_to_blame():
                return _FILLED_THE_DISK
            release_reserve_if_full(journal.context.home)
            await self._save()
            if self._has_messages():
                journal.store.close_questions(journal.id)
                continue
            if plan := self._plan_of(turn):
                journal.record(report=journal.clean(plan))
                journal.store.close_questions(journal.id)
                self._plan = plan
                return Ending(State.WAITING)
            if journal.store.questions(journal.id):
                return Ending(State.WAITING)
            if failure := await self._check():
                failed_checks += 1
                if failed_checks > CHECK_RETRIES:
                    left = self._unfinished and f"The agent left a {self._unfinished} unfinished."
                    return Ending(State.FAILED, left or f"The check failed {failed_checks} times.")
                journal.store.post(StoredMessage(clone_id=journal.id, text=failure))
            if not self._has_messages():
                return Ending(State.DONE)

    async def _prepare(self) -> None:
        journal = self.journal
        await prepare(journal)
        await require_self_test(journal)
        self._all_saved = False
        await self._follow_the_owner()
        if await catch_up(journal):
            await self._save()
        clone, pending = journal.clone, journal.store.messages(journal.id, Delivery.PENDING)
        # What the node itself says, such as a failed check, goes on with the owner's turn.
        if clone.turn_start is None or any(message.caller for message in pending):
            journal.record(turn_start=clone.tip)

    async def _follow_the_owner(self) -> None:
        journal, clone = self.journal, self.journal.clone
        if clone.set_up and await workspaces.needs_replay(journal.context.workspace(clone)):
            await self._save(may_set_aside=True)
        if not journal.clone.rewritten:
            return
        set_aside = [each.text for each in journal.clone.warnings if each.code == Warn.SET_ASIDE]
        with journal.store.db.transaction():
            journal.record(rewritten=False)
            text = " ".join((_REWRITTEN, *set_aside))
            journal.store.post(StoredMessage(clone_id=journal.id, text=text))

    async def _take_turn(self) -> tuple[Ended, Turn]:
        journal, context, clone = self.journal, self.journal.context, self.journal.clone
        kind, questions = kind_of(clone.agent), Questions(journal, context.policy(clone))
        files = await changed_files(context, clone) if clone.conversation is None else None
        self._all_saved = False
        if (
            clone.set_up and not clone.kind.traits.writes
        ):  # only the sandbox can keep it from writing
            await take_checkpoint(journal)
        with contextlib.ExitStack() as login:
            async with _open_sandbox(questions) as command_sandbox:
                launch = await kind.launch(await job_for(journal, command_sandbox))
                journal.hide({}, launch.secrets)
                if (left_out := "\n".join(launch.left_out)) != self._left_out:
                    journal.note("left out", left_out)
                    self._left_out = left_out
                if kind.starts_alone:
                    await self._wait_for_login(login)
                turn = Turn(journal, launch, command_sandbox, questions, files, login.close)
                self._in_turn = True
                ended = await turn.run()
                self._in_turn = False
        await end_processes(journal.id)
        if not questions.end_turn() or ended.outcome != Outcome.DONE:
            journal.store.close_questions(journal.id)
        if turn.last_said:
            journal.record(reports=(*clone.reports, journal.clone.report)[-_MOST_REPORTS:])
        return ended, turn

    async def _wait_for_login(self, held: contextlib.ExitStack) -> None:
        """Two that start together would spend the same refresh token."""
        path = self.journal.context.home.lock_file(f"{self.journal.clone.agent.wire}-login")
        with trio.move_on_after(_LOGIN_SECONDS):
            while not (lock := FileLock.take(path, patience=0)):
                await trio.sleep(0.1)
            held.enter_context(lock)

    async def _after_bad_turn(self, ended: Ended) -> Ending | None:
        """None if another launch may do better."""
        journal, outcome = self.journal, ended.outcome
        tries = self._outcomes.count(outcome)
        self._outcomes.append(outcome)
        if outcome == Outcome.IN_USE:
            if tries == 0:
                journal.note("node", ended.cause or "Its conversation is open elsewhere.")
            journal.record(activity="Its conversation is open in a terminal, so the message waits")
            await trio.sleep(_IN_USE_SECONDS[min(tries, len(_IN_USE_SECONDS) - 1)])
            return None
        if tries < _MOST_TRIES.get(outcome, 0):
            journal.note("node", ended.cause or "")
            if outcome == Outcome.TOO_LONG:
                await self._save()
                journal.warn(
                    Warn.RECAP, "Its conversation grew too long, so it went on from a recap."
                )
                journal.record(conversation=None)
            return None
        if outcome != Outcome.LIMITED:
            return Ending(State.FAILED, ended.cause, may_pass=outcome == Outcome.PASSING_ERROR)
        await self._save()
        if self._fall_back(ended):
            return None
        return Ending(State.LIMITED, ended.cause, resets_at=ended.resets_at)

    def _fall_back(self, ended: Ended) -> bool:
        """Not in a race, whose point is to compare the agents that were named."""
        journal, registry = self.journal, self.journal.context.registry
        with journal.store.db.transaction():
            clone = journal.clone
            fallback = clone.repository.fallback
            if fallback in (None, clone.agent.name) or clone.race or clone.ending:
                return False
            if all(agent.name != fallback for agent in registry.installed_agents()):
                journal.warn(Warn.FALLBACK, f"Its fallback, {fallback}, is not installed.")
                return False
            journal.note("node", ended.cause or "")
            journal.warn(
                Warn.FALLBACK,
                f"{clone.agent.name} reached its usage limit, so {fallback} took over.",
            )
            journal.record(
                pending_settings=PendingSettings(agent=fallback).then(
                    clone.pending_settings or PendingSettings()
                )
            )
            return True

    def _plan_of(self, turn: Turn) -> str | None:
        match self.journal.clone.kind:
            case Kind.PLAN:
                return turn.plan or turn.last_said or "The agent ended its turn with no plan."
            case Kind.CHANGE:
                return turn.plan
            case Kind.QUESTION:
                if turn.plan:
                    self.journal.report(turn.plan)
                return None

    def _propose(self, plan: str) -> None:
        journal = self.journal
        question = OpenQuestion(
            clone_id=journal.id,
            kind=QuestionKind.PLAN,
            text=journal.clean(plan),
            options=(APPROVE,),
        )
        put_to_owner(journal, [question])

    async def _check(self) -> str | None:
        """What to tell the agent if its work does not pass."""
        journal, clone = self.journal, self.journal.clone
        script, unchanged = clone.repository.check, clone.changes and not clone.changes.files
        if not clone.kind.traits.writes:
            return None
        if self._unfinished:
            return f"A {self._unfinished} is unfinished in your workspace. Finish it, or abort it."
        if not script:
            return None
        if unchanged or clone.repository.lacks_consent:
            journal.record(last_check=None)
            return None
        self._all_saved = False
        check, said = await run_check(journal, script)
        journal.record(last_check=check)
        with trio.move_on_after(_SAVE_SECONDS, shield=True):
            await undo_check(journal)
            self._all_saved = True
        if check.passed:
            return None
        return f"The check `{script}` failed on your work. Fix the cause. It said:\n\n{said}"

    async def _save(self, *, may_set_aside: bool = False) -> None:
        journal, context = self.journal, self.journal.context
        if not (journal.clone.workspace and journal.clone.set_up):
            return
        # Shielded, since a git that is killed leaves its lock in the owner's repository.
        with trio.move_on_after(_SAVE_SECONDS, shield=True):
            await undo_check(journal)
            saved = await workspaces.save(
                context.workspace(journal.clone),
                lambda ledger: journal.record(**attrs.asdict(ledger)),
                may_set_aside=may_set_aside,
            )
            journal.record(unsaved=saved.unsaved and journal.clean(saved.unsaved))
            journal.note("node", f"Saved {saved.commit[:12]} to {journal.clone.branch}")
            self._all_saved, self._unfinished = True, saved.unfinished
            for warning in saved.warnings:
                journal.warn(Warn(warning.code), warning.text)
            try:
                journal.record(**await standing_of(context, journal.clone))
            except OwnerError as error:  # the work is safe, and the next `get` looks again
                journal.note("node", f"Its changes were not counted: {error}")
                journal.record(changes=None)
            return
        raise OwnerError(f"git took over {_SAVE_SECONDS} s.")

    def _has_messages(self) -> bool:
        return bool(self.journal.store.messages(self.journal.id, Delivery.PENDING))

    async def _talk_interactively(self, was_done: bool) -> Ending:
        journal = self.journal
        await self._prepare()
        terminal = kind_of(journal.clone.agent).terminal
        assert terminal  # it was asked before the clone was opened
        journal.doing("node", "Open at the owner's desk")
        journal.record(turn_start=journal.clone.tip)
        self._all_saved = False
        questions = Questions(journal, journal.context.policy(journal.clone), owner_answers=False)
        async with _open_sandbox(questions) as command_sandbox:
            status = await run_at_terminal(await terminal(await job_for(journal, command_sandbox)))
        for refused in command_sandbox.refused:
            journal.warn(Warn.HOST_REFUSED, f"The sandbox refused {refused}.")
        if not (clone := journal.clone).set_up:
            journal.warn(
                Warn.READ_ONLY, f"It is a {clone.kind}, so no change to its workspace is saved."
            )
        if status != 0:
            cause = f"The agent's terminal interface exited with {status}."
            if not was_done:
                return Ending(State.FAILED, cause)
            journal.warn(Warn.AGENT_EXIT, cause)  # as when the owner declines its first prompt
        return Ending(State.DONE, interactive=True)

    async def _until_stopped(self) -> Ending:
        store, id = self.journal.store, self.journal.id
        with store.notifier(id).listening() as listener:
            while not (ending := store.orders(id).ending):
                await listener.wait()
        return Ending(ending)


def _open_sandbox(questions: Questions) -> AbstractAsyncContextManager[sandbox.Sandbox]:
    return sandbox.open_sandbox(questions.policy, questions.may_reach, for_agent=True)
