"""`from`: packing the work and conversation of a clone or a desk session, and adopting them.

A chain, a fork and a move all use one packed folder. A move sends it on as a bundle.
"""

import contextlib
import json
import os
import shutil
from pathlib import Path

import attrs
import trio
from attrs.validators import matches_re, optional

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.data import converter, structure_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.desk_sessions import Session
from shadowclone_hub.clones.lacks import masked_lacks, warn_of_lacks
from shadowclone_hub.clones.recap import as_inherited, changed_files, recap_of
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.forge import Topic
from shadowclone_hub.git import trust
from shadowclone_hub.git.command import OBJECT_ID
from shadowclone_hub.git.repository import inspect_repository
from shadowclone_hub.git.worktrees import worktrees_of
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Base
from shadowclone_hub.model.secret_rule import spellings
from shadowclone_hub.model.sessions import SessionState
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.workspace import Lack

MANIFEST = "manifest.json"
CONVERSATION = "conversation"
_MID_TURN = (
    "Its desk session was in the middle of a turn, so the clone may have got half-made changes, "
    "and both may do the same work."
)


@attrs.frozen(kw_only=True)
class Manifest:
    """What a packed folder says of itself. It may come from another machine."""

    base: Base
    commit: str
    wire: str
    conversation: str | None = attrs.field(validator=optional(matches_re(r"[\w-]{1,100}")))
    recap: str
    from_fork: bool = False
    mid_turn: bool = False  # a desk session whose agent had not ended its turn
    topic: Topic | None = None
    own: tuple[str, ...] | None = None  # the source's own commits, if it has told them apart
    lacks: tuple[Lack, ...] = ()
    # Of a move: those that the bundle holds anyway, so that its next node knows them too.
    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)

    def __attrs_post_init__(self) -> None:
        if not all(map(OBJECT_ID.fullmatch, (self.commit, self.base.commit, *(self.own or ())))):
            raise ValueError("a commit must be named in full")


async def pack(
    context: NodeContext, source: Clone | Session, folder: Path, *, for_review: bool = False
) -> Manifest:
    """Put a source's conversation and manifest into `folder`. The source stays as it is.

    A review has a fresh conversation, so it gets only the recap.
    """
    if for_review and isinstance(source, Clone) and source.request.awaits_source:
        message = f"{source.id} still waits for its own source, so it has no work to review yet."
        raise Refusal(Code.INVALID, message)
    await remove_folder(folder)
    (folder / CONVERSATION).mkdir(mode=0o700, parents=True)
    if isinstance(source, Clone):
        manifest = await _pack_clone(context, source, folder / CONVERSATION, for_review)
    else:
        manifest = await _pack_session(context, source, folder / CONVERSATION)
    if for_review:
        manifest = attrs.evolve(manifest, conversation=None)
    _write_manifest(folder, manifest)
    return manifest


async def name_secrets(context: NodeContext, source: Clone, folder: Path) -> None:
    """Add to a packed folder the source's secrets that its work or its conversation holds."""
    manifest = read_manifest(folder)
    known = context.masker(source).secrets
    if not known:
        return
    workspace = context.workspace(source)
    with workspace.temporary_file() as spool:
        findings = await workspaces.scan(
            workspace.owner(), manifest.commit, [manifest.base.commit], known, {}, spool
        )
    held = {each.text for each in findings if each.what != workspaces.Found.KEY_SHAPE}
    for file in (folder / CONVERSATION).iterdir():
        text = await trio.Path(file).read_text("utf-8", "ignore")
        held |= {secret for secret in known if any(each in text for each in spellings(secret))}
    _write_manifest(folder, attrs.evolve(manifest, secrets=tuple(sorted(held))))


def pin(context: NodeContext, clone: Clone, source: Clone) -> None:
    """Copy into a waiting clone, which is being edited, what its source is now that it is done.

    The clone may still wait for a slot, and the source may be sent more meanwhile.
    """
    assert clone.request.source
    clone.request.source = attrs.evolve(clone.request.source, done_at=source.life.updated_at)
    clone.work.base = source.work.base
    clone.work.ledger = workspaces.Ledger(
        saved=source.work.ledger.saved,
        own=source.work.ledger.own,
        lacks=masked_lacks(source.work, context.masker(source)),
    )
    warn_of_lacks(clone.work)
    clone.conversation.inherited = recap_of(context, source, None)


async def pack_pinned(context: NodeContext, clone: Clone, folder: Path) -> bool:
    """Pack the source of a clone that has waited for it, as it was when it was pinned.

    Returns False if the source has gone on since, so that its conversation is left out.
    """
    pinned = clone.request.source
    assert pinned
    manifest = await pack(context, context.store.clone(pinned.id), folder)
    if context.store.clone(pinned.id).life.updated_at == pinned.done_at:
        return True
    as_it_was = attrs.evolve(
        manifest,
        base=clone.work.base,
        commit=clone.tip,
        own=clone.work.ledger.own,
        lacks=clone.work.ledger.lacks,
        conversation=None,
        recap=clone.conversation.inherited or "",
    )
    _write_manifest(folder, as_it_was)
    return False


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    write_private(folder / MANIFEST, json.dumps(converter.unstructure(manifest)))


def read_manifest(folder: Path) -> Manifest:
    """Read a packed folder's manifest, or raise `Malformed`."""
    return structure_json((folder / MANIFEST).read_bytes(), Manifest)


