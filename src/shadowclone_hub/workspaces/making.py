"""Making, refreshing and removing a workspace."""

import contextlib
import os
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import put
from shadowclone_hub.base.text import choices, counted
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import GITLINK, Git, GitError
from shadowclone_hub.git.own_copy import is_own_copy
from shadowclone_hub.git.repository import require_files
from shadowclone_hub.git.store import leave
from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.checkpoints.authorship import SINCE_THE_START, end_command
from shadowclone_hub.workspaces.checkpoints.restoring import restore_open_checkpoint
from shadowclone_hub.workspaces.cut_merge import undo_cut_merge
from shadowclone_hub.workspaces.glancing import may_have_locks
from shadowclone_hub.workspaces.included import include_ignored_files
from shadowclone_hub.workspaces.mirror import Mirror, has_moved, is_connected
from shadowclone_hub.workspaces.snapshot import SUBMODULES, find_changes, own_index
from shadowclone_hub.workspaces.workspace import Layout, Workspace, in_one_sandbox, is_plain_in

_PARALLEL = {"checkout.workers": "4"}


@in_one_sandbox
async def make(ws: Workspace, commit: str) -> Layout:
    """Make a new workspace at `commit`, in place of whatever was there."""
    mirror = await Mirror.read(ws)
    await _require_commit(mirror, commit)
    put(ws.no_work_mark, b"")
    for folder in (ws.path, ws.side / "notes", ws.side / "modules"):
        await remove_folder(folder)
    ws.path.mkdir(parents=True)
    await mirror.choose_store()
    await mirror.create(commit)
    await ws.git().configured(_PARALLEL)("checkout", "-qf", "-B", mirror.branch, commit)
    await remove_folder(ws.path / ".git/lfs/objects")  # copies, which git-lfs can make again
    layout = _warning_of(await _with_submodules(ws, migration.NEW_LAYOUT), _lacking_history(mirror))
    layout = _warning_of(layout, await _lacking_content(mirror, commit))
    await _make_start_folder(ws)
    return attrs.evolve(layout, included=await include_ignored_files(ws))


@in_one_sandbox
async def check_out(ws: Workspace, commit: str) -> Layout:
    """Move a new workspace to the commit that the agent starts from, after any setup."""
    git = ws.git().configured(_PARALLEL)
    layout = ws.layout or Layout()
    if await git.commit_of("HEAD") != commit:
        mirror = await Mirror.read(ws)
        await _require_commit(mirror, commit)
        await mirror.update(commit)
        try:
            await git("checkout", "-q", "-B", mirror.branch, commit)
        except GitError as error:
            if "would be overwritten" not in error.said and "would lose" not in error.said:
                raise
            await git("checkout", "-qf", "-B", mirror.branch, commit)  # over the setup's changes
        layout = _warning_of(await _with_submodules(ws, layout), _lacking_history(mirror))
        await _make_start_folder(ws)
    await end_command(ws, began=SINCE_THE_START)
    ws.no_work_mark.unlink(missing_ok=True)
    return layout


@in_one_sandbox
async def set_setup_apart(ws: Workspace) -> CloneWarning | None:
    """Record what a setup left that git would save, and return a warning if there is any.

    It is called after `check_out`.
    """
    async with own_index(ws) as index:
        changes = await find_changes(index, ws.is_included)
    paths = {*changes.tracked, *changes.new}
    if not paths:
        return None
    await end_command(ws, began=SINCE_THE_START, setup_files=paths)
    tops = choices("".join(path.partition("/")[:2]) for path in paths)[:200]
    return CloneWarning(
        Warn.SETUP_FILES,
        f"The setup changed {counted(len(paths), 'file')} that git does not ignore ({tops}). "
        "Those are saved only if the agent changes or adds them.",
    )


@in_one_sandbox
async def refresh(ws: Workspace, *commits: str) -> Layout:
    """Bring in the owner's refs as they are now, and `commits`. No process of the clone runs."""
    warning = await make_usable(ws)
    mirror = await Mirror.read(ws)
    await mirror.update(*commits)
    layout = await _with_submodules(ws, ws.layout or Layout())
    return _warning_of(layout, warning, _lacking_history(mirror))


def _warning_of(layout: Layout, *warnings: CloneWarning | None) -> Layout:
    """Return the layout with those of these warnings that it lacks."""
    every = dict.fromkeys([*layout.warnings, *filter(None, warnings)])
    return attrs.evolve(layout, warnings=tuple(every))


async def _lacking_content(mirror: Mirror, commit: str) -> CloneWarning | None:
    """Warn of Git LFS in a URL's copy. `repo add` refuses that, but it may come later."""
    if not (is_own_copy(mirror.settings) and await lfs.is_used(mirror.owner, commit)):
        return None
    return CloneWarning(
        Warn.WORKSPACE,
        "Its Git LFS files are only pointers, since a repository that was added by URL has none "
        "of their content. Clone it with git, and add that folder instead.",
    )


def _lacking_history(mirror: Mirror) -> CloneWarning | None:
    """Warn of a partial clone. The owner's git fetches what it lacks, and a clone's cannot."""
    filters = [key for key in mirror.settings if key.endswith(".partialclonefilter")]
    if not filters:
        return None
    remote = filters[0].removeprefix("remote.").rpartition(".")[0]
    return CloneWarning(
        Warn.PARTIAL_CLONE,
        "Your repository is a partial clone, so `git blame`, `log -p` and the like fail in the "
        "workspace on old files that you have not fetched. To fetch them all, run there: "
        f"git config --unset {filters[0]} && git fetch --refetch {remote}",
    )


