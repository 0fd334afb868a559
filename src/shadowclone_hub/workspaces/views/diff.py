"""The `diff` and `changes` views: from the base to the work, as it would be saved now."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import attrs
import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.text import choices, harmless, lookalike, one_line, trimmed
from shadowclone_hub.git.command import DIFF, Git
from shadowclone_hub.git.trial_merge import merged_tree
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.as_saved import is_as_saved
from shadowclone_hub.workspaces.checkpoints.authorship import agents_ignored_files, open_checkpoint
from shadowclone_hub.workspaces.comparing import base_tips, moving_base
from shadowclone_hub.workspaces.differences import Difference, differences
from shadowclone_hub.workspaces.keeping import kept_paths
from shadowclone_hub.workspaces.mirrored_refs import GIVEN
from shadowclone_hub.workspaces.private_files import PrivateFileFilter
from shadowclone_hub.workspaces.snapshot import own_index, snapshot_of
from shadowclone_hub.workspaces.unfinished import work_left_by_head
from shadowclone_hub.workspaces.views import changes
from shadowclone_hub.workspaces.views.pages import Page, Row, paged, paged_rows, readable
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox

MOST_PATCH_BYTES = 2 * 1024 * 1024
_MOST_FILES_ABOVE_A_PATCH = 100
_FROM_A_CONFLICT = (
    "The work at `since` conflicts with the present base, so the old side is their merge with its "
    "conflict markers, which count as removed lines. Leave `since` out to see the work as it is.\n"
)
# Changes to existing files come first: a flood of new ones must not bury them.
_KINDS = ("--diff-filter=a", "--diff-filter=A")
# Not `stash`, `main@{1}` or `:/text`, which reach what no branch or tag shows.
_COMMIT_NAME = re.compile(r"(?!(refs/)?stash\b)\w[\w./+-]{0,200}([~^][0-9]{0,4}){0,9}")


@attrs.frozen
class _Span:
    """The two ends that a view compares, and the git that has them."""

    git: Git
    start: str  # a commit or tree
    end: str
    head: str  # the newest commit
    earlier: Sequence[str]  # the commits that it is shown since
    note: str = ""


@in_one_sandbox
async def diff_page(
    ws: Workspace,
    mask: Masker,
    *,
    path: str | None,
    since: str | None,
    cursor: str | None,
    size: int,
) -> Page:
    """Return a page of the work's patch, for one `path` or all, from the base or `since`."""

    async def make() -> Page:
        span = await _span(ws, since)
        files = await differences(span.git, span.start, span.end)
        only = []
        if path is not None:
            known = _known_path(path, files, mask)
            files = [file for file in files if _is_at(file, known)]
            # git finds a rename only if it is given both ends.
            only = [known, *(end for f in files for end in f.paths if not _is_within(end, known))]
        text = harmless(mask(f"{span.note}{_summary(files)}\n"))
        git = span.git.given(GIT_LITERAL_PATHSPECS="1")
        for kind in _KINDS:
            options = ("-p", "--find-renames", kind, span.start, span.end, "--", *only)
            patch = await git.first_bytes(MOST_PATCH_BYTES, *DIFF, *options)
            advice = "`path` shows one file, and the branch has all"
            read = functools.partial(readable, is_patch=True)
            text += await trio.to_thread.run_sync(read, patch, mask, MOST_PATCH_BYTES, advice)
        return Page(text)

    return await paged(ws, View.DIFF, path, cursor, size, make)


@in_one_sandbox
async def changes_page(
    ws: Workspace,
    mask: Masker,
    *,
    since: str | None,
    cursor: str | None,
    size: int,
    with_lists: bool = False,
) -> Page:
    """Return a page that lists the work's commits, its files and the agent's ignored files."""

    async def make() -> Iterable[Row]:
        return changes.rows_of(await _findings(ws, since), mask)

    rows, onward = await paged_rows(ws, View.CHANGES, cursor, size, make, with_data=with_lists)
    lists = changes.lists_of(rows) if with_lists else None
    return Page("".join(row.text for row in rows), onward, lists=lists)


async def _findings(ws: Workspace, since: str | None) -> changes.Findings:
    """Gather all that the `changes` view lists."""
    span = await _span(ws, since)
    commits = (span.head, *(f"^{commit}" for commit in span.earlier), "--")
    shape = ("--abbrev=12", "--format=%h %s", f"-{changes.MOST_COMMITS}")
    files = await differences(span.git, span.start, span.end)
    has_workspace = ws.exists and ws.has_git()
    return changes.Findings(
        note=span.note,
        commits=await span.git.paths("log", *shape, *commits),
        commit_count=int(await span.git("rev-list", "--count", *commits)),
        files=files,
        generated=await changes.generated_among(ws, files),
        ignored=await agents_ignored_files(ws) if has_workspace else kept_paths(ws),
        maker_of_ignored=migration.maker_of_ignored_files(ws),
    )


async def _span(ws: Workspace, since: str | None) -> _Span:
    """Choose the saved commit to compare, unless the workspace may hold more and can be read."""
    # The work can be read even while the repository is moved, and no save can succeed.
    tips = await base_tips(ws) if ws.repository.is_dir() else {}
    is_readable = ws.exists and ws.has_git() and not open_checkpoint(ws)
    # `since` may name a commit that only the workspace has.
    if is_readable and (since is not None or not await _saved_commit_serves(ws, tips)):
        return await _live_span(ws, tips, since)
    git = ws.owner()
    work = ws.last_commit
    base = await moving_base(ws, git, work, tips.values(), ws.ledger.own)
    note = ""
    if ws.layout is not None and not ws.has_git():
        note = "The workspace or its .git is gone, so this is the saved work.\n"
    if since is None:
        return _Span(git, base, work, work, [base], note)
    commit = await _commit_named(git, since, work)
    start, warning = await _with_base(git, commit, base)
    return _Span(git, start, work, work, [commit, base], note + warning)


