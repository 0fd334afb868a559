"""Getting a workspace's work into the owner's repository, and naming what could not go."""

import os
from collections.abc import Callable, Sequence

import attrs

from shadowclone_hub.workspaces import lfs
from shadowclone_hub.workspaces.branch import drops_owners_commits, set_branch
from shadowclone_hub.workspaces.git import (
    OBJECT_ID,
    PACK,
    GitError,
    independent,
    newest_before,
    revisions,
)
from shadowclone_hub.workspaces.leftovers import describe, find_leftovers
from shadowclone_hub.workspaces.making import make_usable
from shadowclone_hub.workspaces.mirror import GIVEN
from shadowclone_hub.workspaces.provenance import is_clones_branch, mark_base
from shadowclone_hub.workspaces.screen import Screen
from shadowclone_hub.workspaces.snapshot import own_index, snapshot_of
from shadowclone_hub.workspaces.source import spellings
from shadowclone_hub.workspaces.unfinished import set_aside, unfinished_operation
from shadowclone_hub.workspaces.workspace import MOST_OWN_COMMITS, Ledger, Workspace

_SQUASH_MESSAGE = (
    "Save work as one commit\n\nThe clone's own commits hold a file that may not be stored in "
    "clear.\n"
)


@attrs.frozen
class Saved:
    commit: str
    unsaved: str | None = None  # what only the workspace holds, as a sentence
    unfinished: str | None = None  # a "merge" or "rebase" that is under way: the work is not done
    remark: str | None = None  # a repair or a change of branch that the owner should hear of


async def save(ws: Workspace, record: Callable[[Ledger], None]) -> Saved:
    """Set the clone's branch to its work. It is safe to repeat, wherever it was cut short."""
    return await _Save(ws, record).run()


