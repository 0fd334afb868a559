"""The usual job: give the agent its messages, save, check, and go on until nothing is left."""

import contextlib

import attrs
import psutil
import trio

from shadowclone_hub.agents.driver import Ended, Outcome
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.disk import release_reserve_if_full
from shadowclone_hub.base.lock_waits import lock_when_free
from shadowclone_hub.clones.answers import APPROVE
from shadowclone_hub.clones.bookmarks import begin_turn, end_turn
from shadowclone_hub.clones.budget import why_not_counted, why_over_budget
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.recap import changed_files
from shadowclone_hub.clones.records import Delivery, OpenQuestion
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import QuestionKind, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.checking import Checker, Failure
from shadowclone_hub.runner.checkpoints import take_checkpoint
from shadowclone_hub.runner.filling import FILLED_THE_DISK, Filling
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.late_answers import pass_on_parked_answers
from shadowclone_hub.runner.launch_request import launch_request
from shadowclone_hub.runner.preparation import prepare_turn
from shadowclone_hub.runner.questions import Questions, note_question
from shadowclone_hub.runner.retries import Retries
from shadowclone_hub.runner.reviewing import take_findings
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.services import running_services
from shadowclone_hub.runner.setting_up_again import ensure_set_up
from shadowclone_hub.runner.turn import Turn

CHECK_RETRIES = 2
_LOGIN_SECONDS = 20
_ANSWERED = "Its answer is in its report."
_STILL_FAILED = f"Its last turn of work had failed. {_ANSWERED}"


