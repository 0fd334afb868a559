"""The `diff` view: from the base commit to the working tree, a page at a time."""

import hashlib
import os
import re
from pathlib import PurePosixPath

import attrs
import trio

from shadowclone_hub.base.programs import run
from shadowclone_hub.base.text import choices, harmless, one_line
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.tools.masking import Masker
from shadowclone_hub.tools.paging import bad_cursor
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.sizes import longest_prefix
from shadowclone_hub.workspaces.git import Git, owners_git
from shadowclone_hub.workspaces.snapshot import own_index, take_snapshot

# It names the tree, so that later pages continue the same diff while the agent works on.
CURSOR = re.compile(r"diff_([0-9a-f]{40}|[0-9a-f]{64})_([0-9a-f]{6})_([0-9]{1,9})")
_MOST_LISTED = 100
_MOST_BYTES = 2 * 1024 * 1024
# Dropped at a cut, where the start of a secret would escape the mask.
_CUT_MARGIN = 4096
_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--no-renames")


@attrs.frozen
class _File:
    path: str
    added: str
    removed: str


async def diff_page(
    sandbox: Sandbox, mask: Masker, path: str | None, cursor: str | None, size: int
) -> tuple[str, str | None]:
    """The text and the cursor of one page."""
    clone, which = sandbox.clone, hashlib.sha256(ascii(path).encode()).hexdigest()[:6]
    found = CURSOR.fullmatch(cursor or "")
    if cursor and not (found and found[2] == which):
        raise bad_cursor()
    left_out: list[str] = []
    if clone.set_up and clone.workspace and sandbox.workspace.exists():
        git = sandbox.git()
        if found is None:
            async with own_index(sandbox) as indexed:
                snapshot = await take_snapshot(sandbox, indexed)
            tree, left_out = snapshot.tree, snapshot.left_out
        elif await git.ask("cat-file", "-t", tree := found[1]) != "tree":
            raise bad_cursor()
    else:
        git = owners_git(clone.repository.path)
        tree = await git("rev-parse", f"{clone.saved or clone.base.commit}^{{tree}}")
        if found and found[1] != tree:
            raise bad_cursor()
    whole = await _whole(git.given(GIT_LITERAL_PATHSPECS="1"), clone.base.commit, tree, path, mask)
    note = harmless(mask(f"Not shown, and not saved: {'; '.join(left_out)}.\n")) if left_out else ""
    offset = int(found[3]) if found else 0
    text = longest_prefix(note + whole[offset : offset + size], size).removeprefix(note)
    if offset + len(text) >= len(whole):
        return note + text, None
    text = text[: text.rfind("\n") + 1] or text
    return note + text, f"diff_{tree}_{which}_{offset + len(text)}"


async def _whole(git: Git, base: str, tree: str, path: str | None, mask: Masker) -> str:
    # Changes to existing files come first: a flood of new ones must not bury them.
    kinds = ("--diff-filter=a", "--diff-filter=A")
    files = [
        _File(name, added, removed)
        for kind in kinds
        for line in await git.paths(*_DIFF, "--numstat", kind, base, tree)
        for added, removed, name in [line.split("\t", 2)]
    ]
    only = [] if path is None else [_known_path(path, files, mask)]
    files = [file for file in files if not only or PurePosixPath(file.path).is_relative_to(only[0])]
    text = harmless(mask(_listing(files)))
    for kind in kinds:
        command = git.command(*_DIFF, "-p", kind, base, tree, "--", *only)
        patch = (await run(command, most_bytes=_MOST_BYTES)).stdout
        text += await trio.to_thread.run_sync(_readable, patch, mask)
    return text


def _readable(patch: bytes, mask: Masker) -> str:
    text = mask(patch[:_MOST_BYTES].decode(errors="replace")).replace("\r\n", "\n")
    if len(patch) > _MOST_BYTES:
        text = (
            text[:-_CUT_MARGIN]
            + "\n[cut at 2 MiB: `path` shows one file, and the branch has all]\n"
        )
    return harmless(text)


def _known_path(typed: str, files: list[_File], mask: Masker) -> str:
    for path in (typed, os.path.normpath(typed.strip())):
        if any(PurePosixPath(file.path).is_relative_to(path) for file in files):
            return path
    changed = mask(choices(file.path for file in files))
    raise Refusal(Code.NOT_FOUND, f"{one_line(typed)} is not in the diff. Its files: {changed}.")


def _listing(files: list[_File]) -> str:
    lines = [f"{len(files):,} file{'s' * (len(files) != 1)} changed"]
    for file in files[:_MOST_LISTED]:
        counts = "binary" if file.added == "-" else f"+{file.added} -{file.removed}"
        lines.append(f"  {one_line(file.path, 300)} ({counts})")
    if len(files) > _MOST_LISTED:
        lines.append(f"  and {len(files) - _MOST_LISTED:,} more")
    return "\n".join(lines) + "\n\n"
