"""Both ends of a move: a packed source travels as one file, the bundle.

The bundle is a tar archive of a manifest, a git bundle and a conversation. Each end keeps its copy
on disk under the transfer's ticket, so a drop or a restart only pauses it.
"""

import errno
import hashlib
import re
import shutil
import tarfile
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.home import private, write_private
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources, states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.model.bundles import (
    MOST_BUNDLE_BYTES,
    MOST_HAVES,
    Offer,
    Origin,
    PackedBundle,
    Wanted,
)
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import UNFINISHED, State
from shadowclone_hub.node.operations.starting import find_source, require_disk

_BUNDLE = "parcel.tar"
_GIT_BUNDLE = "work.bundle"
_DIGEST = "digest"
_CONVERSATION_FILE = re.compile(rf"{sources.CONVERSATION}/\w[\w.-]*", re.ASCII)
_MOST_MEMBERS = 10_000
_MOST_MANIFEST_BYTES = 1024 * 1024
_PACK_SECONDS = 600
_COPY_BYTES = 1024 * 1024
_TOO_LARGE = f"Its work and conversation are over {MOST_BUNDLE_BYTES >> 20} MiB, the limit."


class Transfers:
    """Does the work of a node's `Carrier` methods, which describe it."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._turns: weakref.WeakValueDictionary[Path, trio.Lock] = weakref.WeakValueDictionary()

    def awaited(self) -> list[str]:
        return list(self._waiting())

    async def wanted(self, ticket: str) -> Wanted | None:
        folder = self._folder("in", ticket)
        async with self._turn_at(folder):
            clones = self._waiting().get(ticket)
            if not clones:
                return None
            haves = await workspaces.haves(Path(clones[0].repository.path), self._context.environ)
            digest = _stored_digest(folder)
            offset = _stored_size(folder) if digest else 0
            return Wanted(offset=offset, digest=digest, haves=tuple(haves[:MOST_HAVES]))

    async def take(self, ticket: str, offer: Offer, content: AsyncIterator[bytes]) -> bool:
        folder = self._folder("in", ticket)
        async with self._turn_at(folder):
            try:
                if not await self._store(ticket, offer, content):
                    return False
                await self._unpack(ticket, folder, offer.digest)
            except StorageError:
                raise  # it may pass, and what came is kept
            except OwnerError as error:
                raise Refusal(Code.FAILED, str(error)) from None
            await remove_folder(folder)
            return True

    async def give_up(self, ticket: str, cause: str) -> None:
        store = self._context.store
        lost = states.SourceLost(f"Its source's work did not arrive. {one_line(cause, 600)}")

        def fail() -> None:
            with store.db.transaction():
                for clone in self._waiting().get(ticket, ()):
                    store.apply(clone.id, lost)

        await trio.to_thread.run_sync(fail)
        await remove_folder(self._folder("in", ticket))

    async def give(self, origin: Origin, wanted: Wanted) -> PackedBundle | None:
        folder = self._folder("out", origin.ticket)
        async with self._turn_at(folder):
            if not (folder / _DIGEST).exists():
                source = await find_source(self._context, origin.id, None)
                assert source
                if isinstance(source, Clone) and not _is_ready(source, origin):
                    return None
                with trio.move_on_after(_PACK_SECONDS) as patience:
                    await self._pack(source, wanted, folder)
                if patience.cancelled_caught:
                    raise Refusal(Code.LIMIT, f"Packing it took over {_PACK_SECONDS} s.")
            digest = (folder / _DIGEST).read_text()
            return PackedBundle((folder / _BUNDLE).open("rb"), _stored_size(folder), digest)

    async def _store(self, ticket: str, offer: Offer, content: AsyncIterator[bytes]) -> bool:
        """Add `content` to the target's copy of the bundle. Returns whether that is now whole."""
        folder = self._folder("in", ticket)
        require_disk(self._context)
        if not await trio.to_thread.run_sync(_prepare_to_append, folder, offer):
            return False
        with open(folder / _BUNDLE, "ab", opener=private) as bundle:  # noqa: ASYNC230
            async for data in content:
                if ticket not in self._waiting():  # its clone was stopped
                    return False
                require_disk(self._context)
                await trio.to_thread.run_sync(bundle.write, data)
            return bundle.tell() == offer.size

    async def _pack(self, source: Clone | sources.Session, wanted: Wanted, folder: Path) -> None:
        context, packed = self._context, folder / "packed"
        try:
            manifest = await sources.pack(context, source, packed)
            if isinstance(source, Clone):
                await sources.name_secrets(context, source, packed)
            commits = [manifest.commit, manifest.base.commit]
            repository = Path(source.repository.path)
            await workspaces.bundle(
                repository, context.environ, commits, list(wanted.haves), packed / _GIT_BUNDLE
            )
            await trio.to_thread.run_sync(_archive, packed, folder)
        finally:
            await remove_folder(packed)

    async def _unpack(self, ticket: str, folder: Path, digest: str) -> None:
        context, packed = self._context, folder / "packed"
        await remove_folder(packed)
        manifest = await trio.to_thread.run_sync(_extract, folder / _BUNDLE, digest, packed)
        bundle, commits = (packed / _GIT_BUNDLE).replace(folder / _GIT_BUNDLE), [manifest.commit]
        commits.append(manifest.base.commit)
        adopted = {}
        for clone in self._waiting().get(ticket, ()):
            repository = context.registry.successor(clone.repository)
            if manifest.from_fork:
                require_confinement(repository)
            path, fork = Path(repository.path), manifest.from_fork
            await workspaces.unbundle(
                path, context.environ, bundle, commits, clone_id=clone.id, fork=fork
            )
            adopted[clone.id] = await sources.receive(context, clone, packed)

        def release() -> None:
            with context.store.db.transaction():
                for id, received in adopted.items():
                    with context.store.editing(id) as clone:
                        sources.adopt(clone, received)
                    if states.allows(context.store.clone(id), states.SourceReady):
                        context.store.apply(id, states.SourceReady())

        await trio.to_thread.run_sync(release)

    def _waiting(self) -> dict[str, list[Clone]]:
        """By ticket. The clones of a race share one."""
        waiting: dict[str, list[Clone]] = {}
        for clone in self._context.store.awaiting_source():
            source = clone.request.source
            if source and source.origin:
                waiting.setdefault(source.origin.ticket, []).append(clone)
        return waiting

    def _turn_at(self, folder: Path) -> trio.Lock:
        """Return the lock of one transfer's folder. An attempt may outlast its stream."""
        return self._turns.setdefault(folder, trio.Lock())

    def _folder(self, direction: str, ticket: str) -> Path:
        name = hashlib.sha256(ascii(ticket).encode()).hexdigest()[:32]
        return self._context.home.scratch / f"parcel-{direction}-{name}"