async def _saved_commit_serves(ws: Workspace, tips: dict[str, str]) -> bool:
    """Tell whether the workspace is as it was saved, and the owner's repository can show that."""
    needed = {ws.last_commit, ws.base.commit}
    return bool(tips) and await is_as_saved(ws) and await ws.owner().present(needed) == needed


async def _live_span(ws: Workspace, newest: dict[str, str], since: str | None) -> _Span:
    """Find what to compare in the workspace, up to the files as they would be saved now."""
    git = ws.trees()
    if work := await work_left_by_head(ws):
        head = work
        tree = f"{work}^{{tree}}"
        left_out = ["an unfinished rebase or bisect"]
    else:
        async with own_index(ws) as index:
            snapshot = await snapshot_of(ws, index)
        head = index.head
        tree = snapshot.tree
        left_out = snapshot.left_out
    # The base may have moved on since the workspace was refreshed.
    given = ws.recall(GIVEN)
    own = ws.ledger.own if ws.ledger.saved else ()
    held = head
    names = ["MERGE_HEAD^{commit}", ws.last_commit, f"{ws.last_commit}^{{tree}}"]
    merging, saved, saved_tree = await git.resolve(names)
    if merging:  # the files already hold its changes
        held = await git("commit-tree", tree, "-p", head, "-p", merging, "-m", "Unfinished merge")
    if newest and held == ws.ledger.saved and await ws.owner().present([held]):
        base = await moving_base(ws, ws.owner(), held, newest.values(), own)
    else:
        tips = await git.present([*newest.values(), *map(given.get, newest)])
        base = await moving_base(ws, git, held, tips, own)
    private_files = PrivateFileFilter(ws, tree, {ws.base.commit, base, saved or base})
    # What was saved has been through the filter.
    end = tree if tree == saved_tree else await private_files.apply(tree, base)
    left_out = [*left_out, *private_files.left_out]
    note = f"Not shown, and not saved: {'; '.join(left_out)}.\n" if left_out else ""
    if since is None:
        return _Span(git, base, end, head, [base], note)
    commit = await _commit_named(git, since, head)
    start, warning = await _with_base(git, commit, base)
    start = await private_files.apply(start, base)
    return _Span(git, start, end, head, [commit, base], note + warning)


async def _commit_named(git: Git, typed: str, head: str) -> str:
    """Return the commit that a caller's `since` names, or refuse it."""
    name = re.sub(r"(?i)\AHEAD(?=[~^]|\Z)", head, trimmed(typed))
    if _COMMIT_NAME.fullmatch(name) and (commit := await git.commit_of(name)):
        return commit
    raise Refusal(
        Code.NOT_FOUND,
        f"`since` is {one_line(typed)}, which is no commit of this clone. Pass `turn`, or one "
        "that the view `changes` lists.",
    )


async def _with_base(git: Git, commit: str, base: str) -> tuple[str, str]:
    """Return `commit` with the base's changes since, so that those do not show as the clone's.

    The second value is a note for the reader, or empty.
    """
    if await git.holds(commit, base):
        return commit, ""
    if await git.holds(base, commit):
        return base, ""
    merged = await merged_tree(git, commit, base)
    if merged is None:  # this git is older than 2.38, or they share no history
        return commit, ""
    tree, conflicts = merged
    # A conflict leaves its markers in the tree, so the diff shows how it was resolved.
    return tree, _FROM_A_CONFLICT if conflicts else ""


def _is_at(file: Difference, path: str) -> bool:
    return any(_is_within(end, path) for end in file.paths)


def _is_within(path: str, place: str) -> bool:
    return place in (".", path) or path.startswith(f"{place}/")


def _known_path(typed: str, files: list[Difference], mask: Masker) -> str:
    """Return the typed path as the diff spells it, or refuse one that is not in the diff."""
    for path in (str(PurePosixPath(typed)), os.path.normpath(trimmed(typed))):
        if any(_is_at(file, path) for file in files):
            return path
    ends = [end for file in files for end in file.paths]
    places = {*ends, *(folder for end in ends for folder in folders_of(end))}
    if alike := lookalike(os.path.normpath(trimmed(typed)), places):
        return alike
    changed = mask(choices(file.path for file in files))
    raise Refusal(Code.NOT_FOUND, f"{one_line(typed)} is not in the diff. Its files: {changed}.")


def _summary(files: list[Difference]) -> str:
    """List the files above a patch. No row is cut, since a secret's start would escape the mask."""
    noun = "file" if len(files) == 1 else "files"
    lines = [f"{len(files):,} {noun} changed"]
    for file in files[:_MOST_FILES_ABOVE_A_PATCH]:
        renamed = f", renamed from {file.old_path}" if file.old_path else ""
        lines.append(f"  {file.path} ({file.counts}{renamed})".replace("\n", "\\n"))
    if len(files) > _MOST_FILES_ABOVE_A_PATCH:
        lines.append(f"and {len(files) - _MOST_FILES_ABOVE_A_PATCH:,} more")
    return "".join(f"{line}\n" for line in lines)
