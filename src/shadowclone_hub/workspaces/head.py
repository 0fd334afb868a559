"""Putting HEAD back on the clone's own branch, wherever the agent left it."""

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.git.command import DIFF, nul_separated
from shadowclone_hub.git.repository import HEADS
from shadowclone_hub.workspaces.branch import branch_of, name_beside
from shadowclone_hub.workspaces.ignored_paths import IGNORED
from shadowclone_hub.workspaces.mirrored_refs import GIVEN
from shadowclone_hub.workspaces.snapshot import find_changes, own_index, snapshot_of
from shadowclone_hub.workspaces.unfinished import unfinished_operation, work_left_by_head
from shadowclone_hub.workspaces.workspace import Workspace


async def return_to_own_branch(ws: Workspace) -> str | None:
    """Put HEAD on the clone's branch, which first follows it if the work went on there.

    An unfinished merge or the like keeps HEAD where it is. If that is away from the work, this
    returns the commit to save in its place.
    """
    git = ws.git()
    names = [HEADS + name for name in (branch_of(ws.id), name_beside(ws.id))]
    current = await git.ask("symbolic-ref", "-q", "HEAD")
    if current in names:
        return None
    head, blocker, usual, beside = await git.resolve(["HEAD", f"{HEADS}shadowclone", *names])
    name = names[1] if beside or blocker else names[0]
    own = beside or usual or await git.commit_of(ws.last_commit) or ws.base.commit
    if unfinished_operation(ws):
        at = await work_left_by_head(ws) or head
        return None if at and await _goes_on_from(ws, own, at) else own
    if head is None:
        await _leave_orphan(ws, own)
    elif await _goes_on_from(ws, own, head) and not await _is_only_a_visit(ws, own, head):
        own = head
    else:
        if current is None and not await _is_given(ws, head):  # or its commits would be lost
            await git("update-ref", f"{HEADS}left-{head[:12]}", head)
        await _switch_files(ws, head, own)
    await git("update-ref", name, own)
    await git("symbolic-ref", "-m", "return to the clone's branch", "HEAD", name)
    return None


async def _goes_on_from(ws: Workspace, own: str, head: str) -> bool:
    """Tell whether `head` holds all that the clone has done on its branch."""
    git = ws.git()
    return await git.holds(head, own) or await git.holds(ws.base.commit, own)


async def _is_only_a_visit(ws: Workspace, own: str, head: str) -> bool:
    """Tell whether the agent is on another commit of the owner's, and has changed nothing there."""
    if head == own or not await _is_given(ws, head):
        return False
    async with own_index(ws) as index:
        snapshot = await snapshot_of(ws, index)
    return snapshot.tree == await ws.git()("rev-parse", f"{head}^{{tree}}")


async def _is_given(ws: Workspace, commit: str) -> bool:
    git = ws.git()
    given = await git.present([ws.base.commit, *ws.recall(GIVEN).values()])
    return not await git.history([commit], given)


async def _switch_files(ws: Workspace, head: str, own: str) -> None:
    """Check `own` out. Uncommitted changes come along, but those in the way go into a stash."""
    git = ws.git()
    async with own_index(ws) as index:
        changes = await find_changes(index, ws.is_included)
    # A checkout overwrites these without a word.
    ignored = await git.paths(*IGNORED)
    differing = set(await ws.trees().paths(*DIFF, "--name-only", head, own))
    folders = {folder for path in differing for folder in folders_of(path)}
    if in_the_way := {
        path
        for path in (*changes.tracked, *changes.new, *ignored)
        if path in folders or not differing.isdisjoint((path, *folders_of(path)))
    }:
        # git can name only what its index has, and would stash all else that is staged.
        await git("read-tree", "--reset", head)
        await git.given(GIT_LITERAL_PATHSPECS="1")(
            *("stash", "push", "-q", "--all"),
            *("--pathspec-from-file=-", "--pathspec-file-nul"),
            stdin=nul_separated(in_the_way),
        )
    await git("checkout", "-q", "--detach", own)


async def _leave_orphan(ws: Workspace, own: str) -> None:
    """Bring back the files that `git switch --orphan` removed, and leave the others as they are."""
    git = ws.git()
    await git("read-tree", "--reset", own)
    missing = await git.paths("ls-files", "--deleted")
    await git("checkout-index", "-z", "--stdin", stdin=nul_separated(missing))
