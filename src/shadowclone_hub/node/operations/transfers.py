"""Both ends of a move: a packed source travels as one file, the bundle.

Each end keeps its copy on disk under the transfer's ticket, so a drop or a restart only pauses it.
"""

import hashlib
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.home import private, write_private
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources, states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.desk_sessions import Session
from shadowclone_hub.clones.passing import has_passed, only_runs, why_never_passes
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.model.bundles import (
    MOST_HAVES,
    Offer,
    Origin,
    PackedBundle,
    Wanted,
)
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import UNFINISHED
from shadowclone_hub.node import bundle_file
from shadowclone_hub.node.operations.requirements import require_disk
from shadowclone_hub.node.operations.starting import find_source

_BUNDLE = "bundle.tar"
_DIGEST = "digest"
_PACK_SECONDS = 600
_WRITE_BYTES = 2 * 1024 * 1024  # with a look at the clone and at the disk before each write


class Transfers:
    """Does the work of a node's `Carrier` methods."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._turns: weakref.WeakValueDictionary[Path, trio.Lock] = weakref.WeakValueDictionary()

    def awaited(self) -> list[str]:
        """List the tickets of the clones that wait for a bundle."""
        return list(self._waiting())

    async def wanted(self, ticket: str) -> Wanted | None:
        """Say what is here of a transfer already, or None if no clone waits for it."""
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
        """Store what comes, and unpack the bundle if it is then whole. Returns whether it was."""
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
        """Fail the clones that wait for a bundle, and remove what came of it."""
        store = self._context.store
        lost = states.SourceLost(f"Its source's work did not arrive. {one_line(cause, 600)}")

        def fail() -> None:
            with store.db.transaction():
                for clone in self._waiting().get(ticket, ()):
                    store.apply(clone.id, lost)

        await trio.to_thread.run_sync(fail)
        await remove_folder(self._folder("in", ticket))

    async def give(self, origin: Origin, wanted: Wanted) -> PackedBundle | None:
        """Pack a bundle, once, and open it. Returns None if the source is not ready."""
        folder = self._folder("out", origin.ticket)
        async with self._turn_at(folder):
            if not (folder / _DIGEST).exists():
                source = await find_source(self._context, origin.id, None)
                assert source
                if isinstance(source, Clone) and not _is_ready(self._context, source, origin):
                    return None
                with trio.move_on_after(_PACK_SECONDS) as patience:
                    await self._pack(source, origin, wanted, folder)
                if patience.cancelled_caught:
                    raise Refusal(Code.LIMIT, f"Packing it took over {_PACK_SECONDS} s.")
            digest = (folder / _DIGEST).read_text()
            return PackedBundle((folder / _BUNDLE).open("rb"), _stored_size(folder), digest)

    async def _store(self, ticket: str, offer: Offer, content: AsyncIterator[bytes]) -> bool:
        """Add `content` to the target's copy of the bundle. Returns whether that is now whole."""
        folder = self._folder("in", ticket)
        if ticket not in self._waiting():
            return False
        require_disk(self._context)
        if not await trio.to_thread.run_sync(_prepare_to_append, folder, offer):
            return False
        # Closing it writes the rest, after a drop too, so that no byte is sent twice.
        with open(folder / _BUNDLE, "ab", 2 * _WRITE_BYTES, opener=private) as bundle:  # noqa: ASYNC230
            written = bundle.tell()
            async for data in content:
                bundle.write(data)  # only into its buffer
                if bundle.tell() - written < _WRITE_BYTES:
                    continue
                if ticket not in self._waiting():  # its clone was stopped
                    return False
                require_disk(self._context)
                await trio.to_thread.run_sync(bundle.flush)
                written = bundle.tell()
            return bundle.tell() == offer.size

    async def _pack(
        self, source: Clone | Session, origin: Origin, wanted: Wanted, folder: Path
    ) -> None:
        """Write the bundle and its digest into `folder`."""
        context = self._context
        packed = folder / "packed"
        try:
            manifest = await sources.pack(context, source, packed, for_review=origin.for_review)
            repository = Path(source.repository.path)
            commits = [manifest.commit, manifest.base.commit]
            with bundle_file.create(folder / _BUNDLE) as bundle:
                # Both read all of the work, so they run side by side.
                async with trio.open_nursery() as nursery:
                    if isinstance(source, Clone):
                        nursery.start_soon(sources.name_secrets, context, source, packed)
                    await workspaces.bundle(
                        repository, context.environ, commits, wanted.haves, bundle
                    )
                digest = await trio.to_thread.run_sync(bundle_file.finish, bundle, packed)
            write_private(folder / _DIGEST, digest)  # last, since it marks the bundle as whole
        except ExceptionGroup as errors:
            raise first_of(errors) from None
        finally:
            await remove_folder(packed)

    async def _unpack(self, ticket: str, folder: Path, digest: str) -> None:
        """Check a whole bundle, give its work to the clones that wait, and let them start."""
        context = self._context
        packed = folder / "packed"
        await remove_folder(packed)
        bundle = folder / _BUNDLE
        manifest, offset = await trio.to_thread.run_sync(bundle_file.unpack, bundle, digest, packed)
        commits = [manifest.commit, manifest.base.commit]
        adopted = {}
        for clone in self._waiting().get(ticket, ()):
            repository = context.registry.successor(clone.repository)
            if manifest.from_fork:
                require_confinement(repository)
            await workspaces.unbundle(
                Path(repository.path),
                context.environ,
                bundle,
                commits,
                offset=offset,
                clone_id=clone.id,
                fork=manifest.from_fork,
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
        """Return the clones that wait, by ticket. The clones of a race share one."""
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
        return self._context.home.scratch / f"move-{direction}-{name}"


def _is_ready(context: NodeContext, source: Clone, origin: Origin) -> bool:
    """Return whether a source has ended in a way that lets its work travel, or refuse."""
    if origin.for_review:
        return True
    if origin.unfinished:
        if cause := why_never_passes(source, context.store.turns):
            raise Refusal(Code.FAILED, cause)
        return has_passed(source, context.store.turns)
    return source.state not in UNFINISHED or only_runs(source)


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
