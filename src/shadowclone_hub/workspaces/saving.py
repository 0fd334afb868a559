"""Getting a workspace's work into the owner's repository, and naming what could not go."""

from collections.abc import Callable, Sequence

import attrs

from shadowclone_hub.base.text import choices
from shadowclone_hub.git.ancestry import independent, newest_before
from shadowclone_hub.git.command import OBJECT_ID, GitError
from shadowclone_hub.git.trust import keep_base_trusted
from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.as_saved import Moment, WholeCommit, note_as_saved
from shadowclone_hub.workspaces.branch import drops_owners_commits, note_owners_commits, set_branch
from shadowclone_hub.workspaces.commit_message import Account, commit_message
from shadowclone_hub.workspaces.going_back import move_branch, move_workspace
from shadowclone_hub.workspaces.handing_over import hand_over
from shadowclone_hub.workspaces.head import return_to_own_branch
from shadowclone_hub.workspaces.ignored_paths import ignored_tops
from shadowclone_hub.workspaces.lacks import find_lacks
from shadowclone_hub.workspaces.leftovers import describe, states_of_git, work_beside_the_branch
from shadowclone_hub.workspaces.making import make_usable, refresh
from shadowclone_hub.workspaces.mirrored_refs import GIVEN
from shadowclone_hub.workspaces.own_commits import own_commits
from shadowclone_hub.workspaces.private_files import PrivateFileFilter
from shadowclone_hub.workspaces.replaying import (
    Move,
    after_move,
    branch_is_gone,
    branches_are_as_saved,
    new_name_of_branch,
    owners_moves,
    replay,
)
from shadowclone_hub.workspaces.save_limits import HeldBack
from shadowclone_hub.workspaces.snapshot import HELD_BACK, Snapshot, own_index, snapshot_of
from shadowclone_hub.workspaces.unfinished import unfinished_operation, work_left_by_head
from shadowclone_hub.workspaces.workspace import Ledger, Workspace, in_one_sandbox

_SQUASH_MESSAGE = (
    "Save work as one commit\n\nThe clone's own commits hold a file that may not be stored in "
    "clear.\n"
)


@attrs.frozen
class Saved:
    """What a save put on the clone's branch, and what it could not."""

    commit: str
    ignored: list[str]  # the `ignored_tops` as they were then
    unsaved: str | None = None  # what only the workspace holds, as a sentence
    unfinished: str | None = None  # a "merge" or "rebase" that is under way: the work is not done
    warnings: tuple[CloneWarning, ...] = ()


@in_one_sandbox
async def save(
    ws: Workspace,
    record: Callable[[Ledger], None],
    *,
    account: Account | None = None,
    may_set_aside: bool = False,
) -> Saved:
    """Set the clone's branch to its work. It is safe to repeat, wherever it was cut short.

    Work that conflicts with what the owner did to the branch raises `NotReplayed`, unless it may
    be set aside. The `account` of a turn gives the message for what it left uncommitted.
    """
    return await _Save(ws, record, account, may_set_aside).run()


async def follow_branch(ws: Workspace) -> Ledger:
    """Return the ledger that fits the branch as it is now, for a workspace that holds no work."""
    if ws.ledger.going_to:
        ws = attrs.evolve(ws, ledger=await move_branch(ws))
    for move in await owners_moves(ws):
        if move.branch == ws.ledger.branch:
            ledger = await after_move(ws.owner(), ws.ledger, move)
            return attrs.evolve(ledger, own=await own_commits(ws, move.new))
    if ws.ledger.own is None and ws.ledger.branch and await ws.owner().present([ws.ledger.saved]):
        return attrs.evolve(ws.ledger, own=await own_commits(ws, ws.last_commit))
    return ws.ledger


