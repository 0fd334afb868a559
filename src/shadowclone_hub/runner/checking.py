"""The rule for `done`: the check has passed on this very commit. Every job's verdict is made here.

A pass stands for its commit. A failure stands until the owner asks for something again.
A check that we found may be the wrong command, so where the base fails it too, it judges nothing.
"""

import attrs

from shadowclone_hub.clones.passing import has_changed_nothing, needs_check
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import Check, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.fresh_checks import check_afresh, fails_on_base
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.setup_and_check import run_check
from shadowclone_hub.runner.weakening import note_weakening

_NO_CHANGE = "It changed nothing. Its last words may be a question for the owner."
_FAILS_ON_WORK = "failed on your work. Fix the cause."
_FAILS_ON_BASE = (
    "failed, and it also fails on the base, without your work. Fix what your work broke or your "
    "task covers. Leave any other failure as it is, and name it at the end. Your report is kept."
)
_ONLY_AFRESH = (
    "That was in a fresh checkout of your commit. It passes in your workspace, which has files "
    "that your branch lacks. Commit those that the work needs."
)
_UNCHECKED = (
    "So its work is unchecked. `repo add` found that command; the owner sets another with --check."
)
_NEVER_WEAKEN = "Never skip, delete or weaken a test, or change the check, to get a pass."


@attrs.frozen
class Failure:
    """Why the saved work is not `done`."""

    cause: str  # for the owner
    for_agent: str

    @property
    def ending(self) -> Ending:
        return Ending(State.FAILED, self.cause, by_check=True)


@attrs.define
class Checker:
    journal: Journal
    saver: Saver
    doubts_a_pass: bool = False  # the owner has asked for the check itself
    has_finished: bool = True  # the agent, so that it means something if nothing changed
    last_result: Check | None = attrs.field(default=None, init=False)  # of a check that it ran
    # What the agent has yet to hear of a found check that the base fails too.
    _untold: str | None = attrs.field(default=None, init=False)
    _base_fails: bool = attrs.field(default=False, init=False)  # as this run has found
    # The last failure in the agent's words. The stored output has hints for the owner alone.
    _heard: dict[str, str] = attrs.field(factory=dict, init=False)

    @property
    def _was_found(self) -> bool:
        return "check" in self.journal.clone.repository.found

    async def judge(self, *, may_repeat: bool) -> Failure | None:
        """Judge the work that was just saved, and return None if it may be called `done`.

        `may_repeat` lets the check run again on a commit that has failed it.
        """
        clone = self.journal.clone
        if unfinished := self.saver.unfinished:
            return Failure(
                f"The agent left a {unfinished} unfinished.",
                f"A {unfinished} is unfinished in your workspace. Finish it, or abort it.",
            )
        was_to_change = self.has_finished and clone.kind.traits.writes
        turns = self.journal.context.store.turns
        changed_nothing = was_to_change and has_changed_nothing(clone, turns)
        self._set_warning(Warn.NO_CHANGE, _NO_CHANGE if changed_nothing else None)
        if self._was_found:  # its warning says that the work is unchecked, which may now change
            self._base_fails = False
        failure = None
        if needs_check(clone):
            await note_weakening(self.journal)
            failure = await self._check(may_repeat)
        else:
            self._set_warning(Warn.CHECK_CHANGED, None)
        # The run that made the base's failure good still tells of it, since it shows in the diff.
        if failure is None and not self._base_fails:
            self._set_warning(Warn.BASE_FAILS, None)
        return failure

    def take_news(self) -> str | None:
        """Return what the agent should hear, once, of a failure that judges nothing."""
        news, self._untold = self._untold, None
        return news

    async def _check(self, may_repeat: bool) -> Failure | None:
        journal = self.journal
        known = journal.store.turns.check_of_tip(journal.clone)
        if known and (known.passed or not may_repeat) and not self.doubts_a_pass:
            self._base_fails = self._base_fails or known.inconclusive
            inconclusive = known.inconclusive and self._was_found
            known = attrs.evolve(known, inconclusive=inconclusive)
            journal.store.turns.note_check(journal.clone, known)
            if known.passed or known.inconclusive:
                return None
            heard = self._heard.get(known.commit, "")
            return self._failure(f"It has not run again on this commit. {heard}".rstrip())
        check, said = await self._run()
        self.last_result = check
        journal.store.turns.note_check(journal.clone, check)
        if check.passed:
            return None
        was_known = journal.clone.work.has_lasting(Warn.BASE_FAILS)
        await self._try_the_base()
        if self._base_fails and self._was_found:
            self._untold = None if was_known else self._failure(f"It said:\n\n{said}").for_agent
            journal.store.turns.note_check(journal.clone, attrs.evolve(check, inconclusive=True))
            return None
        self._heard = {check.commit: f"It said:\n\n{said}"}
        return self._failure(self._heard[check.commit])

    async def _run(self) -> tuple[Check, str]:
        journal = self.journal
        clone = journal.clone
        assert clone.repository.check
        if not clone.work.set_up:  # it went on as a question, in a workspace that had no setup
            return await check_afresh(journal, clone.tip)
        self.saver.expect_changes()
        check, said = await run_check(journal, clone.repository.check)
        await self.saver.return_to_last_save()
        if check.passed and any(lack.paths for lack in clone.work.ledger.lacks):
            journal.doing("node", "Running the check again, without the files that were not saved")
            check, said = await check_afresh(journal, clone.tip)
            said = f"{said}\n{_ONLY_AFRESH}"
        return check, said

    async def _try_the_base(self) -> None:
        self._base_fails = await fails_on_base(self.journal)
        base = self.journal.clone.work.base
        text = f"Its check fails even without its work, on {base.ref} at {base.commit[:12]}."
        if self._was_found:
            text = f"{text} {_UNCHECKED}"
        self._set_warning(Warn.BASE_FAILS, text if self._base_fails else None)

    def _failure(self, evidence: str) -> Failure:
        clone = self.journal.clone
        advice = _FAILS_ON_BASE if clone.work.has_lasting(Warn.BASE_FAILS) else _FAILS_ON_WORK
        told = f"The check `{clone.repository.check}` {advice} {_NEVER_WEAKEN} {evidence}"
        return Failure("The check failed.", told)

    def _set_warning(self, code: Warn, text: str | None) -> None:
        if text or self.journal.clone.work.has_lasting(code):
            with self.journal.editing() as clone:
                clone.work.set_lasting(code, text and self.journal.clean(text))
