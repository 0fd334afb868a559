"""What the owner does to a clone's branch stands: the workspace follows it.

The work since the last save is replayed on the branch's new tip, as a difference between two
trees. So no commit that the owner took out comes back, and a replay that was cut short can be
repeated: both sides then hold the same change, which merges cleanly.
"""

import re
from collections.abc import Collection

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices
from shadowclone_hub.git.command import DIFF, Git, GitError
from shadowclone_hub.git.trial_merge import merged_tree
from shadowclone_hub.workspaces.checkpoints.authorship import untouched_setup_files
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Ledger, Workspace, in_one_sandbox

_MOST_DROPPED = 100
_MOST_SUBJECTS = 50


class NotReplayed(OwnerError):
    """The work could not follow the owner's change. The branch and workspace are as they were."""


@attrs.frozen
class Move:
    """The owner has moved a branch that held the clone's work."""

    branch: str
    old: str
    new: str


@attrs.frozen
class Replayed:
    """The work as it stands on the owner's new tip."""

    commit: str
    set_aside: str | None = None  # a sentence, if some of the work had to give way


async def owners_moves(ws: Workspace) -> list[Move]:
    """List the branches with the clone's work that the owner has moved, the clone's own first.

    One that they renamed is listed under its new name.
    """
    ledger = ws.ledger
    if ledger.branch is None or ledger.saved is None:
        return []
    known = {ledger.branch: ledger.saved, **ledger.left_behind}
    tips = await _tips_of(ws, known)
    if gone := [name for name, tip in tips.items() if tip is None]:
        renamed = {new: known[name] for name in gone for new in await _new_names(ws, name)}
        known |= {name: old for name, old in renamed.items() if name not in known}
        tips = await _tips_of(ws, known)
    return [
        Move(name, known[name], tip)
        for name, tip in tips.items()
        if tip is not None and tip != known[name] and tip not in ledger.offered
    ]


async def branches_are_as_saved(ws: Workspace) -> bool:
    """Tell that the owner has moved or removed no branch with the work, as is usual, by one git."""
    ledger = ws.ledger
    if ledger.branch is None or ledger.saved is None:
        return ledger.branch is None
    known = {ledger.branch: ledger.saved, **ledger.left_behind}
    return await _tips_of(ws, known) == known


async def _tips_of(ws: Workspace, branches: Collection[str]) -> dict[str, str | None]:
    tips = await ws.owner().resolve([f"refs/heads/{name}" for name in branches])
    return dict(zip(branches, tips, strict=True))


async def branch_is_gone(ws: Workspace) -> bool:
    """Tell whether the owner has deleted or renamed the clone's branch."""
    branch = ws.ledger.branch
    return branch is not None and await ws.owner().commit_of(f"refs/heads/{branch}") is None


async def new_name_of_branch(ws: Workspace) -> str | None:
    """Return the name that the owner gave the clone's branch."""
    names = await _new_names(ws, ws.ledger.branch) if ws.ledger.branch else []
    # It may have been renamed before, and made again.
    return min(names, key=lambda name: name in ws.ledger.left_behind, default=None)


async def _new_names(ws: Workspace, branch: str) -> list[str]:
    """List the branches that once had this name, which their reflogs record."""
    owner = ws.owner()
    branches = await owner.refs("refs/heads")
    renaming = f"--grep-reflog=renamed refs/heads/{branch} to "
    entries = await owner.reflogs(branches, "-F", renaming, "--format=%gD")
    return [entry.rpartition("@{")[0].removeprefix("refs/heads/") for entry in entries]


@in_one_sandbox
async def needs_replay(ws: Workspace) -> bool:
    """Tell whether the owner did more than add commits, which `take_in` merges."""
    if ws.ledger.going_to:
        return True
    if unfinished_operation(ws):
        return False  # the agent finishes that first
    for move in await owners_moves(ws):
        if move.branch != ws.ledger.branch or not await _only_added(ws.owner(), move):
            return True
    return await branch_is_gone(ws)


async def after_move(git: Git, ledger: Ledger, move: Move) -> Ledger:
    """Return the ledger as it is once the work stands on the new tip."""
    if move.branch == ledger.branch:
        ledger = attrs.evolve(ledger, saved=move.new, offered=())
    else:
        ledger = attrs.evolve(ledger, left_behind={**ledger.left_behind, move.branch: move.new})
    if not await git.present([move.old]):
        return attrs.evolve(ledger, rewritten=True, rewrites=ledger.rewrites + 1)
    taken_out = await git.history([move.old], [move.new])
    brought = await git.history([move.new], [move.old])
    oldest = [each for each, parents in taken_out.items() if taken_out.keys().isdisjoint(parents)]
    dropped = [each for each in (*ledger.dropped, *oldest) if each not in brought]
    if move.new != ledger.placed:
        rewrites = ledger.rewrites + bool(taken_out)
        ledger = attrs.evolve(ledger.with_owners(brought), rewrites=rewrites, placed=None)
    rewritten = ledger.rewritten or bool(taken_out)
    return attrs.evolve(ledger, dropped=tuple(dropped[-_MOST_DROPPED:]), rewritten=rewritten)