@attrs.define
class _Save:
    ws: Workspace
    record: Callable[[Ledger], None]
    left_out: list[str] = attrs.Factory(list)
    filters: dict[str, str | None] = attrs.Factory(dict)  # learnt once, for both screens

    async def run(self) -> Saved:
        remark = await make_usable(self.ws)
        unfinished, shared = unfinished_operation(self.ws), await self._shared()
        tip = await set_aside(self.ws) or await self._commit(shared, busy=bool(unfinished))
        if not OBJECT_ID.fullmatch(tip):
            raise GitError("The workspace's git named no commit.")
        tip = await self._screened(tip, shared)
        await self._transfer(tip, shared)
        offered = (*self.ws.ledger.offered, tip)
        self._write(offered=offered, own=await self._own_commits(tip))
        if self.ws.ledger.branch is None:
            await mark_base(self.ws.owner(), self.ws.id, self.ws.base.commit)
        former, branch = self.ws.ledger.branch, await set_branch(self.ws, tip)
        self._write(branch=branch, saved=tip, offered=())
        if former not in (None, branch):
            moved = f"The work is now on {branch}, so that the owner's commits and files stay on"
            remark = f"{remark or ''} {moved} {former} as they are.".lstrip()
        leftovers = list(dict.fromkeys([*self.left_out, *await find_leftovers(self.ws)]))
        return Saved(tip, describe(leftovers), unfinished, remark)

    def _write(self, **changes: object) -> None:
        ledger = attrs.evolve(self.ws.ledger, **changes)  # type: ignore[arg-type]
        self.record(ledger)
        self.ws = attrs.evolve(self.ws, ledger=ledger)

    async def _shared(self) -> set[str]:
        """Tips that both sides have now. The owner's gc may have taken some since."""
        ws = self.ws
        tips = {ws.base.commit, ws.last_commit, *ws.recall(GIVEN).values()}
        return await ws.git().present(await ws.owner().present(tips))

    async def _commit(self, shared: set[str], *, busy: bool) -> str:
        """HEAD, or a commit of what was left uncommitted on top of it."""
        ws, git = self.ws, self.ws.git()
        merging = [commit] if busy and (commit := await git.commit_of("MERGE_HEAD")) else []
        async with own_index(ws) as index:
            snapshot = await snapshot_of(ws, index)
            known = shared & {ws.base.commit, ws.last_commit, *merging}
            screen = Screen(ws, snapshot.tree, known, self.filters)
            tree = await screen.apply(snapshot.tree, index.head, clean=False)
            self.left_out += [*snapshot.left_out, *screen.left_out]
            # A task that is about a secret may well quote it.
            task = "" if screen.left_out else f", working on: {ws.title}".replace("\0", " ")
            message = f"Save uncommitted work\n\nClone {ws.id} left this in its workspace{task}\n"
            tip = await self._commit_of(tree, [index.head, *merging], message)
            # Moving HEAD would spoil a merge that the agent may yet finish.
            if tip != index.head and not busy:
                await index.git("read-tree", "--reset", tip)
                await ws.run("mv", "-f", index.git.variables["GIT_INDEX_FILE"], ".git/index")
                await git("update-ref", "-m", "save uncommitted work", "HEAD", tip)
            if tip not in (index.head, ws.ledger.saved):
                self._write(
                    new_files=ws.ledger.new_files + snapshot.new_files,
                    new_bytes=ws.ledger.new_bytes + snapshot.new_bytes,
                )
        return tip

    async def _commit_of(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A new commit, unless the only parent or the saved commit is already just that."""
        git, saved = self.ws.git(), self.ws.ledger.saved
        parts = ("{tree}", *range(1, len(parents) + 2)) if saved else ()
        first_tree, *of_saved = await git.resolve(
            [f"{parents[0]}^{{tree}}", *(f"{saved}^{part}" for part in parts)]
        )
        if len(parents) == 1 and first_tree == tree:
            return parents[0]
        if saved and of_saved == [tree, *parents, None]:
            return saved
        options = [word for parent in parents for word in ("-p", parent)]
        return await git("commit-tree", tree, *options, stdin=message.encode(errors="replace"))

    async def _screened(self, tip: str, shared: set[str]) -> str:
        """`tip`, or one commit in place of those that hold a file which must stay behind."""
        ws, git = self.ws, self.ws.git()
        history = await git.history([tip], shared)
        if owners := await ws.owner().present(history):  # merged in from no branch or tag
            history = await git.history([tip], shared | owners)
        if not history:
            return tip
        edge = {parent for parents in history.values() for parent in parents} - history.keys()
        screen = Screen(ws, tip, edge | (shared & {ws.base.commit, ws.last_commit}), self.filters)
        if not (spoiled := await screen.spoiled(history)):
            return tip
        earlier = await newest_before(git, history, set(spoiled))
        if await drops_owners_commits(ws, git, ws.last_commit, tip):
            parents = earlier or [ws.base.commit]  # on top of those, it would revert them
        else:  # on top of what was saved, so that a branch that was published only moves forward
            parents = await independent(git, [ws.last_commit, *earlier])
        tree = await screen.apply(f"{tip}^{{tree}}", parents[0])
        self.left_out += screen.left_out
        if secret := min(filter(ws.is_included, spoiled.values()), default=None):
            self.left_out.append(
                f"its own commits, since one holds {secret} (their changes are saved)"
            )
        return await self._commit_of(await git("rev-parse", tree), parents, _SQUASH_MESSAGE)

    async def _transfer(self, tip: str, shared: set[str]) -> None:
        """As a pack, so that the owner's git never looks into the workspace and takes no ref."""
        ws = self.ws
        if tip in shared:
            return
        await self._transfer_lfs_content(tip, shared)
        with ws.temporary_file() as pack:
            await ws.trees()(*PACK, stdin=revisions([tip], shared), stdout=pack)
            pack.seek(0)
            await ws.owner()("index-pack", "--stdin", "--strict", stdin=pack)

    async def _transfer_lfs_content(self, tip: str, shared: set[str]) -> None:
        ws = self.ws
        stores = [ws.path / ".git/lfs/objects", *(shelf.content for shelf in ws.shelves())]
        if not any(map(os.path.lexists, stores)):
            return
        owners = await lfs.owners_store(ws.owner())
        for oid in await lfs.pointed_at(ws.git(), [tip], shared):
            sources = [file for store in stores if (file := lfs.place_of(store, oid)).is_file()]
            if sources and not lfs.place_of(owners, oid).exists():
                async with lfs.arriving(owners, oid) as draft:
                    await ws.run("cat", sources[0], stdout=draft)

    async def _own_commits(self, tip: str) -> tuple[str, ...]:
        """Told apart now, since after a fast-forward nothing shows whose a commit was."""
        ws, owner = self.ws, self.ws.owner()
        refs = await owner.refs("refs/heads", "refs/remotes", "refs/tags")
        others = {
            ref.object
            for name, ref in refs.items()
            if not is_clones_branch(name) or name in spellings(ws.base.ref)
        }
        start, own = await owner.present([ws.base.commit]), ws.ledger.own
        if own is None:
            inherited = await owner.present([ws.ledger.saved])
            own = tuple(await owner.history(inherited, start)) if start else ()
        new = await owner.history([tip], others | start)
        return tuple(dict.fromkeys([*own, *new]))[-MOST_OWN_COMMITS:]