@attrs.define
class TurnTaker:
    journal: Journal
    saver: Saver
    filling: Filling
    _failed_checks: int = attrs.field(default=0, init=False)  # since the owner's last request
    _judged_after: list[str] | None = attrs.field(default=None, init=False)  # a message's id
    _left_out: str = attrs.field(default="", init=False)  # as it was last logged
    _agent_is_running: bool = attrs.field(default=False, init=False)

    async def run(self) -> Ending:
        """Take turns until the work is done, needs the owner, or cannot go on."""
        retries = Retries(self.journal, self.saver)
        checker = Checker(self.journal, self.saver)
        if not pass_on_parked_answers(self.journal):  # its finished turn only has to be judged
            await prepare_turn(self.journal, self.saver)
            if ending := await self._after_good_turn(None, checker):
                return ending
        so_far = State.WAITING  # how a turn that is still under way stands
        while True:
            if self._has_new_request():  # what is merged in next is no work of the last turn
                await end_turn(self.journal.context, self.journal.id, so_far)
                self._failed_checks = 0
                if why_over_budget(self.journal.store):
                    return Ending(State.DONE)  # its unread message queues it, for the budget
            await prepare_turn(self.journal, self.saver)
            await self._open_turn_record()
            await ensure_set_up(self.journal, for_agent=True)
            turn, ended = await self._take_turn()
            so_far = State.DONE if ended.outcome == Outcome.DONE else State.WAITING
            if ended.outcome == Outcome.DONE:
                retries.reset()
                if text := why_not_counted(self.journal.store, self.journal.clone):
                    self.journal.warn(Warn.COST_UNKNOWN, text)
                ending = await self._after_good_turn(turn, checker)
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

    async def _open_turn_record(self) -> None:
        """Begin a record for a new request. A failed check or a resume goes on in the last."""
        journal = self.journal
        latest = journal.store.turns.latest(journal.id)
        if self._has_new_request() or not (latest and latest.began_at and latest.start_commit):
            await begin_turn(journal.context, journal.id)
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
        if clone.work.has_lasting(Warn.NO_CHANGE):
            with journal.editing() as stored:
                stored.work.set_lasting(Warn.NO_CHANGE, None)
        traits = clone.kind.traits
        if (clone.work.set_up or traits.builds) and not traits.writes:
            await take_checkpoint(journal)  # only the sandbox can keep it from writing
        with contextlib.ExitStack() as login:
            async with questions.open_sandbox() as sandbox:
                launch = await kind.launch(await launch_request(journal, sandbox))
                journal.hide({}, launch.secrets)
                self._note_left_out("\n".join(launch.left_out))
                async with running_services(journal, sandbox, for_agent=True):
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
            held.enter_context(await lock_when_free(path))

    async def _after_good_turn(self, turn: Turn | None, checker: Checker) -> Ending | None:
        """Save and check the work, and return None if the agent has more to hear."""
        journal = self.journal
        if await self.filling.is_to_blame():
            return FILLED_THE_DISK
        release_reserve_if_full(journal.context.home)
        await self.saver.save(after_answer=True)
        if self._has_messages():
            if not journal.clone.kind.traits.must_plan:
                journal.keep_report()
            journal.store.close_questions(journal.id)
            return None
        if turn and (proposal := self._propose_plan(turn)):
            return Ending(State.WAITING, question=proposal)
        journal.keep_report()
        gives_findings = journal.clone.kind == Kind.REVIEW
        if turn and gives_findings and not take_findings(journal, turn.last_said or ""):
            journal.store.close_questions(journal.id)
            return None
        if journal.store.questions(journal.id):
            journal.store.keep_questions_after_turn(journal.id)
            return Ending(State.WAITING)
        if self.saver.tell_of_lacks():
            return None
        ending = await self._judge_unless_sent(checker)
        return None if self._has_messages() else ending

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

    async def _judge_unless_sent(self, checker: Checker) -> Ending | None:
        """Judge the saved work. A message ends a check that is under way, and gives None."""
        journal = self.journal

        async def cancel_at_message() -> None:
            with journal.store.notifier(journal.id).listening() as listener:
                while not self._has_new_request():
                    await listener.wait()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_at_message)
            ending = await self._judge(checker)
            nursery.cancel_scope.cancel()
            return ending
        journal.note("node", "A message came, so the check was ended.")
        journal.store.close_questions(journal.id)
        await end_processes(journal.id)
        await self.saver.return_to_last_save()
        return None

    async def _judge(self, checker: Checker) -> Ending | None:
        """Return how the run ends, or None once the agent has been told what to fix."""
        clone = self.journal.clone
        turns = self.journal.store.turns
        if not clone.kind.traits.writes:
            if clone.life.turn_failed:
                return Ending(State.FAILED, _STILL_FAILED)
            failure = await checker.judge(may_repeat=False)
            return _answered_despite(failure) if failure else Ending(State.DONE)
        turn = turns.latest(clone.id)
        assert turn
        is_first_check = turn.last_check is None
        known = turns.check_of_tip(clone)
        only_answered = is_first_check and known is not None and turn.start_commit == clone.tip
        # A message may also have reached the agent in the middle of this turn.
        newest = [message.id for message in self.journal.store.latest_messages(clone.id, 1)]
        was_sent_more = self._judged_after not in (None, newest)
        self._judged_after = newest
        failure = await checker.judge(may_repeat=is_first_check or was_sent_more)
        if (news := checker.take_news()) and not only_answered:
            self.journal.store.tell_agent(clone.id, news)
            return None
        if failure is None:
            return Ending(State.DONE)
        if only_answered and not self.saver.unfinished:  # a retry would bury the answer
            return _answered_despite(failure)
        self._failed_checks += 1
        if self._failed_checks > CHECK_RETRIES:
            return failure.ending
        self.journal.store.tell_agent(clone.id, failure.for_agent)
        return None

    def _has_new_request(self) -> bool:
        pending = self.journal.store.messages(self.journal.id, Delivery.PENDING)
        return any(message.caller for message in pending)

    def _has_messages(self) -> bool:
        return bool(self.journal.store.messages(self.journal.id, Delivery.PENDING))


def _answered_despite(failure: Failure) -> Ending:
    return attrs.evolve(failure.ending, cause=f"{failure.cause} {_ANSWERED}")
