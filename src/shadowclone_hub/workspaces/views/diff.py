"""The `diff` and `changes` views: from the base to the work, as it would be saved now."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import attrs
import trio

from shadowclone_hub.base.text import choices, harmless, one_line, trimmed
from shadowclone_hub.git.command import DIFF, Git, GitError
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.checkpoints.authorship import agents_ignored_files, open_checkpoint
from shadowclone_hub.workspaces.comparing import FileChange, base_tips, changed_files, moving_base
from shadowclone_hub.workspaces.mirror import GIVEN
from shadowclone_hub.workspaces.private_files import PrivateFileFilter
from shadowclone_hub.workspaces.snapshot import own_index, snapshot_of
from shadowclone_hub.workspaces.unfinished import set_aside
from shadowclone_hub.workspaces.views.pages import Page, paged, readable
from shadowclone_hub.workspaces.workspace import Workspace

MOST_PATCH_BYTES = 2 * 1024 * 1024
_MOST_FILES_ABOVE_A_PATCH = 100
_MOST_LINES = 10_000  # of each list in `changes`
_MOST_COMMITS = 200
_MOST_SINGLE_FILES = 20  # ignored ones of one folder
# Changes to existing files come first: a flood of new ones must not bury them.
_KINDS = ("--diff-filter=a", "--diff-filter=A")
# Not `stash`, `main@{1}` or `:/text`, which reach what no branch or tag shows.
_COMMIT_NAME = re.compile(r"(?!(refs/)?stash\b)\w[\w./+-]{0,200}([~^][0-9]{0,4}){0,9}")


@attrs.frozen
class _Span:
    git: Git
    start: str  # a commit or tree
    end: str
    head: str  # the newest commit
    earlier: Sequence[str]  # the commits that it is shown since
    note: str = ""


async def diff_page(
    ws: Workspace,
    mask: Masker,
    *,
    path: str | None,
    since: str | None,
    cursor: str | None,
    size: int,
) -> Page:
    async def make() -> Page:
        span = await _span(ws, since)
        files, only = await _files(span), []
        if path is not None:
            only = [_known_path(path, files, mask)]
            files = [file for file in files if _is_at(file, only[0])]
        text = harmless(mask(f"{span.note}{_summary(files)}\n"))
        git = span.git.given(GIT_LITERAL_PATHSPECS="1")
        for kind in _KINDS:
            options = ("-p", kind, span.start, span.end, "--", *only)
            patch = await git.first_bytes(MOST_PATCH_BYTES, *DIFF, *options)
            advice = "`path` shows one file, and the branch has all"
            text += await trio.to_thread.run_sync(readable, patch, mask, MOST_PATCH_BYTES, advice)
        return Page(text)

    return await paged(ws, View.DIFF, path, cursor, size, make)


async def changes_page(
    ws: Workspace, mask: Masker, *, since: str | None, cursor: str | None, size: int
) -> Page:
    async def make() -> Page:
        span = await _span(ws, since)
        parts = [span.note + await _commit_list(span), _file_list(await _files(span))]
        ignored = await agents_ignored_files(ws) if ws.exists and ws.has_git() else []
        if ignored:
            fate = "view `file` reads them; they go with the workspace"
            heading = f"Ignored paths that {migration.maker_of_ignored_files(ws)} made ({fate}):"
            rows = await trio.to_thread.run_sync(_by_folder, ignored)
            parts.append(_list(heading, rows, _MOST_LINES))
        return Page(await trio.to_thread.run_sync(lambda: harmless(mask("\n".join(parts)))))

    return await paged(ws, View.CHANGES, None, cursor, size, make)


async def _span(ws: Workspace, since: str | None) -> _Span:
    # The work can be read even while the repository is moved, and no save can succeed.
    tips = await base_tips(ws) if ws.repository.is_dir() else {}
    if ws.exists and ws.has_git() and not open_checkpoint(ws):
        return await _live_span(ws, tips, since)
    git, work = ws.owner(), ws.last_commit
    base = await moving_base(ws, git, work, tips.values(), ws.ledger.own)
    lost = ws.layout is not None and not ws.has_git()
    note = "The workspace or its .git is gone, so this is the saved work.\n" * lost
    if since is None:
        return _Span(git, base, work, work, [base], note)
    commit = await _commit_named(git, since, work)
    return _Span(git, await _with_base(git, commit, base), work, work, [commit, base], note)


async def _live_span(ws: Workspace, newest: dict[str, str], since: str | None) -> _Span:
    git = ws.trees()
    if aside := await set_aside(ws):
        head, tree, left_out = aside, f"{aside}^{{tree}}", ["an unfinished rebase or bisect"]
    else:
        async with own_index(ws) as index:
            snapshot = await snapshot_of(ws, index)
        head, tree, left_out = index.head, snapshot.tree, snapshot.left_out
    # The base may have moved on since the workspace was refreshed.
    given = ws.recall(GIVEN)
    tips = await git.present([*newest.values(), *map(given.get, newest)])
    own = ws.ledger.own if ws.ledger.saved else ()
    held = head
    if merging := await git.commit_of("MERGE_HEAD"):  # the files already hold its changes
        held = await git("commit-tree", tree, "-p", head, "-p", merging, "-m", "Unfinished merge")
    base = await moving_base(ws, git, held, tips, own)
    private_files = PrivateFileFilter(
        ws, tree, {ws.base.commit, base, *await git.present([ws.ledger.saved])}
    )
    end = await private_files.apply(tree, base)
    left_out = [*left_out, *private_files.left_out]
    note = f"Not shown, and not saved: {'; '.join(left_out)}.\n" if left_out else ""
    if since is None:
        return _Span(git, base, end, head, [base], note)
    commit = await _commit_named(git, since, head)
    start = await private_files.apply(await _with_base(git, commit, base), base)
    return _Span(git, start, end, head, [commit, base], note)


async def _commit_named(git: Git, typed: str, head: str) -> str:
    name = re.sub(r"(?i)\AHEAD(?=[~^]|\Z)", head, trimmed(typed))
    if _COMMIT_NAME.fullmatch(name) and (commit := await git.commit_of(name)):
        return commit
    raise Refusal(
        Code.NOT_FOUND,
        f"`since` is {one_line(typed)}, which is no commit of this clone. Pass `turn`, or one "
        "that the view `changes` lists.",
    )


async def _with_base(git: Git, commit: str, base: str) -> str:
    """`commit` with the base's changes since, so that those do not show as the clone's."""
    if await git.holds(commit, base):
        return commit
    if await git.holds(base, commit):
        return base
    try:
        # A conflict leaves its markers in the tree, so the diff shows how it was resolved.
        merged = await git("merge-tree", "--write-tree", commit, base, also_ok=1)
    except GitError as error:
        if not re.search("usage:|unknown rev|unrelated", error.said):
            raise
        return commit  # this git is older than 2.38, or they share no history
    return merged.partition("\n")[0]


async def _files(span: _Span) -> list[FileChange]:
    kinds = [await changed_files(span.git, span.start, span.end, kind) for kind in _KINDS]
    return [file for files in kinds for file in files]


def _is_at(file: FileChange, path: str) -> bool:
    return path in (".", file.path) or file.path.startswith(f"{path}/")


def _known_path(typed: str, files: list[FileChange], mask: Masker) -> str:
    for path in (str(PurePosixPath(typed)), os.path.normpath(trimmed(typed))):
        if any(_is_at(file, path) for file in files):
            return path
    changed = mask(choices(file.path for file in files))
    raise Refusal(Code.NOT_FOUND, f"{one_line(typed)} is not in the diff. Its files: {changed}.")


async def _commit_list(span: _Span) -> str:
    commits = (span.head, *(f"^{commit}" for commit in span.earlier), "--")
    count = int(await span.git("rev-list", "--count", *commits))
    shape = ("--abbrev=12", "--format=%h %s", f"-{_MOST_COMMITS}")
    subjects = await span.git.paths("log", *shape, *commits)
    return _list("Commits:", subjects, _MOST_COMMITS, count) if count else "No commits.\n"


def _file_list(files: list[FileChange]) -> str:
    rows = [f"{file.counts} {file.path}" for file in files]
    return _list("Files:", rows, _MOST_LINES) if files else "No files changed.\n"


def _by_folder(paths: list[str]) -> list[str]:
    """Return a row for each path, or one row for all those of a top folder that holds many."""
    groups = defaultdict(list)
    for path in paths:
        top, slash, _ = path.partition("/")
        groups[top if slash else ""].append(path)
    rows = []
    for top, members in sorted(groups.items()):
        if top and len(members) > _MOST_SINGLE_FILES:
            rows.append(f"{os.path.commonpath(members)}/ ({len(members):,} files)")
        else:
            rows += members
    return rows


def _summary(files: list[FileChange]) -> str:
    heading = f"{len(files):,} file{'s' * (len(files) != 1)} changed"
    rows = [f"{file.path} ({file.counts})" for file in files]
    return _list(heading, rows, _MOST_FILES_ABOVE_A_PATCH)


def _list(heading: str, rows: Sequence[str], most: int, count: int | None = None) -> str:
    """Rows are not cut here, since a secret's start would escape the mask."""
    shown = [row.replace("\n", "\\n") for row in rows[:most]]
    more = (count or len(rows)) - len(shown)
    return "".join(
        [f"{heading}\n", *(f"  {row}\n" for row in shown), f"and {more:,} more\n" * bool(more)]
    )
