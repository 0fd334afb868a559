"""What the `changes` view lists. Each row has its text and its data, so that a page has both."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

import attrs

from shadowclone_hub.base.data import converter
from shadowclone_hub.git.command import nul_separated
from shadowclone_hub.model.changes import (
    ENTRY_SIZE,
    ChangedFile,
    ChangeLists,
    IgnoredPath,
    ListedCommit,
)
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.sizes import clip
from shadowclone_hub.workspaces.differences import Difference
from shadowclone_hub.workspaces.views.pages import Row
from shadowclone_hub.workspaces.workspace import Workspace

MOST_ROWS = 10_000  # of files, and of ignored paths
MOST_COMMITS = 200
_MOST_SINGLE_FILES = 20  # ignored ones of one folder
# Lock files, minified code and source maps.
_GENERATED_NAME = re.compile(
    r".+\.(lock|lockb|lockfile|min\.js|min\.css|js\.map|css\.map)"
    r"|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum"
)


@attrs.frozen(kw_only=True)
class Findings:
    """All that the view shows, before it is masked."""

    note: str
    commits: Sequence[str]  # each is a hash, a space and a subject
    commit_count: int
    files: Sequence[Difference]
    generated: set[str]
    ignored: Sequence[str]
    maker_of_ignored: str


async def generated_among(ws: Workspace, files: Sequence[Difference]) -> set[str]:
    """Return the paths that a tool wrote, by their names and the attribute `linguist-generated`.

    The attribute is read in the owner's checkout, so that an agent cannot set it on its own code.
    """
    paths = [file.path for file in files[:MOST_ROWS]]
    generated = {path for path in paths if _GENERATED_NAME.fullmatch(PurePosixPath(path).name)}
    if not (paths and ws.repository.is_dir()):
        return generated
    question = ("check-attr", "--stdin", "linguist-generated")
    answers = await ws.owner().paths(*question, stdin=nul_separated(paths))
    for path, value in zip(answers[::3], answers[2::3], strict=True):
        if value in ("set", "true"):
            generated.add(path)
        elif value in ("unset", "false"):
            generated.discard(path)
    return generated


def rows_of(found: Findings, mask: Masker) -> Iterator[Row]:
    """Yield the view's rows, masked. A row's data is one entry of `ChangeLists`, by its list."""
    if found.note:
        note = _shown(found.note.removesuffix("\n"), mask)
        yield Row(f"{note}\n", {"notes": note})

    yield Row("Commits:\n" if found.commits else "No commits.\n")
    for line in found.commits:
        commit, _, subject = _shown(line, mask).partition(" ")
        listed = ListedCommit(commit=commit, subject=subject)
        yield Row(f"  {commit} {subject}\n", {"commits": converter.unstructure(listed)})
    yield from _left_out(found.commit_count - len(found.commits), "commits")

    yield Row("\nFiles:\n" if found.files else "\nNo files changed.\n")
    for file in found.files[:MOST_ROWS]:
        yield _file_row(file, mask, generated=file.path in found.generated)
    yield from _left_out(len(found.files) - MOST_ROWS, "files")

    if found.ignored:
        fate = "view `file` reads them; only reports and pictures are kept"
        yield Row(f"\nIgnored paths that {found.maker_of_ignored} made ({fate}):\n")
    ignored = _by_folder(found.ignored)
    for path, count in ignored[:MOST_ROWS]:
        entry = IgnoredPath(path=_shown(path, mask), files=count)
        many = f" ({count:,} files)" if count > 1 else ""
        yield Row(f"  {entry.path}{many}\n", {"ignored": converter.unstructure(entry)})
    yield from _left_out(len(ignored) - MOST_ROWS, "ignored paths")


def lists_of(rows: Iterable[Row]) -> ChangeLists:
    """Gather the data of one page's rows."""
    lists: dict[str, list[object]] = {}
    for row in rows:
        for name, entry in row.data.items():
            lists.setdefault(name, []).append(entry)
    return converter.structure(lists, ChangeLists)


def _file_row(file: Difference, mask: Masker, *, generated: bool) -> Row:
    shown = ChangedFile(
        path=_shown(file.path, mask),
        old_path=file.old_path and _shown(file.old_path, mask),
        status=file.status.value,
        added=file.added,
        removed=file.removed,
        binary=file.added is None,
        generated=generated,
    )
    renamed = f" (renamed from {shown.old_path})" if shown.old_path else ""
    return Row(f"  {file.counts} {shown.path}{renamed}\n", {"files": converter.unstructure(shown)})


def _by_folder(paths: Sequence[str]) -> list[tuple[str, int]]:
    """Pair each path with 1, but give a top folder of many files as one path with their count."""
    groups = defaultdict(list)
    for path in paths:
        top, slash, _ = path.partition("/")
        groups[top if slash else ""].append(path)
    counted = []
    for top, members in sorted(groups.items()):
        if top and len(members) > _MOST_SINGLE_FILES:
            counted.append((f"{os.path.commonpath(members)}/", len(members)))
        else:
            counted += [(path, 1) for path in members]
    return counted


def _left_out(count: int, what: str) -> Iterator[Row]:
    """Yield a row that counts what is past a list's limit, if anything is."""
    if count > 0:
        yield Row(f"and {count:,} more\n", {"notes": f"Further {what}, not listed: {count:,}."})


def _shown(words: str, mask: Masker) -> str:
    """Mask a path or a subject, and only then cut it, or a secret's start would escape the mask."""
    return clip(mask(words).replace("\n", "\\n"), ENTRY_SIZE)