async def replay(ws: Workspace, move: Move, work: str, *, may_set_aside: bool) -> Replayed:
    """Put `work` on the new tip, in the workspace too.

    With `may_set_aside`, a file that conflicts is as the owner has it, and the clone's version
    goes to a side branch.
    """
    git = ws.trees()
    if not await git.present([move.old]):  # a later workspace, which never had that branch's work
        return Replayed(work)
    only_added = await _only_added(git, move)
    if await _stands_on_new_tip(git, move, work, only_added=only_added):
        return Replayed(work)
    if name := unfinished_operation(ws):
        raise NotReplayed(
            f"The owner has changed {move.branch} while a {name} is unfinished in the workspace. "
            "`send` has the agent finish it."
        )
    tree, conflicts = await _merged_tree(git, move, work)
    if conflicts and not may_set_aside:
        raise NotReplayed(
            f"The owner has changed {move.branch}, and the work since the last save conflicts with "
            f"that in {choices(conflicts)[:300]}. `send` goes on from the owner's version."
        )
    if conflicts:
        tree = await _with_files_of(ws, tree, move.new, conflicts)
    parents = await _parents(ws, move, work, only_added=only_added)
    commit = await _commit(git, move, work, tree, parents)
    sentence = await _set_aside(ws, commit, work, conflicts) if conflicts else None
    await _check_out(ws, move, work, commit)
    return Replayed(commit, sentence)


async def _only_added(git: Git, move: Move) -> bool:
    """Tell whether the owner only added commits, and took none out."""
    return bool(await git.present([move.old])) and await git.holds(move.new, move.old)


async def _stands_on_new_tip(git: Git, move: Move, work: str, *, only_added: bool) -> bool:
    """Tell whether the work already holds the new tip, and nothing that the owner took out."""
    if not await git.holds(work, move.new):
        return False
    if only_added:
        return True
    # If the owner only went back, the work holds the new tip whatever else it holds.
    went_back = await git.holds(move.old, move.new)
    return not went_back and not await git.holds(work, move.old)


async def _merged_tree(git: Git, move: Move, work: str) -> tuple[str, list[str]]:
    """Merge the owner's change with the work, and return the tree and the paths that conflict."""
    trees = await git("rev-parse", *(f"{each}^{{tree}}" for each in (move.old, move.new, work)))
    old, new, ours = trees.split()
    if ours in (old, new):
        return new, []
    if new == old:
        return ours, []
    # git 2.38 takes no merge base, so it is given three commits in which there is only this one.
    base = await git("commit-tree", old, "-m", "As last saved")
    sides = [await git("commit-tree", tree, "-p", base, "-m", "Since") for tree in (new, ours)]
    merged = await merged_tree(git, *sides)
    if merged is None:
        raise NotReplayed(
            f"The owner has changed {move.branch}, and putting newer work on top of that takes "
            "git 2.38. Upgrade git, and then `send`."
        )
    return merged


async def _parents(ws: Workspace, move: Move, work: str, *, only_added: bool) -> list[str]:
    """Choose the replayed commit's parents, so that nothing comes back that was taken out."""
    git = ws.trees()
    if await git.holds(work, move.old):
        return [work, move.new] if only_added and work != move.old else [move.new]
    if move.branch == ws.ledger.branch:
        return [move.new]
    if only_added:
        return [work]
    # Each side has rewritten what the other still holds, so only what they share is safe.
    return [await git.ask("merge-base", work, move.new) or move.new]


async def _commit(git: Git, move: Move, work: str, tree: str, parents: list[str]) -> str:
    """Commit the replayed tree, unless its only parent already has just that."""
    first, *others = parents
    if not others and tree == await git("rev-parse", f"{first}^{{tree}}"):
        return first
    since = (work, f"^{move.old}", f"^{move.new}", f"^{first}", "--")
    subjects = await git.paths("log", "--first-parent", "--format=%s", f"-{_MOST_SUBJECTS}", *since)
    listing = "".join(f"\n- {subject}" for subject in reversed(subjects))
    message = f"Follow the owner's changes to {move.branch}\n{listing}\n".rstrip() + "\n"
    return await git.commit_tree(tree, parents, message)


async def _set_aside(ws: Workspace, commit: str, work: str, conflicts: Collection[str]) -> str:
    """Put the clone's version of the conflicting files on a side branch, and say so."""
    git = ws.trees()
    branch = f"set-aside-{work[:8]}"
    tree = await _with_files_of(ws, commit, work, conflicts)
    aside = await git.commit_tree(tree, [commit], "Changes that gave way to the owner's\n")
    await git("update-ref", f"refs/heads/{branch}", aside)
    return (
        f"Unsaved changes to {choices(conflicts)[:300]} conflict with what the owner did to the "
        f"branch. The owner's version stands, and those changes are on {branch} in the workspace."
    )


async def _with_files_of(ws: Workspace, tree: str, other: str, paths: Collection[str]) -> str:
    """Return `tree` with these paths as `other` has them."""
    differences = await ws.trees().entries(*DIFF, tree, other)
    return await ws.changed_tree(tree, [entry for entry in differences if entry.path in paths])


async def _check_out(ws: Workspace, move: Move, work: str, commit: str) -> None:
    """Move the workspace from `work` to `commit`.

    Only the files that differ are touched, since HEAD may hold some that are never saved.
    """
    git = ws.git()
    head = await git.commit_of("HEAD") or work
    differences = await ws.trees().entries(*DIFF, work, commit)
    setup_files = await untouched_setup_files(ws) & {entry.path for entry in differences}
    if setup_files:
        await ws.remove_files(setup_files)
    await git("read-tree", "--reset", head)
    await git.ask("update-index", "-q", "--refresh")
    try:
        await git("read-tree", "-m", "-u", head, await ws.changed_tree(head, differences))
    except GitError as error:
        if not re.search("would be (overwritten|removed)|not uptodate|would lose", error.said):
            raise
        raise NotReplayed(
            f"The owner has changed {move.branch}, and a file that only the workspace holds is in "
            f"the way. Move it, and then `send`. {error}"
        ) from None
    await git("reset", "-q", commit, "--")