async def receive(context: NodeContext, clone: Clone, folder: Path) -> Manifest:
    """Keep for a new clone a packed folder whose commits are here. `adopt` then records that."""
    assert clone.request.source
    manifest = read_manifest(folder)
    arrival = context.home.arrival(clone.id)
    for commit in {manifest.commit, manifest.base.commit}:
        await trust.hold(Path(clone.repository.path), context.environ, clone.id, commit)
    await remove_folder(arrival)
    await trio.to_thread.run_sync(shutil.copytree, folder, arrival)
    if context.store.find(clone.request.source.id):  # its work and conversation may hold them
        context.remember_secrets(clone.id, {}, context.secrets_of(clone.request.source.id))
    context.remember_secrets(clone.id, {}, manifest.secrets)
    return manifest


def adopt(clone: Clone, manifest: Manifest) -> None:
    """Make the work that `receive` has kept that of a clone that is new or being edited."""
    request = clone.request
    assert request.source
    request.source = attrs.evolve(request.source, taken=True)
    request.from_fork = request.from_fork or manifest.from_fork
    request.topic = request.topic or manifest.topic
    saved = manifest.commit if manifest.commit != manifest.base.commit else None
    clone.work.base = manifest.base
    clone.work.ledger = workspaces.Ledger(saved=saved, own=manifest.own, lacks=manifest.lacks)
    warn_of_lacks(clone.work)
    clone.work.set_lasting(Warn.SOURCE_WORKING, _MID_TURN if manifest.mid_turn else None)
    clone.conversation.inherited = as_inherited(manifest.recap)


async def clean_up_start(context: NodeContext, id: str) -> None:
    """Remove what a `start` had made for a clone, if that was never stored."""
    note = context.home.start_note(id)
    if context.store.find(id) is None:
        context.home.secrets_file(id).unlink(missing_ok=True)
        await remove_folder(context.home.arrival(id))
        with contextlib.suppress(FileNotFoundError, OwnerError):  # the repository may be gone
            await trust.release(Path(os.fsdecode(note.read_bytes())), context.environ, id)
    note.unlink(missing_ok=True)


def fork_conversation(context: NodeContext, clone: Clone) -> str | None:
    """Give a clone its own copy of its source's conversation, and return that copy's id.

    Returns None where the agent has to be told the recap instead. It blocks.
    """
    arrival = context.home.arrival(clone.id)
    manifest = read_manifest(arrival)
    conversations = kind_of(clone.agent).conversations
    if conversations and manifest.conversation and manifest.wire == clone.agent.wire:
        private = context.home.agent_folder(clone.id)
        private.mkdir(mode=0o700, exist_ok=True)
        return conversations.unpack(arrival / CONVERSATION, manifest.conversation, private)
    return None


async def _pack_clone(
    context: NodeContext, clone: Clone, folder: Path, for_review: bool
) -> Manifest:
    conversations = kind_of(clone.agent).conversations
    session = clone.conversation.session
    is_packed = False
    if conversations and session and not for_review:
        private = context.home.agent_folder(clone.id)
        is_packed = await trio.to_thread.run_sync(conversations.pack, private, session, folder)
    return Manifest(
        base=clone.work.base,
        commit=clone.tip,
        own=clone.work.ledger.own,
        lacks=masked_lacks(clone.work, context.masker(clone)),
        wire=clone.agent.wire,
        conversation=session if is_packed else None,
        recap=recap_of(context, clone, await changed_files(context, clone)),
        from_fork=clone.request.from_fork,
        topic=clone.request.topic,
    )


async def _checkout_at(context: NodeContext, session: Session, last_folder: Path) -> Path:
    """Return the worktree that has a session's files, or raise `Refusal` if that is gone."""
    last_folder = last_folder.resolve()
    checkouts = await worktrees_of(session.repository.path, context.environ)
    around = [each for each in checkouts if last_folder.is_relative_to(each.resolve())]
    folder = last_folder if around else session.checkout
    if not folder.is_dir():
        raise Refusal(
            Code.NOT_FOUND,
            f"That session last worked in {one_line(str(folder))}, which is gone. Start without "
            "`from`; a `base` can name its branch.",
        )
    return max(around, key=lambda each: len(each.parts), default=session.checkout)


async def _pack_session(context: NodeContext, session: Session, folder: Path) -> Manifest:
    conversations = kind_of(session.agent).conversations
    if conversations is None:
        raise OwnerError(f"The conversations of {session.agent.name} cannot be moved.")
    last_folder = await trio.to_thread.run_sync(conversations.last_folder, session.local)
    checkout = await _checkout_at(context, session, last_folder or session.checkout)
    repository = Path(session.repository.path)
    base = await inspect_repository(checkout, None, context.environ)
    id = await trio.to_thread.run_sync(
        conversations.pack_local, session.local, context.environ, folder
    )
    return Manifest(
        base=base,
        commit=await workspaces.checkout_snapshot(repository, context.environ, checkout),
        wire=session.agent.wire,
        conversation=id,
        mid_turn=session.local.state in (SessionState.WORKING, SessionState.WAITING),
        recap=await trio.to_thread.run_sync(conversations.recap, folder, id),
        from_fork=await trust.is_from_a_fork(repository, context.environ, base.commit),
    )
