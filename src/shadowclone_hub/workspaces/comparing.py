"""How a clone's work stands to its base: where its diff starts, and whether it is merged."""

import re
from collections.abc import Collection, Sequence

import attrs

from shadowclone_hub.git.command import DIFF, Git, GitError, lines
from shadowclone_hub.git.repository import is_partial, spellings
from shadowclone_hub.model.results import Base
from shadowclone_hub.workspaces.workspace import MOST_OWN_COMMITS, Workspace

_MOST_SQUASHES = 20
_MOST_PATCH_BYTES = 16 * 1024 * 1024


@attrs.frozen
class Standing:
    """How much the saved work changes, and how it stands to its base."""

    base: Base
    files: int
    added: int
    removed: int
    behind: int | None  # None if the base is no branch or tag of the repository now
    merged: bool


@attrs.frozen
class FileChange:
    """One file of a diff, with its counts of lines."""

    path: str
    added: int | None  # None if it is binary
    removed: int | None

    @property
    def counts(self) -> str:
        """The counts as a view shows them, such as `+3 -1`."""
        return "binary" if self.added is None else f"+{self.added} -{self.removed}"


async def standing(ws: Workspace) -> Standing:
    """Compare the saved commit with its base, by the owner's repository alone."""
    owner = ws.owner()
    work = ws.last_commit
    tips = list(dict.fromkeys((await base_tips(ws)).values()))
    behind = None
    if tips:
        behind = int(await owner("rev-list", "--count", tips[0], f"^{work}", "--"))
    start = ws.base.commit
    if behind or tips != [start]:
        start = await moving_base(ws, owner, work, tips, ws.ledger.own)
    files = await changed_files(owner, start, work) if start != work else []
    merged = False
    for tip in tips:
        if tip != start and await _has_work(owner, tip, start, work, files):
            merged = True
            break
    return Standing(
        base=attrs.evolve(ws.base, commit=start),
        files=len(files),
        added=sum(file.added or 0 for file in files),
        removed=sum(file.removed or 0 for file in files),
        behind=behind,
        merged=merged,
    )


async def base_tips(ws: Workspace) -> dict[str, str]:
    """Return the base's ref and then the remote branch that it follows, each with its commit."""
    owner = ws.owner()
    names = spellings(ws.base.ref)
    if ws.base.ref == "HEAD" or re.search(r"[\0\n]", ws.base.ref):
        return {}
    shape = "--format=%(refname) %(objecttype) %(objectname) %(upstream)"
    rows = (row.split(" ") for row in (await owner("for-each-ref", shape, *names)).split("\n"))
    refs = {name: facts for name, *facts in rows}
    base = next((name for name in names if name in refs), None)
    if base is None:
        return {}
    kind, tip, upstream = refs[base]
    if kind == "commit" and not upstream:
        return {base: tip}
    found = [name for name in (base, upstream) if name]
    commits = await owner.resolve([f"{name}^{{commit}}" for name in found])
    return {name: commit for name, commit in zip(found, commits, strict=True) if commit}


async def moving_base(
    ws: Workspace, git: Git, work: str, tips: Collection[str], own: Collection[str] | None
) -> str:
    """Return the newest commit of the base that the work holds, but none of the clone's `own`."""
    start = ws.base.commit
    if own is None or work == start:
        return start
    if not tips:
        return await _start_after_rewrite(git, work, start, own)
    shared = await git.ask("merge-base", work, *tips)
    if shared and shared in own:
        if len(own) >= MOST_OWN_COMMITS:
            return start  # the commits below those that are remembered may be its own too
        older = await git("rev-list", f"-{len(own) + 1}", shared, "--")
        shared = next((commit for commit in older.split() if commit not in own), None)
    if shared is None:
        return await _start_after_rewrite(git, work, start, own)
    if shared == start or not await git.present([start]):
        return shared
    went_back = not await git.holds(shared, start) and await git.holds(work, start)
    return start if went_back else shared


async def _start_after_rewrite(git: Git, work: str, start: str, own: Collection[str]) -> str:
    """Return `start`, or where the own commits begin if the owner has rewritten it away."""
    if await git.present([start]) and await git.holds(work, start):
        return start
    older = (await git("rev-list", "--first-parent", f"-{len(own) + 1}", work, "--")).split()
    return next((commit for commit in older if commit not in own), start)


async def changed_files(git: Git, start: str, end: str, *options: str) -> list[FileChange]:
    """List the files that differ between two commits or trees."""
    rows = (row.split("\t", 2) for row in await git.paths(*DIFF, "--numstat", *options, start, end))
    return [
        FileChange(path, None, None) if added == "-" else FileChange(path, int(added), int(removed))
        for added, removed, path in rows
    ]


async def _has_work(owner: Git, tip: str, start: str, work: str, files: list[FileChange]) -> bool:
    """Tell whether `tip` has taken the work in, by a merge, a rebase or a squash."""
    if not files:
        return False
    if await owner.holds(tip, work):
        return True
    differing = await owner.paths(*DIFF, "--name-only", tip, work)
    if {file.path for file in files}.isdisjoint(differing):
        return True
    # The base has changed these files since, so look for one commit that made the same change.
    literal = owner.given(GIT_LITERAL_PATHSPECS="1")
    touching = await literal("rev-list", "--no-merges", tip, f"^{work}", "--", files[0].path)
    candidates = touching.split()[-_MOST_SQUASHES:]
    if not candidates:
        return False
    try:
        ours = await _patch_ids(owner, [f"{work} {start}"])
        return not ours.isdisjoint(await _patch_ids(owner, candidates))
    except GitError as error:
        if error.said and is_partial(await owner.settings()):
            return False  # it lacks the files of those commits, so git cannot tell
        raise


async def _patch_ids(git: Git, commits: Sequence[str]) -> set[str]:
    """Return an id for each commit's change, or none if the patches are too large."""
    options = ("--stdin", "-p", "--full-index", "-U1")
    patches = await git.first_bytes(_MOST_PATCH_BYTES, *DIFF, *options, stdin=lines(commits))
    if len(patches) > _MOST_PATCH_BYTES:
        return set()
    return set((await git("patch-id", "--stable", stdin=patches)).split()[::2])
