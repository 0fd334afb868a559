"""How a clone's work stands to its base: where its diff starts, and whether it is merged."""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence

import attrs

from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.git.command import DIFF, Git, GitError, lines
from shadowclone_hub.git.repository import HEADS, ON_ORIGIN, is_partial, spellings
from shadowclone_hub.git.trial_merge import conflicting_files
from shadowclone_hub.model.results import Base
from shadowclone_hub.workspaces.differences import Difference, differences
from shadowclone_hub.workspaces.workspace import MOST_OWN_COMMITS, Workspace

_ON_TOP = "on-top"  # the note of what the work changes, if it is right on top of its base
_MOST_SQUASHES = 20
_MOST_PATCH_BYTES = 16 * 1024 * 1024
_CHANGED_LINE = re.compile(rb"(?m)^(?!--- |\+\+\+ )([-+])(.+)")


@attrs.frozen
class Conflicts:
    """The files that would conflict if the work were merged into a branch."""

    ref: str
    files: tuple[str, ...]


@attrs.frozen
class Standing:
    """How much the saved work changes, and how it stands to its base."""

    base: Base
    files: int
    added: int
    removed: int
    behind: int | None  # None if the base is no branch or tag of the repository now
    merged_into: Base | None = None  # the branch that holds the work, as it is now
    conflicts: Conflicts | None = None
    paths: tuple[str, ...] = ()  # that it changes
    base_branches: tuple[str, ...] = ()  # the base's refs as a branch, here and on origin

    @property
    def merged(self) -> bool:
        """Whether the base, or its twin here or on origin, has taken the work in."""
        return self.merged_into is not None


async def standing(ws: Workspace) -> Standing:
    """Compare the saved commit with its base, by the owner's repository alone."""
    owner = ws.owner()
    work = ws.last_commit
    targets, twins = await _tips_and_twins(ws)
    tips = list(dict.fromkeys(targets.values()))
    behind, start, files = await _measure(ws, tips)
    moved = _distinct(targets | twins, but=start) if files else []
    others = [tip for tip in moved if not await owner.holds(start, tip.commit)]
    merged_into = None
    for tip in others:
        if await _has_work(owner, tip.commit, start, work, files):
            merged_into = tip
            break
    return Standing(
        base=attrs.evolve(ws.base, commit=start),
        files=len(files),
        added=sum(file.added or 0 for file in files),
        removed=sum(file.removed or 0 for file in files),
        behind=behind,
        merged_into=merged_into,
        conflicts=None if merged_into else await _conflicts(ws, work, others),
        paths=tuple(path for file in files for path in file.paths),
        base_branches=tuple(twins),
    )


async def _measure(ws: Workspace, tips: list[str]) -> tuple[int | None, str, list[Difference]]:
    """Return how far the work is behind, where its diff starts, and the files in that.

    While the base is where the work began, all that follows from two commits, and is noted.
    """
    owner = ws.owner()
    work = ws.last_commit
    start = ws.base.commit
    if (noted := _noted_on_top(ws, work, tips)) is not None:
        return 0, start, structure(noted, list[Difference])
    behind = int(await owner("rev-list", "--count", tips[0], f"^{work}", "--")) if tips else None
    is_on_top = tips == [start] and not behind
    if not is_on_top:
        start = await moving_base(ws, owner, work, tips, ws.ledger.own)
    files = await differences(owner, start, work) if start != work else []
    if is_on_top and ws.exists:
        with contextlib.suppress(OSError):  # it only spares work
            ws.note(_ON_TOP, {f"{start}..{work}": converter.unstructure(files)})
    return behind, start, files


def _noted_on_top(ws: Workspace, work: str, tips: Collection[str]) -> object:
    """Return the noted files if the work is known to be right on top of its base, or else None."""
    start = ws.base.commit
    return ws.recall(_ON_TOP).get(f"{start}..{work}") if set(tips) == {start} else None


def _distinct(tips: Mapping[str, str], but: str) -> list[Base]:
    """Return each commit once, under the short form of its first name."""
    found: dict[str, Base] = {}
    for name, commit in tips.items():
        if commit != but:
            found.setdefault(commit, Base(ref=name.split("/", 2)[2], commit=commit))
    return list(found.values())


async def _conflicts(ws: Workspace, work: str, tips: Sequence[Base]) -> Conflicts | None:
    for tip in tips:
        if files := await conflicting_files(ws.owner(), tip.commit, work, ws.scratch):
            return Conflicts(tip.ref, tuple(files))
    return None


async def base_tips(ws: Workspace) -> dict[str, str]:
    """Return the base's ref and then the remote branch that it follows, each with its commit."""
    tips, _ = await _tips_and_twins(ws)
    return tips


def twins_of(ref: str) -> list[str]:
    """Return the refs that a base's branch has, or would have, here and on origin."""
    branch = re.sub(r"\A(refs/heads/|(refs/remotes/)?origin/)", "", ref)
    return [HEADS + branch, ON_ORIGIN + branch]


