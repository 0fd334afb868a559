"""Git LFS content, in from the owner's copy and back. git-lfs never runs in the owner's
repository, where it would write config and hooks."""

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox.commands import Role, Sandbox
from shadowclone_hub.workspaces.git import Git

CONFIG = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    "lfs.repositoryformatversion": "0",
    "lfs.skipdownloaderrors": "true",
    "lfs.storage": "lfs",
}
_OID = re.compile(r"^(?:.*/)?([0-9a-f]{64})(?: .*)?$", re.MULTILINE)


async def fill(git: Git, owners_store: Path) -> None:
    """A file whose content the owner lacks stays a pointer, as it is for them."""
    for oid in _OID.findall(await git("lfs", "ls-files", "--long")):
        source, target = _object(owners_store, oid), _object(git.folder / ".git/lfs", oid)
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            await trio.to_thread.run_sync(shutil.copyfile, source, target)
    await git("lfs", "checkout")


async def bring_back(sandbox: Sandbox, owners_store: Path) -> None:
    store = Path(".git/lfs")
    if not os.path.lexists(sandbox.workspace / store):
        return
    listing = await sandbox.run("find", store / "objects", "-type", "f") or b""
    for oid in _OID.findall(os.fsdecode(listing)):
        target = _object(owners_store, oid)
        if target.exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=target.parent) as draft:
            await run(sandbox.command(Role.NODE, ["cat", _object(store, oid)]), stdout=draft)
            draft.seek(0)
            digest = await trio.to_thread.run_sync(hashlib.file_digest, draft, "sha256")
            if digest.hexdigest() != oid:
                raise OwnerError(f"The LFS object {oid} is damaged or did not fit on the disk.")
            os.link(draft.name, target)


def _object(store: Path, oid: str) -> Path:
    return store / "objects" / oid[:2] / oid[2:4] / oid
