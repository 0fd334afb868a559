"""Saving a clone's work to its branch, and recording what the save found."""

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.records import Delivery
from shadowclone_hub.clones.saving import count_changes, save_work
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.checkpoints import restore_checkpoint
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.patience import letting_git_finish
from shadowclone_hub.workspaces import set_up_with
from shadowclone_hub.workspaces.commit_message import Account
from shadowclone_hub.workspaces.lacks import take_unheard

_ABOUT_LACKS = (
    "Only your branch reaches the owner, and a fresh checkout of it would lack:\n{lacks}"
    "If your work needs any of it, commit it on your branch. For an ignored file, correct the rule "
    "or use `git add -f`. Never commit a secret or a file from .worktreeinclude: tell the owner "
    "what to change there. Remove what you made and no longer need, but nothing that you do not "
    "know. Your report is kept, so then say only what you did about this."
)


@attrs.define
class Saver:
    """Knows whether the workspace may hold anything that the branch lacks."""

    journal: Journal
    is_all_saved: bool = False
    unfinished: str | None = None  # "merge" or "rebase", if the last save found one under way
    _has_told_of_lacks: bool = attrs.field(default=False, init=False)

    def expect_changes(self) -> None:
        """Call this before anything may write to the workspace."""
        self.is_all_saved = False

    async def save(self, *, may_set_aside: bool = False, after_answer: bool = False) -> None:
        """Save the workspace, if what is in it counts as work. A stop does not cut this short.

        `after_answer` says that the agent has ended its turn by itself, with its report.
        """
        clone = self.journal.clone
        work = clone.work
        if not (work.layout and (work.set_up or work.checkpoint)):
            return
        kind_of(clone.agent).remove_leftovers(self.journal.context.policy(clone))
        with letting_git_finish():
            await restore_checkpoint(self.journal)
            if not work.set_up:  # a review, of which nothing is saved
                return
            account = self._account(is_complete=after_answer)
            async with self.journal.context.workspace(self.journal.clone).sandboxed() as workspace:
                saved = await self._save(workspace, may_set_aside, account)
                await set_up_with.note_changes(workspace)
                await self._keep_reports(workspace, saved.ignored)
            await self._count_changes()

    async def return_to_last_save(self, whose: str | None = None) -> None:
        """Take back what a check has written since the save that came just before it."""
        with letting_git_finish():
            await restore_checkpoint(self.journal, whose)
            self.is_all_saved = True

    def tell_of_lacks(self) -> bool:
        """Tell the agent what its branch newly lacks, once in a run at most, and say if it did."""
        journal = self.journal
        clone = journal.clone
        if self._has_told_of_lacks or self.unfinished or not clone.kind.traits.writes:
            return False
        if unheard := take_unheard(journal.context.workspace(clone)):
            self._has_told_of_lacks = True
            lacks = "".join(f"- {journal.clean(lack.phrase)}\n" for lack in unheard)
            journal.store.tell_agent(journal.id, _ABOUT_LACKS.format(lacks=lacks))
        return bool(unheard)

    def _account(self, *, is_complete: bool) -> Account | None:
        """Describe the turn that is under way, if one is."""
        journal = self.journal
        turn = journal.store.turns.latest(journal.id)
        if turn is None or turn.ended_at or turn.began_at is None:
            return None
        heard = journal.store.messages(journal.id, Delivery.DELIVERED)
        asked = [each.text for each in heard if each.caller and each.turn == turn.number]
        request = asked[0] if asked and turn.number > 1 else journal.clone.request.title
        report = turn.report and journal.clean(turn.report)
        return Account(journal.clean(request), report, is_complete)

    async def _save(
        self, workspace: workspaces.Workspace, may_set_aside: bool, account: Account | None
    ) -> workspaces.Saved:
        journal = self.journal
        saved = await save_work(
            journal.context, workspace, journal.clean, account=account, may_set_aside=may_set_aside
        )
        journal.note("node", f"Saved {saved.commit[:12]} to {journal.clone.branch}")
        self.is_all_saved = True
        self.unfinished = saved.unfinished
        for warning in saved.warnings:
            journal.warn(Warn(warning.code), warning.text)
        return saved

    async def _keep_reports(self, workspace: workspaces.Workspace, ignored: list[str]) -> None:
        journal = self.journal
        try:
            await workspaces.keep_reports(workspace, ignored)
        except (OwnerError, OSError) as error:  # it is tried again before the workspace goes
            journal.note("node", f"Its reports and pictures were not copied: {error}")

    async def _count_changes(self) -> None:
        journal = self.journal
        try:
            await count_changes(journal.context, journal.id)
        except OwnerError as error:  # the work is safe, and the next `get` looks again
            journal.note("node", f"Its changes were not counted: {error}")
            with journal.editing() as clone:
                clone.work.changes = None
