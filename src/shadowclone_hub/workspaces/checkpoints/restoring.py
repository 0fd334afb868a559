"""Taking a checkpoint of a workspace and restoring it. No process of the clone runs meanwhile."""

import secrets
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.git.command import nul_separated
from shadowclone_hub.workspaces.checkpoints import authorship, git_folder, untracked
from shadowclone_hub.workspaces.checkpoints.authorship import Checkpoint
from shadowclone_hub.workspaces.mirror import Mirror
from shadowclone_hub.workspaces.snapshot import find_changes, own_index
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox, is_plain_in

_ROUNDS = 20


@in_one_sandbox
async def take_checkpoint(ws: Workspace) -> str:
    """Record the workspace's state, and return the id by which it is restored.

    An earlier checkpoint that is still open is restored first.
    """
    ws.require()
    await restore_open_checkpoint(ws)
    uncommitted = {}
    for inside in filter(ws.has_git, ("", *ws.submodules)):
        folder = ws.path / inside / ".git"
        await trio.to_thread.run_sync(git_folder.back_up, folder, _backup_of(ws, inside))
        changed, new = await _uncommitted(ws, inside)
        uncommitted[inside] = sorted(changed | new)
    time = await authorship.file_system_time(ws)
    checkpoint = Checkpoint(secrets.token_hex(8), time, uncommitted)
    await authorship.begin_command(ws, checkpoint)
    return checkpoint.id


@in_one_sandbox
async def restore_checkpoint(ws: Workspace, checkpoint_id: str) -> list[str]:
    """Undo what was done since a checkpoint, and return the paths that were put back.

    It can be repeated wherever it was cut short. Once it has ended, a repeat does nothing.
    """
    checkpoint = authorship.open_checkpoint(ws)
    if checkpoint is None or checkpoint.id != checkpoint_id:
        return []
    return await _restore(ws, checkpoint)


@in_one_sandbox
async def spare_new_files(ws: Workspace) -> None:
    """Have the files that are new since the open checkpoint stay, as the setup's."""
    checkpoint = authorship.open_checkpoint(ws)
    if checkpoint and "" in checkpoint.uncommitted and ws.has_git():
        _, new = await _uncommitted(ws, "")
        authorship.spare_setup_files(ws, checkpoint, new - {*checkpoint.uncommitted[""]})


async def restore_open_checkpoint(ws: Workspace) -> None:
    """Restore the checkpoint that a killed runner left open, if there is one."""
    if checkpoint := authorship.open_checkpoint(ws):
        await _restore(ws, checkpoint)


async def _restore(ws: Workspace, checkpoint: Checkpoint) -> list[str]:
    ws.require()
    undone = []
    for inside, uncommitted in checkpoint.uncommitted.items():
        if not is_plain_in(ws.path, ws.path / inside):
            continue  # its parent's files were put back first, so this is no submodule now
        moved = await _restore_git_folder(ws, inside)
        paths = await _restore_files(ws, inside, kept=set(uncommitted))
        undone += [str(Path(inside, path)) for path in (*moved, *paths)]
    undone += await untracked.put_untracked_back(ws, checkpoint)
    await authorship.end_command(ws, began=checkpoint.time)
    await untracked.renew_authorship(ws)
    for inside in checkpoint.uncommitted:
        await trio.to_thread.run_sync(remove_tree, _backup_of(ws, inside))
    return sorted(set(undone))


def _backup_of(ws: Workspace, inside: str) -> Path:
    """Return where a checkpoint keeps its copy of the workspace's or a submodule's `.git`."""
    return ws.side_of(inside) / "notes/before-check"


async def _restore_git_folder(ws: Workspace, inside: str) -> list[str]:
    """Put `.git` back, and return its paths that name commits and had changed."""
    folder = ws.path / inside / ".git"
    differed = await trio.to_thread.run_sync(git_folder.put_back, _backup_of(ws, inside), folder)
    if differed:  # the command may also have deleted objects, which the owner has from a save
        mirror = await Mirror.read(ws, inside)
        await mirror.reconnect()
    return [f".git/{name}" for name in differed if name in ("HEAD", "refs", "packed-refs")]


async def _restore_files(ws: Workspace, inside: str, *, kept: set[str]) -> set[str]:
    """Make all files but the `kept` ones as HEAD has them, and return those that were not.

    It goes in rounds, since each ignore rule that is put back changes which files are new.
    """
    undone: set[str] = set()
    for _ in range(_ROUNDS):
        changed, new = await _uncommitted(ws, inside)
        changed -= kept
        new -= kept
        if changed - undone:
            async with own_index(ws, inside) as index:
                names = nul_separated(changed)
                await index.git("checkout-index", "-f", "-z", "--stdin", stdin=names)
            undone |= changed
        elif new:
            ignore_files = {path for path in new if Path(path).name == ".gitignore"}
            doomed = ignore_files or new
            names = nul_separated(str(ws.path / inside / path) for path in doomed)
            await ws.run("xargs", "-0", "rm", "-rf", "--", stdin=names)
            undone |= doomed
        elif not changed:
            return undone
    raise OwnerError(f"What the check wrote in {ws.path} cannot be undone. Remove it by hand.")


async def _uncommitted(ws: Workspace, inside: str) -> tuple[set[str], set[str]]:
    """Return the tracked paths that differ from HEAD, and the new ones that a save would see."""
    async with own_index(ws, inside) as index:
        changes = await find_changes(index, lambda path: ws.is_included(str(Path(inside, path))))
    return changes.tracked, {*changes.new, *changes.repositories}
