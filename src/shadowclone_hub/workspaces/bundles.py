"""Carrying work to a clone: from the owner's checkout, or from a repository on another machine.

A git bundle is a line `lfs OID SIZE` and the content for each LFS object, then a line `pack` and
a git pack. Files under another filter travel as they are stored, so encrypted.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import attrs
import trio

from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.programs import Overdue
from shadowclone_hub.base.text import choices
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import (
    OBJECT_ID,
    PACK,
    Git,
    GitError,
    owners_git,
    repository_git,
    revisions,
)
from shadowclone_hub.git.trust import hold_foreign
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.workspaces.private_files import filters_of, in_force, working_filters
from shadowclone_hub.workspaces.snapshot import find_changes, reset_index, take_snapshot

MOST_BUNDLE_BYTES = 200 * 1024 * 1024
_MOST_TIPS = 100
_MOST_ANCESTORS = 1 << 17
_CHUNK_BYTES = 1024 * 1024
_PACK_SECONDS = 600
_SIZE_LOOK_SECONDS = 0.05
_LFS_LINE = re.compile(rb"lfs ([0-9a-f]{64}) ([0-9]{1,12})\n")
_LINE_BYTES = 100
_PACK_LINE = b"pack\n"


async def checkout_snapshot(repository: Path, environ: Mapping[str, str], checkout: Path) -> str:
    """Make a commit of the checkout's HEAD and its uncommitted changes, and return it.

    Its message names any changes that it lacks. The checkout's files, index and refs stay as they
    are.
    """
    top = await owners_git(checkout, environ)("rev-parse", "--show-toplevel")
    owner = repository_git(top, environ)
    theirs = await repository_git(repository, environ).common_folder()
    if (await owner.common_folder()).resolve() != theirs.resolve():
        raise Refusal(Code.INVALID, f"{checkout} is no checkout of {repository}. Add it by itself.")
    head = await owner.commit_of("HEAD")
    if head is None:
        raise Refusal(Code.INVALID, f"{checkout} has no commit yet. Make the first one there.")
    with tempfile.TemporaryDirectory() as folder:
        spare = Path(folder, "index")
        real = owner.folder / await owner("rev-parse", "--git-path", "index")
        if real.exists():
            await trio.to_thread.run_sync(shutil.copy2, real, spare)
        tree, left_out = await _checkout_tree(owner.given(GIT_INDEX_FILE=str(spare)), head)
    if tree == await owner("rev-parse", f"{head}^{{tree}}") and not left_out:
        return head
    message = "Uncommitted changes from the desk\n"
    if left_out:
        message += f"\nLeft out: {'; '.join(left_out)}.\n"
    author = await owner.with_identity()
    return await author.commit_tree(tree, [head], message)


async def _checkout_tree(git: Git, head: str) -> tuple[str, list[str]]:
    """Write the checkout's files as a tree. Returns it, and what was left out."""
    index = await reset_index(git, head)
    changes = await find_changes(index, lambda _: False)
    paths = [*changes.new, *(entry.path for entry in changes.modified)]
    working = await working_filters(git, paths)
    filtered = await in_force(git, await filters_of(git, paths))
    filtered |= await in_force(git, await filters_of(git, paths, "--cached"))
    locked = filtered.keys() - working.keys()
    changes = attrs.evolve(
        changes,
        new=[path for path in changes.new if path not in locked],
        modified=[entry for entry in changes.modified if entry.path not in locked],
    )
    strict = git.configured({f"filter.{name}.required": "true" for name in working.values()})
    snapshot = await take_snapshot(attrs.evolve(index, git=strict), changes)
    unfiltered = [f"files whose filter is not set up ({choices(locked)})"] if locked else []
    return snapshot.tree, [*snapshot.left_out, *unfiltered, *snapshot.installed]


async def haves(repository: Path, environ: Mapping[str, str]) -> list[str]:
    """List commits by which a sender finds the shared history.

    They are the newest tips, and ever older ancestors of HEAD.
    """
    git = repository_git(repository, environ)
    tips = await git("rev-list", "--no-walk", "--branches", "--remotes", "--tags")
    line = []
    if await git.commit_of("HEAD"):
        listing = await git("rev-list", "--first-parent", f"-{_MOST_ANCESTORS}", "HEAD", "--")
        line = listing.split()
    # HEAD, those whose age is a power of two, and the oldest.
    ancestors = [commit for age, commit in enumerate(line) if age.bit_count() <= 1] + line[-1:]
    return list(dict.fromkeys([*ancestors, *tips.split()[:_MOST_TIPS]]))