async def make_usable(ws: Workspace) -> CloneWarning | None:
    """Put right what a killed runner or a careless hand left, and warn if commits were lost."""
    ws.require()
    await restore_open_checkpoint(ws)
    if ws.has_git():
        await _remove_stale_locks(ws)
        await _reconnect(ws)
        await undo_cut_merge(ws)
        return None
    mirror = await Mirror.read(ws)
    await _require_commit(mirror, ws.last_commit)
    await mirror.create(ws.last_commit)
    await ws.git()("reset", "-q", ws.last_commit, "--")
    await _reconnect(ws)
    return CloneWarning(
        Warn.WORKSPACE,
        f"The workspace's .git was deleted or replaced, so it was made again at "
        f"{ws.last_commit[:12]}. The files are as they were, but later commits are not in it.",
    )


@in_one_sandbox
async def follow_home(ws: Workspace) -> None:
    """Let git work there again, if the hub's home has moved. No process of the clone runs."""
    if has_moved(ws) and ws.has_git():
        await _reconnect(ws)


async def remove(ws: Workspace) -> None:
    """Remove the workspace, its side folder, and its store if no other clone uses that."""
    with contextlib.suppress(OSError):  # it must work on a full disk too
        put(ws.no_work_mark, b"")
    await remove_folder(ws.path)
    await remove_folder(ws.side)
    await leave(ws.store)


async def _reconnect(ws: Workspace) -> None:
    """Let the workspace and its submodules read the store again, where they cannot."""
    for inside in ("", *ws.submodules):
        if is_connected(ws, inside):
            continue
        if not inside or (ws.has_git(inside) and (ws.repository / inside / ".git").exists()):
            placed = ws.recall(SUBMODULES).get(inside)
            commits = [placed] if placed else []
            mirror = await Mirror.read(ws, inside)
            await mirror.reconnect(*commits)
        else:
            await migration.drop_owners_objects(ws, inside)


async def _gitlinks(git: Git) -> dict[str, str]:
    """Return each submodule's path in the index, with its commit."""
    entries = (entry.split("\t", 1) for entry in await git.paths("ls-files", "--stage"))
    return {path: facts.split()[1] for facts, path in entries if facts.startswith(GITLINK)}


async def _require_commit(mirror: Mirror, commit: str) -> None:
    """Raise unless the owner's repository has this commit and its files."""
    owner = mirror.owner
    if await owner.commit_of(commit) is None:
        raise OwnerError(f"{owner.folder} no longer has the commit {commit}. Start a new clone.")
    await require_files(owner, mirror.settings, commit, commit[:12])


async def _make_start_folder(ws: Workspace) -> None:
    if not ws.policy.start.is_dir():  # a registered subfolder that this commit lacks
        await ws.run("mkdir", "-p", "--", ws.policy.start)


async def _remove_stale_locks(ws: Workspace) -> None:
    """Remove the lock files that a killed git left."""
    if not await may_have_locks(ws.path / ".git"):
        return
    await ws.run(
        *("find", ".git", "-path", ".git/objects", "-prune", "-o"),
        *("-name", "*.lock", "!", "-name", "index-*", "-type", "f", "-exec", "rm", "-f", "{}", "+"),
    )


async def _with_submodules(ws: Workspace, layout: Layout) -> Layout:
    """Fill or refresh all submodules, and return the layout with them in it."""
    placed = ws.recall(SUBMODULES)
    before = dict(placed)
    warnings = await _fill_submodules(ws, "", placed)
    if placed != before:
        ws.note(SUBMODULES, placed)
    submodules = tuple(sorted({*layout.submodules, *placed}))
    return attrs.evolve(layout, submodules=submodules, warnings=tuple(warnings))


async def _fill_submodules(
    ws: Workspace, inside: str, placed: dict[str, str]
) -> list[CloneWarning]:
    """Fill or refresh each submodule from the owner's copy, and warn of those that cannot be."""
    if not os.path.lexists(ws.path / inside / ".gitmodules"):
        return []
    # The commit may be a clone's, so only what the owner also calls a submodule is shared.
    known = await _gitlinks(ws.owner(inside))
    warnings = []
    for name, commit in sorted((await _gitlinks(ws.git(inside))).items()):
        path = str(Path(inside, name))
        checked_out = name in known and (ws.repository / path / ".git").exists()
        if not (checked_out and await ws.owner(path).commit_of(commit)):
            warnings.append(CloneWarning(Warn.WORKSPACE, _why_unfilled(ws, path)))
        elif await _fill_submodule(ws, path, commit, placed):
            warnings += await _fill_submodules(ws, path, placed)
    return warnings


def _why_unfilled(ws: Workspace, path: str) -> str:
    if not (ws.repository / ".git").exists():
        return (
            f"The submodule {path} is not filled, since the repository has no checkout, as when "
            "it was added by URL. Add a folder made with `git clone --recurse-submodules` instead."
        )
    return (
        f"The submodule {path} is not filled, since {ws.repository} lacks its commit. "
        "To fetch it, run `git submodule update --init --recursive` there."
    )


async def _fill_submodule(ws: Workspace, path: str, commit: str, placed: dict[str, str]) -> bool:
    """Put one submodule at `commit` unless it holds work, and tell whether it is filled."""
    folder = ws.path / path
    git = ws.git(path).configured(_PARALLEL)
    if ws.has_git(path):
        mirror = await Mirror.read(ws, path)
        await mirror.update(commit)
        untouched = await git.commit_of("HEAD") == placed.get(path)
        if placed.get(path) == commit or not untouched or await git("status", "--porcelain"):
            return True
    elif is_plain_in(ws.path, folder) and folder.is_dir() and not any(folder.iterdir()):
        mirror = await Mirror.read(ws, path)
        await mirror.create(commit)
    else:
        return False
    await git("checkout", "-qf", "--detach", commit)
    placed[path] = commit
    return True