@attrs.define
class _Save:
    """One save under way. It records the ledger before each step that a repeat must know of."""

    ws: Workspace
    record: Callable[[Ledger], None]
    account: Account | None
    may_set_aside: bool
    warnings: list[CloneWarning] = attrs.Factory(list)
    left_out: list[str] = attrs.Factory(list)
    left_commits: list[str] = attrs.Factory(list)  # whose changes are saved
    # They are learnt once, for all private-file filters.
    filters: dict[str, str | None] = attrs.Factory(dict)
    whole: WholeCommit | None = None

    async def run(self) -> Saved:
        """Commit what is uncommitted, follow the owner's changes, and move the branch."""
        if repair := await make_usable(self.ws):
            self.warnings.append(repair)
        unfinished = unfinished_operation(self.ws)
        shared = await self._shared()
        tip = (
            await return_to_own_branch(self.ws)
            or await work_left_by_head(self.ws)
            or await self._commit(shared, busy=bool(unfinished))
        )
        if not OBJECT_ID.fullmatch(tip):
            raise GitError("The workspace's git named no commit.")
        tip = await self._without_private_files(tip, shared)
        if self.ws.ledger.going_to:
            tip = await self._go_back(tip)
            unfinished = None
        if moves := await self._owners_moves():
            tip = await self._follow(tip, moves)
            shared = await self._shared()
        await hand_over(self.ws, tip, shared)
        offered = (*self.ws.ledger.offered, tip)
        own = await own_commits(self.ws, tip)
        self._write(attrs.evolve(self.ws.ledger, offered=offered, own=own))
        await self._set_branch(tip)
        ignored = await ignored_tops(self.ws)
        unsaved = await self._name_the_rest(ignored)
        if self.whole and self.whole.commit == tip:
            await note_as_saved(self.ws, self.whole, ignored)
        return Saved(tip, ignored, unsaved, unfinished, tuple(self.warnings))

    async def _name_the_rest(self, ignored: list[str]) -> str | None:
        """Record what the branch lacks, and say why the workspace must be kept, if it must."""
        work = list(dict.fromkeys([*self.left_out, *await work_beside_the_branch(self.ws)]))
        lacks = await find_lacks(self.ws, work, ignored)
        if lacks != self.ws.ledger.lacks:
            self._write(attrs.evolve(self.ws.ledger, lacks=lacks))
        return describe([*await states_of_git(self.ws), *work, *self.left_commits])

    async def _owners_moves(self) -> list[Move]:
        """List what the owner has moved, and warn if they deleted or renamed the branch."""
        ledger = self.ws.ledger
        if await branches_are_as_saved(self.ws):
            return []
        if await branch_is_gone(self.ws):
            fate = "deleted"
            if name := await new_name_of_branch(self.ws):
                # Commits on a branch of the owner's count as theirs, so no work is saved to it.
                self._write(
                    attrs.evolve(
                        self.ws.ledger,
                        left_behind={name: self.ws.last_commit, **ledger.left_behind},
                    )
                )
                fate = f"renamed to {name}, whose commits it follows"
            text = f"{ledger.branch} was {fate}. It was made again for the clone's work."
            self.warnings.append(CloneWarning(Warn.BRANCH_MOVED, text))
        return await owners_moves(self.ws)

    async def _go_back(self, tip: str) -> str:
        """Carry out an undo in the workspace, and return the work's new tip."""
        replayed = await move_workspace(self.ws, tip)
        if replayed.set_aside:
            self.warnings.append(CloneWarning(Warn.SET_ASIDE, replayed.set_aside))
        return replayed.commit

    async def _follow(self, tip: str, moves: list[Move]) -> str:
        """Replay the work on each of the owner's moves, and return its new tip."""
        await refresh(self.ws, *(move.new for move in moves))
        for move in moves:
            replayed = await replay(self.ws, move, tip, may_set_aside=self.may_set_aside)
            if replayed.set_aside:
                self.warnings.append(CloneWarning(Warn.SET_ASIDE, replayed.set_aside))
            ledger = await after_move(self.ws.trees(), self.ws.ledger, move)
            await note_owners_commits(self.ws, self.ws.trees(), move.old, move.new)
            self._write(ledger)
            tip = replayed.commit
        return tip

    async def _set_branch(self, tip: str) -> None:
        """Put `tip` on a branch of the owner's repository, and warn if that is a new one."""
        ws = self.ws
        former = self.ws.ledger.branch
        if former is None:
            await keep_base_trusted(ws.owner(), ws.id, ws.base.commit)
        branch = await set_branch(ws, tip)
        left_behind = {name: at for name, at in ws.ledger.left_behind.items() if name != branch}
        if former is not None and former != branch:
            # Work that gave up the owner's commits has parted from that branch for good.
            if not await drops_owners_commits(ws, ws.git(), ws.last_commit, tip):
                left_behind[former] = ws.last_commit
            text = (
                f"The work is now on {branch}, so that the owner's commits and files stay on "
                f"{former} as they are."
            )
            self.warnings.append(CloneWarning(Warn.BRANCH_MOVED, text))
        self._write(
            attrs.evolve(
                self.ws.ledger,
                branch=branch,
                saved=tip,
                offered=(),
                left_behind=left_behind,
                going_to=None,
            )
        )

    def _write(self, ledger: Ledger) -> None:
        """Store the ledger, and go on with it."""
        self.record(ledger)
        self.ws = attrs.evolve(self.ws, ledger=ledger)

    async def _shared(self) -> set[str]:
        """Return the tips that both sides have now. The owner's gc may have taken some."""
        ws = self.ws
        tips = {ws.base.commit, ws.last_commit, *ws.recall(GIVEN).values()}
        return await ws.git().present(await ws.owner().present(tips))

    async def _commit(self, shared: set[str], *, busy: bool) -> str:
        """Return HEAD, or a commit on top of it with what was left uncommitted."""
        ws = self.ws
        git = self.ws.git()
        merge_head = await git.commit_of("MERGE_HEAD") if busy else None
        merging = [merge_head] if merge_head else []
        read_at = await Moment.now(ws)
        async with own_index(ws) as index:
            snapshot = await snapshot_of(ws, index)
            known = shared & {ws.base.commit, ws.last_commit, *merging}
            private_files = PrivateFileFilter(ws, snapshot.tree, known, self.filters)
            tree = await private_files.apply(snapshot.tree, index.head, clean=False)
            self.left_out += [*snapshot.left_out, *private_files.left_out]
            self._note_what_stays(snapshot)
            # A turn that is about a secret may well quote it.
            account = None if private_files.left_out else self.account
            message = commit_message(ws.id, account, snapshot.installed)
            tip = await self._commit_of(tree, [index.head, *merging], message)
            # Moving HEAD would spoil a merge that the agent may yet finish.
            if tip != index.head and not busy:
                if tree != snapshot.tree:
                    await index.git("read-tree", "--reset", tip)
                await ws.run("mv", "-f", index.git.variables["GIT_INDEX_FILE"], ".git/index")
                await git("update-ref", "-m", "save uncommitted work", "HEAD", tip)
        if not (busy or self.left_out) and tree == snapshot.tree:
            self.whole = WholeCommit(tip, read_at)
        return tip

    def _note_what_stays(self, snapshot: Snapshot) -> None:
        """Remember what was past the limits, and name the installed folders."""
        if snapshot.held_back != HeldBack() or self.ws.recall(HELD_BACK):
            self.ws.note(HELD_BACK, attrs.asdict(snapshot.held_back))
        if snapshot.installed:
            folders = choices(snapshot.installed)[:300]
            text = f"Installed dependencies and caches were not saved: {folders}."
            self.warnings.append(CloneWarning(Warn.INSTALLED, text))

    async def _commit_of(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Commit a tree, unless the only parent or the saved commit is already just that."""
        git = self.ws.git()
        saved = self.ws.ledger.saved
        names = [f"{parents[0]}^{{tree}}"]
        if saved:  # its tree, and one parent more than it should have
            names.append(f"{saved}^{{tree}}")
            names += [f"{saved}^{number}" for number in range(1, len(parents) + 2)]
        first_tree, *of_saved = await git.resolve(names)
        if len(parents) == 1 and first_tree == tree:
            return parents[0]
        if saved and of_saved == [tree, *parents, None]:
            return saved
        return await git.commit_tree(tree, parents, message)

    async def _without_private_files(self, tip: str, shared: set[str]) -> str:
        """Return `tip`, or one commit in place of those that hold a file which must stay behind."""
        ws = self.ws
        git = self.ws.git()
        history = await git.history([tip], shared)
        if owners := await ws.owner().present(history):  # merged in from no branch or tag
            history = await git.history([tip], shared | owners)
        if not history:
            return tip
        edge = {parent for parents in history.values() for parent in parents} - history.keys()
        private_files = PrivateFileFilter(
            ws, tip, edge | (shared & {ws.base.commit, ws.last_commit}), self.filters
        )
        spoiled = await private_files.spoiled(history)
        if not spoiled:
            return tip
        earlier = await newest_before(git, history, set(spoiled))
        if await drops_owners_commits(ws, git, ws.last_commit, tip):
            parents = earlier or [ws.base.commit]  # on top of those, it would revert them
        else:  # on top of what was saved, so that a branch that was published only moves forward
            parents = await independent(git, [ws.last_commit, *earlier])
        tree = await private_files.apply(f"{tip}^{{tree}}", parents[0])
        self.left_out += private_files.left_out
        if secret := min(filter(ws.is_included, spoiled.values()), default=None):
            self.left_commits.append(
                f"its own commits, since one holds {secret} (their changes are saved)"
            )
        return await self._commit_of(await git("rev-parse", tree), parents, _SQUASH_MESSAGE)