async def bundle(
    repository: Path,
    environ: Mapping[str, str],
    commits: Sequence[str],
    haves: Sequence[str],
    sink: IO[bytes],
) -> None:
    """Append to a file a git bundle of what a repository with `haves` lacks of `commits`."""
    git = repository_git(repository, environ)
    _require_ids([*commits, *haves])
    shared = set(filter(None, await git.resolve([f"{have}^{{commit}}" for have in haves])))
    for commit in commits:
        if await git.commit_of(commit) is None:
            raise Refusal(Code.NOT_FOUND, f"{repository} no longer has the commit {commit}.")
        if not shared or await git.ask("merge-base", commit, *shared) is None:
            raise Refusal(
                Code.INVALID,
                "The repositories on the two nodes share no history. Register clones of the "
                "same repository on both, and fetch in each.",
            )
    await _write_lfs_content(git, commits, shared, sink)
    sink.write(_PACK_LINE)
    await _write_pack(git, commits, shared, sink)


async def unbundle(
    repository: Path,
    environ: Mapping[str, str],
    file: Path,
    commits: Sequence[str],
    *,
    offset: int,
    clone_id: str,
    fork: bool,
) -> None:
    """Take in the git bundle that fills `file` from `offset` on, and have git check it.

    Its commits are held, and count as not the owner's.
    """
    git = repository_git(repository, environ)
    _require_ids(commits)
    if file.stat().st_size > MOST_BUNDLE_BYTES:
        raise _too_large()
    with file.open("rb", buffering=0) as source:
        source.seek(offset)
        store = await lfs.owners_store(git)
        line = source.readline(_LINE_BYTES)
        while found := _LFS_LINE.fullmatch(line):
            async with lfs.arriving(store, found[1].decode()) as draft:
                await trio.to_thread.run_sync(_copy_bytes, source, draft, int(found[2]))
            line = source.readline(_LINE_BYTES)
        if line != _PACK_LINE:
            raise _damaged("It is no git bundle.")
        try:
            await git("index-pack", "--stdin", "--strict", stdin=source)
            walk = ("--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all")
            await git("rev-list", *walk, stdin=revisions(commits, ()))
        except GitError as error:
            if not error.said:
                raise
            raise _damaged(str(error)) from None
    if await git.resolve([f"{commit}^{{commit}}" for commit in commits]) != list(commits):
        raise _damaged("It lacks a commit.")
    for commit in commits:
        await hold_foreign(git, clone_id, commit, fork=fork)


async def _write_lfs_content(
    git: Git, commits: Sequence[str], shared: set[str], sink: IO[bytes]
) -> None:
    store = await lfs.owners_store(git)
    if not store.exists():
        return
    for oid in sorted(await lfs.pointed_at(git, commits, shared)):
        content = lfs.place_of(store, oid)
        if content.is_file():
            size = content.stat().st_size
            if sink.tell() + size > MOST_BUNDLE_BYTES:
                raise _too_large()
            sink.write(f"lfs {oid} {size}\n".encode())
            with content.open("rb") as source:
                await trio.to_thread.run_sync(_copy_bytes, source, sink, size)


async def _write_pack(git: Git, commits: Sequence[str], shared: set[str], sink: IO[bytes]) -> None:
    """Have git append the pack to `sink` itself, and end it if the file grows past the limit."""

    def is_too_large() -> bool:
        return os.fstat(sink.fileno()).st_size > MOST_BUNDLE_BYTES

    async def watch_size() -> None:
        while not is_too_large():
            await trio.sleep(_SIZE_LOOK_SECONDS)
        nursery.cancel_scope.cancel()

    sink.flush()
    try:
        with trio.fail_after(_PACK_SECONDS):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(watch_size)
                await git(*PACK, stdin=revisions(commits, shared), stdout=sink)
                nursery.cancel_scope.cancel()
    except trio.TooSlowError:
        raise Overdue(f"git did not pack the work in {_PACK_SECONDS} s. Try again.") from None
    except ExceptionGroup as errors:
        raise first_of(errors) from None
    if is_too_large():
        raise _too_large()


def _copy_bytes(source: IO[bytes], target: IO[bytes], count: int) -> None:
    while data := source.read(min(count, _CHUNK_BYTES)):
        target.write(data)
        count -= len(data)


def _require_ids(commits: Sequence[str]) -> None:
    if not all(map(OBJECT_ID.fullmatch, commits)):
        raise Refusal(Code.FAILED, "The other node named something that is no commit. Upgrade it.")


def _too_large() -> Refusal:
    return Refusal(
        Code.LIMIT,
        f"The work is over {MOST_BUNDLE_BYTES >> 20} MiB. Fetch its base on the other node first, "
        "or publish it and start from that branch.",
    )


def _damaged(cause: str) -> Refusal:
    return Refusal(
        Code.FAILED,
        f"The work arrived damaged, or builds on commits that this node lacks. {cause} "
        "Fetch in this node's repository, and start again.",
    )
