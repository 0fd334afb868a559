"""The rule for `done`: the check has passed on this very commit. Every job's verdict is made here.

A pass stands for its commit. A failure stands until the owner asks for something again.
"""

import attrs

from shadowclone_hub.clones.passing import needs_check
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import Check, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.fresh_checks import check_afresh, fails_on_base
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.setup_and_check import run_check

_NO_CHANGE = "It changed nothing. Its last words may be a question for the owner."
_NEVER_WEAKEN = "Never skip, delete or weaken a test, or change the check, to get a pass."


@attrs.frozen
class Failure:
    """Why the saved work is not `done`."""

    cause: str  # for the owner
    for_agent: str | None  # None if another try by the agent would be of no use

    @property
    def ending(self) -> Ending:
        return Ending(State.FAILED, self.cause, by_check=True)


@attrs.define
class Checker:
    journal: Journal
    saver: Saver
    _base_fails: bool = attrs.field(default=False, init=False)  # as this run has found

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
        changed_nothing = clone.kind.traits.writes and clone.work.is_empty
        self._set_warning(Warn.NO_CHANGE, _NO_CHANGE if changed_nothing else None)
        failure = await self._check(may_repeat) if needs_check(clone) else None
        # The run that made the base's failure good still tells of it, since it shows in the diff.
        if failure is None and not self._base_fails:
            self._set_warning(Warn.BASE_FAILS, None)
        return failure

    async def _check(self, may_repeat: bool) -> Failure | None:
        journal = self.journal
        known = journal.store.turns.check_of_tip(journal.clone)
        if known and (known.passed or not may_repeat):
            journal.store.turns.note_check(journal.clone, known)
            return None if known.passed else self._standing_failure()
        check, said = await self._run()
        journal.store.turns.note_check(journal.clone, check)
        if check.passed:
            return None
        await self._try_the_base()
        return Failure("The check failed.", f"{self._advice()} It said:\n\n{said}")

    async def _run(self) -> tuple[Check, str]:
        journal = self.journal
        clone = journal.clone
        assert clone.repository.check
        if not clone.work.set_up:  # it went on as a question, in a workspace that had no setup
            return await check_afresh(journal, clone.tip)
        self.saver.expect_changes()
        outcome = await run_check(journal, clone.repository.check)
        await self.saver.return_to_last_save()
        return outcome

    async def _try_the_base(self) -> None:
        self._base_fails = await fails_on_base(self.journal)
        base = self.journal.clone.work.base
        text = f"The check also fails on the base, {base.ref} at {base.commit[:12]}."
        self._set_warning(Warn.BASE_FAILS, text if self._base_fails else None)

    def _standing_failure(self) -> Failure:
        cause = "The check failed."
        if self.journal.clone.work.has_lasting(Warn.BASE_FAILS):
            return Failure(cause, None)  # the agent has heard that, and left it as it is
        return Failure(cause, f"{self._advice()} It has not run again, since no file has changed.")

    def _advice(self) -> str:
        script = self.journal.clone.repository.check
        if not self._base_fails:
            return f"The check `{script}` failed on your work. Fix the cause. {_NEVER_WEAKEN}"
        return (
            f"The check `{script}` failed, and it also fails on the base, without your work. Fix "
            "what your work broke or your task covers. Leave any other failure as it is, and name "
            f"it in your report. {_NEVER_WEAKEN}"
        )

    def _set_warning(self, code: Warn, text: str | None) -> None:
        if text or self.journal.clone.work.has_lasting(code):
            with self.journal.editing() as clone:
                clone.work.set_lasting(code, text and self.journal.clean(text))
