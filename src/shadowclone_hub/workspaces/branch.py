"""The one ref that a clone moves in the owner's repository."""

from collections.abc import Container, Iterator

from shadowclone_hub.clones.store.records import Clone
from shadowclone_hub.workspaces.git import Git, GitError
from shadowclone_hub.workspaces.making import branch_of

_MOST_NAMES = 20


async def set_branch(owner: Git, clone: Clone, tip: str) -> str:
    """Put `tip` on the clone's branch, or beside it where the owner has taken that over."""
    ours = {clone.saved, *clone.offered}
    failures = []
    for name in _names(clone):
        try:
            if await _move(owner, clone.id, name, tip, ours):
                return name
        except GitError as error:  # checked out, or a branch named `shadowclone` is in the way
            failures.append(error)
    raise next(iter(failures), GitError(f"Every name beside {branch_of(clone.id)} is taken."))


def _names(clone: Clone) -> Iterator[str]:
    if clone.branch:
        yield clone.branch
    for stem in (branch_of(clone.id), f"shadowclone-{clone.id}"):
        yield stem
        yield from (f"{stem}-{number}" for number in range(2, _MOST_NAMES))


async def _move(owner: Git, id: str, name: str, tip: str, ours: Container[str | None]) -> bool:
    current = await owner.commit_of(f"refs/heads/{name}")
    if current == tip:
        return True
    if current is not None:
        if current not in ours:
            return False
        if await owner.ask("merge-base", "--is-ancestor", current, tip) is None:
            await owner("update-ref", f"refs/shadowclone/{id}/{current[:12]}", current)
    # Unlike update-ref, this refuses a branch that any worktree has checked out or is rebasing.
    await owner("branch", "--no-track", *(["--force"] if current else []), name, tip)
    return True