async def _tips_and_twins(ws: Workspace) -> tuple[dict[str, str], dict[str, str]]:
    """Return what `base_tips` does, and the twins of the base, where work gets merged too."""
    owner = ws.owner()
    names = spellings(ws.base.ref)
    if ws.base.ref in ("", "HEAD") or re.search(r"[\0\n]", ws.base.ref):
        return {}, {}
    twin_names = twins_of(ws.base.ref)
    shape = "--format=%(refname) %(objecttype) %(objectname) %(upstream)"
    listing = await owner("for-each-ref", shape, *names, *twin_names)
    refs = {name: facts for name, *facts in (row.split(" ") for row in listing.split("\n"))}
    twins = {name: refs[name][1] for name in twin_names if name in refs}
    base = next((name for name in names if name in refs), None)
    if base is None:
        return {}, twins
    kind, tip, upstream = refs[base]
    if base.startswith(HEADS) and not upstream:
        return {base: tip} | twins, twins
    if kind == "commit" and not upstream:
        return {base: tip}, twins
    found = [name for name in (base, upstream) if name]
    commits = await owner.resolve([f"{name}^{{commit}}" for name in found])
    return {name: commit for name, commit in zip(found, commits, strict=True) if commit}, twins


async def moving_base(
    ws: Workspace, git: Git, work: str, tips: Collection[str], own: Collection[str] | None
) -> str:
    """Return the commit from which the work's diff shows what a merge into the base would bring.

    Work that is merged whole keeps the start that it had, and so its diff.
    """
    start = ws.base.commit
    if own is None or work == start or _noted_on_top(ws, work, tips) is not None:
        return start
    if not tips:
        return await _start_after_rewrite(git, work, start, own)
    candidates = (await git.ask("merge-base", "--all", work, *tips) or "").split()
    if start in candidates:
        return start
    shared = next(iter(candidates), None)
    if shared == work and shared in own:
        if len(own) >= MOST_OWN_COMMITS:
            return start  # the commits below those that are remembered may be its own too
        older = await git("rev-list", f"-{len(own) + 1}", shared, "--")
        shared = next((commit for commit in older.split() if commit not in own), None)
    if shared is None:
        return await _start_after_rewrite(git, work, start, own)
    if shared == start or not await git.present([start]):
        return shared
    base_lacks_start = await git.holds(start, shared) and await git.holds(work, start)
    return start if base_lacks_start and not await _was_taken_out(ws, shared) else shared


async def _was_taken_out(ws: Workspace, shared: str) -> bool:
    """Tell whether the base once had the commits from `shared` to the start, and lost them.

    Otherwise it has them as rebased copies, or has not been fetched that far.
    """
    owner = ws.owner()
    start = ws.base.commit
    if not await owner.present([start]):
        return False
    files = await differences(owner, shared, start)
    had_them = False
    for name, tip in (await base_tips(ws)).items():
        only_ours = ("--cherry-pick", "--right-only", "--no-merges", "-1", f"{tip}...{start}", "--")
        if await _has_work(owner, tip, shared, start, files):
            return False
        if not await _unless_files_are_missing(owner, "rev-list", *only_ours):
            return False
        had_them |= await owner.ask("merge-base", "--fork-point", name, start) == start
    return had_them


async def _unless_files_are_missing(owner: Git, *arguments: str) -> str | None:
    """Run git, and return None where a partial clone lacks the files that it needs."""
    try:
        return await owner(*arguments)
    except GitError as error:
        if error.said and is_partial(await owner.settings()):
            return None
        raise


async def _start_after_rewrite(git: Git, work: str, start: str, own: Collection[str]) -> str:
    """Return `start`, or where the own commits begin if the owner has rewritten it away."""
    if await git.present([start]) and await git.holds(work, start):
        return start
    older = (await git("rev-list", "--first-parent", f"-{len(own) + 1}", work, "--")).split()
    return next((commit for commit in older if commit not in own), start)


async def _has_work(owner: Git, tip: str, start: str, work: str, files: list[Difference]) -> bool:
    """Tell whether `tip` has taken the work in, by a merge, a rebase or a squash."""
    if not files:
        return False
    if await owner.holds(tip, work):
        return True
    literal = owner.given(GIT_LITERAL_PATHSPECS="1")
    touching = (await literal("rev-list", tip, f"^{work}", "--", files[0].path)).split()
    if not touching:  # it may have the same files only since it lacks what the work takes back
        return False
    differing = await owner.paths(*DIFF, "--name-only", tip, work)
    if {path for file in files for path in file.paths}.isdisjoint(differing):
        return True
    # The base has changed these files since, so look for one commit that made the same change.
    candidates = touching[-_MOST_SQUASHES:]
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
    # patch-id ignores white space, which can be the whole of a fix. Its --verbatim takes git 2.39.
    exact = _CHANGED_LINE.sub(lambda line: line[1] + line[2].hex().encode(), patches)
    return set((await git("patch-id", "--stable", stdin=exact)).split()[::2])
