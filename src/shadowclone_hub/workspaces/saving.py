"""Getting a workspace's work into the owner's repository, and naming what could not go."""

import re
import tempfile

from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.records import Clone
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.workspaces import lfs
from shadowclone_hub.workspaces.branch import set_branch
from shadowclone_hub.workspaces.git import Git, GitError, owners_git
from shadowclone_hub.workspaces.leftovers import describe, find_leftovers
from shadowclone_hub.workspaces.snapshot import own_index, take_snapshot
from shadowclone_hub.workspaces.source import git_path

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_UNFINISHED_OPERATIONS = (
    *("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
    *("BISECT_LOG", "rebase-merge", "rebase-apply"),
)
_MESSAGE = "Save uncommitted work\n\nClone {id} left this in its workspace, working on: {title}\n"


async def save(store: Store, sandbox: Sandbox) -> str:
    """Returns the commit that the branch now names. It is safe to repeat after a crash."""
    clone, owner = sandbox.clone, owners_git(sandbox.clone.repository.path)
    await _remove_stale_locks(sandbox)
    tip, left_out = await _commit(store, sandbox)
    await _transfer(sandbox, owner, tip)
    store.update(clone.id, offered=(*clone.offered, tip))
    branch = await set_branch(owner, clone, tip)
    store.update(clone.id, branch=branch, saved=tip, offered=())
    store.update(clone.id, unsaved=describe([*left_out, *await find_leftovers(sandbox, owner)]))
    return tip


async def _remove_stale_locks(sandbox: Sandbox) -> None:
    """A git that was killed leaves them, and none is running now."""
    await sandbox.run(
        *("find", ".git", "-path", ".git/objects", "-prune", "-o"),
        *("-name", "*.lock", "!", "-name", "index-*", "-type", "f", "-exec", "rm", "-f", "{}", "+"),
    )


async def _commit(store: Store, sandbox: Sandbox) -> tuple[str, list[str]]:
    """HEAD, or a commit of what was left uncommitted on top of it."""
    clone = sandbox.clone
    async with own_index(sandbox) as git:
        head, snapshot = await git.commit_of("HEAD"), await take_snapshot(sandbox, git)
        left_out, parent = snapshot.left_out, head
        if head and (secret := await _committed_by_force(git, clone, head)):
            parent = clone.saved or clone.base.commit
            left_out.append(f"its own commits, since one holds {secret} (their changes are saved)")
        for known in filter(None, (parent, clone.saved if parent == head else None)):
            if await _is_commit_of(git, known, snapshot.tree, parent):
                return known, left_out
        message = _MESSAGE.format(id=clone.id, title=clone.title).encode()
        tip = await git(
            "commit-tree", snapshot.tree, *(["-p", parent] if parent else []), stdin=message
        )
        # Moving HEAD would spoil a merge or a rebase that the agent may yet finish.
        busy = any((sandbox.workspace / ".git" / name).exists() for name in _UNFINISHED_OPERATIONS)
        if parent == head and not busy:
            await sandbox.run("cp", "-p", git.variables["GIT_INDEX_FILE"], ".git/index")
            await git("update-ref", "-m", "save uncommitted work", "HEAD", tip)
            store.update(clone.id, new_files=clone.new_files + snapshot.new_files)
        return tip, left_out


async def _is_commit_of(git: Git, commit: str, tree: str, parent: str | None) -> bool:
    """Whether `commit` is `parent` itself or its child, and has this tree."""
    facts = (await git.ask("log", "-1", "--format=%T %P", commit, "--") or "").split()
    return facts[:1] == [tree] and (commit == parent or facts[1:] == [parent])


async def _committed_by_force(git: Git, clone: Clone, head: str) -> str | None:
    """A file from .worktreeinclude in the agent's commits, which must then stay behind."""
    if not clone.included:
        return None
    options = ("--format=", "--name-only", "--no-renames", "-m", "--root", "--diff-filter=A")
    added = await git.paths("log", *options, head, f"^{clone.base.commit}", "--")
    return min(set(added) & set(clone.included), default=None)


async def _transfer(sandbox: Sandbox, owner: Git, tip: str) -> None:
    """As a pack, so that the owner's git never looks into the workspace and takes no ref."""
    if not _OBJECT_ID.fullmatch(tip):
        raise GitError("The workspace's git named no commit.")
    clone = sandbox.clone
    await lfs.bring_back(sandbox, await git_path(owner, "lfs"))
    shared = [c for c in {clone.base.commit, clone.saved} if c and await owner.commit_of(c)]
    if tip in shared:
        return
    wanted = "".join(f"{line}\n" for line in (tip, *(f"^{commit}" for commit in shared)))
    with tempfile.TemporaryFile(dir=sandbox.home.state) as pack:
        await sandbox.git()(
            "pack-objects", "-q", "--revs", "--stdout", stdin=wanted.encode(), stdout=pack
        )
        pack.seek(0)
        await owner("index-pack", "--stdin", "--strict", stdin=pack)
