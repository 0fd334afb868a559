"""The usual job: give the agent its messages, save, check, and go on until nothing is left."""

import contextlib

import attrs
import psutil
import trio

from shadowclone_hub.agents.driver import Ended, Outcome
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.disk import release_reserve_if_full
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.clones.answers import APPROVE
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.recap import changed_files
from shadowclone_hub.clones.records import Delivery, OpenQuestion
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import QuestionKind, State
from shadowclone_hub.runner.filling import FILLED_THE_DISK, Filling
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.launch_request import launch_request
from shadowclone_hub.runner.preparation import prepare_turn
from shadowclone_hub.runner.questions import Questions, note_question, pass_on_parked_answers
from shadowclone_hub.runner.retries import Retries
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.setup_and_check import run_check, take_checkpoint
from shadowclone_hub.runner.turn import Turn

CHECK_RETRIES = 2
_LOGIN_SECONDS = 20


@attrs.define
class TurnTaker:
    journal: Journal
    saver: Saver
    filling: Filling
    _failed_checks: int = attrs.field(default=0, init=False)
    _left_out: str = attrs.field(default="", init=False)  # as it was last logged
    _agent_is_running: bool = attrs.field(default=False, init=False)

    async def run(self) -> Ending:
        """Take turns until the work is done, needs the owner, or cannot go on."""
        retries = Retries(self.journal, self.saver)
        pass_on_parked_answers(self.journal)
        while True:
            if self._has_new_request():  # what is merged in next is no work of the last turn
                self.journal.store.turns.end(self.journal.clone)
            await prepare_turn(self.journal, self.saver)
            self._open_turn_record()
            turn, ended = await self._take_turn()
            if ended.outcome == Outcome.DONE:
                retries.reset()
                ending = await self._after_good_turn(turn)
            else:
                ending = await retries.after(ended)
            if ending:
                return ending

    async def until_it_fills_the_disk(self) -> Ending:
        """Return once this clone is found to be filling the disk, with its agent killed."""
        await self.filling.until_to_blame()
        if self._agent_is_running:  # in the moment that it gets to leave, it would take the rest
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        return FILLED_THE_DISK

    def _open_turn_record(self) -> None:
        """Begin a record for a new request. A failed check or a resume goes on in the last."""
        journal = self.journal
        turns = journal.store.turns
        latest = turns.latest(journal.id)
        if self._has_new_request() or not (latest and latest.began_at and latest.start_commit):
            turns.begin(journal.clone)
        elif latest.ended_at:
            with journal.editing_turn() as turn:
                turn.ended_at = None

    async def _take_turn(self) -> tuple[Turn, Ended]:
        """Launch the agent, talk to it until its turn ends, and end all that it started."""
        journal = self.journal
        clone = journal.clone
        kind = kind_of(clone.agent)
        questions = Questions(journal, journal.context.policy(clone))
        files = None if clone.conversation.session else await changed_files(journal.context, clone)
        self.saver.expect_changes()
        if clone.work.set_up and not clone.kind.traits.writes:
            await take_checkpoint(journal)  # only the sandbox can keep it from writing
        with contextlib.ExitStack() as login:
            async with questions.open_sandbox() as sandbox:
                launch = await kind.launch(await launch_request(journal, sandbox))
                journal.hide({}, launch.secrets)
                self._note_left_out("\n".join(launch.left_out))
                if kind.starts_alone:
                    await self._wait_for_login(login)
                turn = Turn(journal, launch, sandbox, questions, files, on_heard=login.close)
                self._agent_is_running = True
                ended = await turn.run()
                self._agent_is_running = False
        await end_processes(journal.id)
        if not questions.end_turn() or ended.outcome != Outcome.DONE:
            journal.store.close_questions(journal.id)
        journal.flush()
        return turn, ended

    def _note_left_out(self, left_out: str) -> None:
        if left_out != self._left_out:
            self.journal.note("left out", left_out)
            self._left_out = left_out

    async def _wait_for_login(self, held: contextlib.ExitStack) -> None:
        """Take the login's lock: two agents that start together would spend one refresh token."""
        path = self.journal.context.home.lock_file(f"{self.journal.clone.agent.wire}-login")
        with trio.move_on_after(_LOGIN_SECONDS):
            while not (lock := FileLock.take(path, patience=0)):
                await trio.sleep(0.1)
            held.enter_context(lock)

    async def _after_good_turn(self, turn: Turn) -> Ending | None:
        """Save and check. Returns None if the agent has more to hear."""
        journal = self.journal
        if await self.filling.is_to_blame():
            return FILLED_THE_DISK
        release_reserve_if_full(journal.context.home)
        await self.saver.save()
        if self._has_messages():
            journal.store.close_questions(journal.id)
            return None
        if proposal := self._propose_plan(turn):
            return Ending(State.WAITING, question=proposal)
        if journal.store.questions(journal.id):
            return Ending(State.WAITING)
        if failure := await self._check():
            self._failed_checks += 1
            if self._failed_checks > CHECK_RETRIES:
                return self._give_up()
            journal.store.tell_agent(journal.id, failure)
        return None if self._has_messages() else Ending(State.DONE)

    def _propose_plan(self, turn: Turn) -> OpenQuestion | None:
        """Make the turn's plan its report, and return the question if it needs approval."""
        journal = self.journal
        traits = journal.clone.kind.traits
        plan = turn.plan
        if traits.must_plan:
            plan = plan or turn.last_said or "The agent ended its turn with no plan."
        if not plan:
            return None
        journal.report(plan)
        if not traits.may_plan:
            journal.note("agent", plan)
            return None
        journal.store.close_questions(journal.id)
        text = journal.clean(plan)
        proposal = OpenQuestion(
            clone_id=journal.id, kind=QuestionKind.PLAN, text=text, options=(APPROVE,)
        )
        note_question(journal, proposal)
        return proposal

    async def _check(self) -> str | None:
        """Return what to tell the agent, if its saved work does not pass."""
        clone = self.journal.clone
        script = clone.repository.check
        if not clone.kind.traits.writes:
            return None
        if unfinished := self.saver.unfinished:
            return f"A {unfinished} is unfinished in your workspace. Finish it, or abort it."
        if not script or clone.work.is_empty or clone.repository.lacks_consent:
            return None
        self.saver.expect_changes()
        check, said = await run_check(self.journal, script)
        with self.journal.editing_turn() as turn:
            turn.last_check = check
        await self.saver.return_to_last_save()
        if check.passed:
            return None
        return f"The check `{script}` failed on your work. Fix the cause. It said:\n\n{said}"

    def _give_up(self) -> Ending:
        if self.saver.unfinished:
            return Ending(State.FAILED, f"The agent left a {self.saver.unfinished} unfinished.")
        return Ending(State.FAILED, f"The check failed {self._failed_checks} times.")

    def _has_new_request(self) -> bool:
        pending = self.journal.store.messages(self.journal.id, Delivery.PENDING)
        return any(message.caller for message in pending)

    def _has_messages(self) -> bool:
        return bool(self.journal.store.messages(self.journal.id, Delivery.PENDING))
