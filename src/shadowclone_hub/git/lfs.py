"""Git LFS content. git-lfs itself is not asked, since it writes config and hooks where it runs."""

import contextlib
import hashlib
import mmap
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import put
from shadowclone_hub.git.command import Git, lines, revisions
from shadowclone_hub.git.objects import ScratchFolder

CONFIG = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    "lfs.repositoryformatversion": "0",
    "lfs.skipdownloaderrors": "true",  # what the owner lacks stays a pointer, as it is for them
    "lfs.storage": "lfs",
}
POINTER = re.compile(r"^version https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize ", re.M)
_POINTER_BYTES = range(100, 1025)
# A "custom transfer agent" for git-lfs, whose own way with a local folder is a hard link.
_COPIER = r"""
drafts=$(git rev-parse --git-common-dir)/lfs/tmp
mkdir -p "$drafts"
quoted=$(printf %s "$drafts" | sed 's/["\\]/\\&/g')
while read -r line; do
  oid=${line#*'"oid":"'}
  oid=${oid%%'"'*}
  answer='"error":{"code":404,"message":"The owner has not fetched this content."}'
  case $line in
  '{"event":"init"'*) echo '{}'; continue ;;
  '{"event":"terminate"'*) exit ;;
  '{"event":"download"'*)
    rest=${oid#??}
    for folder; do
      file=$folder/${oid%"$rest"}/${rest%"${rest#??}"}/$oid
      if [ -f "$file" ] && cat "$file" > "$drafts/$oid-$$"; then
        answer='"path":"'$quoted/$oid-$$'"'
        break
      fi
    done ;;
  esac
  printf '{"event":"complete","oid":"%s",%s}\n' "$oid" "$answer"
done
"""


async def is_used(git: Git, commit: str) -> bool:
    """Tell whether the attributes of a commit put any file under LFS."""
    pattern = r"^[^#].*[[:space:]]filter=lfs"
    files = ":(glob)**/.gitattributes"
    return await git.ask("grep", "-qE", pattern, commit, "--", files) is not None


def store_of(git_folder: Path, settings: Mapping[str, str]) -> Path:
    """Return the folder in which a repository with these settings keeps its LFS content."""
    return git_folder / settings.get("lfs.storage", "lfs") / "objects"


async def owners_store(owner: Git) -> Path:
    """Return the folder in which the owner's repository keeps its LFS content."""
    return store_of(await owner.common_folder(), await owner.settings())


def place_of(store: Path, oid: str) -> Path:
    """Return the file in which a store keeps the content with this id."""
    return store / oid[:2] / oid[2:4] / oid


async def pointed_at(git: Git, tips: Iterable[str], without: Iterable[str]) -> set[str]:
    """Return the ids of the LFS content that the commits from `without` to `tips` added."""
    options = ("--objects", "--no-object-names", "--stdin")
    objects = await git("rev-list", *options, stdin=revisions(tips, without))
    facts = await git("cat-file", "--batch-check", stdin=lines(objects.split()))
    small = [
        name
        for name, kind, size in map(str.split, facts.splitlines())
        if kind == "blob" and int(size) in _POINTER_BYTES
    ]
    return set(POINTER.findall(await git("cat-file", "--batch", stdin=lines(small))))


async def pointed_at_by(scratch: ScratchFolder, git: Git, listing: Path) -> set[str]:
    """Return the ids of the LFS content that the listed objects point at."""
    small = await scratch.select(
        git, listing, lambda about: about[0] == b"blob" and int(about[1]) in _POINTER_BYTES
    )
    if not small.stat().st_size:
        return set()
    blobs = await scratch.output(git, "cat-file", "--batch", "--buffer", stdin=small)
    pointer = re.compile(POINTER.pattern.encode(), re.M)
    with blobs.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
        return {oid.decode() for oid in pointer.findall(text)}


async def copy_content(
    scratch: ScratchFolder, source: Path, stores: Sequence[Path], oids: Iterable[str]
) -> set[str]:
    """Copy into the first of `stores` what none of them has, and return what `source` lacks too."""
    lacking = set()
    for oid in oids:
        if any(place_of(store, oid).exists() for store in stores):
            continue
        original = place_of(source, oid)
        copy = scratch.new_file()
        if original.is_file() and await trio.to_thread.run_sync(_copy, original, copy) == oid:
            target = place_of(stores[0], oid)
            target.parent.mkdir(parents=True, exist_ok=True)
            copy.replace(target)
        else:
            lacking.add(oid)
    return lacking


def _copy(original: Path, copy: Path) -> str | None:
    """Copy a file and return its id, or None if the owner has just pruned the original."""
    try:
        shutil.copyfile(original, copy)
    except FileNotFoundError:
        return None
    copy.chmod(0o444)
    with copy.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_copier(script: Path, stores: Sequence[Path]) -> dict[str, str]:
    """Write the script by which git-lfs copies from `stores`, and return the settings for it."""
    put(script, _COPIER.encode())
    return {
        "lfs.standalonetransferagent": "copier",
        "lfs.customtransfer.copier.path": "sh",
        "lfs.customtransfer.copier.args": shlex.join(map(str, (script, *stores))),
        "lfs.customtransfer.copier.concurrent": "false",
    }


@contextlib.asynccontextmanager
async def arriving(store: Path, oid: str) -> AsyncIterator[IO[bytes]]:
    """Give a file to write LFS content into, and keep it only if it is what `oid` names."""
    target = place_of(store, oid)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".") as draft:
        yield draft
        draft.seek(0)
        digest = await trio.to_thread.run_sync(hashlib.file_digest, draft, "sha256")
        if digest.hexdigest() != oid:
            raise OwnerError(f"The LFS object {oid} is damaged or did not fit on the disk.")
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, target)