def _is_ready(source: Clone, origin: Origin) -> bool:
    return source.state == State.DONE if origin.unfinished else source.state not in UNFINISHED


def _archive(packed: Path, folder: Path) -> None:
    files = [file for file in sorted(packed.rglob("*")) if file.is_file() and not file.is_symlink()]
    with tarfile.TarFile(folder / _BUNDLE, "w", copybufsize=_COPY_BYTES) as archive:
        for file in files:
            if archive.offset + file.stat().st_size > MOST_BUNDLE_BYTES - 2 * tarfile.RECORDSIZE:
                (folder / _BUNDLE).unlink()
                raise Refusal(Code.LIMIT, f"{_TOO_LARGE} Publish it, and start from that branch.")
            archive.add(file, str(file.relative_to(packed)))
    write_private(folder / _DIGEST, _digest(folder / _BUNDLE))


def _stored_digest(folder: Path) -> str | None:
    """Return the digest of the bundle of which `folder` has a part, if it has one."""
    try:
        return (folder / _DIGEST).read_text()
    except FileNotFoundError:
        return None


def _stored_size(folder: Path) -> int:
    try:
        return (folder / _BUNDLE).stat().st_size
    except FileNotFoundError:
        return 0


def _prepare_to_append(folder: Path, offer: Offer) -> bool:
    """Drop what `offer` replaces. Returns whether it begins where the target's copy then ends."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if offer.offset == 0 or _stored_digest(folder) != offer.digest:
        (folder / _BUNDLE).unlink(missing_ok=True)
        write_private(folder / _DIGEST, offer.digest)
    return _stored_size(folder) == offer.offset


def _extract(bundle: Path, digest: str, packed: Path) -> sources.Manifest:
    (packed / sources.CONVERSATION).mkdir(mode=0o700, parents=True)
    try:
        if _digest(bundle) == digest:
            _write_members(bundle, packed)
            is_small = (packed / sources.MANIFEST).stat().st_size <= _MOST_MANIFEST_BYTES
            if is_small and (packed / _GIT_BUNDLE).exists():
                return sources.read_manifest(packed)
    except (tarfile.TarError, OSError, RecursionError, *MALFORMED) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
    raise OwnerError("What came was damaged. `send` tries again.")


def _write_members(bundle: Path, packed: Path) -> None:
    """Only plain files of the expected names, whatever the other machine put in."""
    room = MOST_BUNDLE_BYTES
    with tarfile.open(bundle, "r:") as archive:
        for count, member in enumerate(archive, 1):
            name, room = member.name, room - member.size
            is_expected = name in (sources.MANIFEST, _GIT_BUNDLE) or _CONVERSATION_FILE.fullmatch(
                name
            )
            content = archive.extractfile(member) if member.isfile() else None
            if not (content and is_expected and room >= 0 and count <= _MOST_MEMBERS):
                raise ValueError(name)
            with open(packed / name, "xb", opener=private) as file:
                shutil.copyfileobj(content, file, _COPY_BYTES)


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
