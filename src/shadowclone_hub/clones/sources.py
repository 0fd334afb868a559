"""`from`: packing the work and conversation of a clone or a desk session, and adopting them.

A chain, a fork and a move all use one packed folder. A move sends it on as a parcel.
"""

import contextlib
import json
import os
import re
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Any

import attrs
import trio
from attrs.validators import matches_re, optional

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kind import Agent, LocalSession
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.data import converter
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.recap import as_inherited, changed_files, recap_of
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.forge import Topic
from shadowclone_hub.git import trust
from shadowclone_hub.git.repository import inspect_repository
from shadowclone_hub.model.results import MOST_SESSIONS, Base
from shadowclone_hub.model.secret_rule import spellings

MANIFEST, CONVERSATION = "manifest.json", "conversation"
_SESSION_AGE = timedelta(days=7)
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@attrs.frozen
class Session:
    """One of the owner's conversations at the desk."""

    repository: Repository
    agent: Agent
    desk: LocalSession


@attrs.frozen(kw_only=True)
class Manifest:
    """It may come from another machine."""

    base: Base
    commit: str
    wire: str
    conversation: str | None = attrs.field(validator=optional(matches_re(r"[\w-]{1,100}")))
    recap: str
    from_fork: bool = False
    topic: Topic | None = None
    # Of a move: those that the parcel holds anyway, so that its next node knows them too.
    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)

    def __attrs_post_init__(self) -> None:
        if not all(map(_COMMIT.fullmatch, (self.commit, self.base.commit))):
            raise ValueError("a commit must be named in full")


def local_sessions(context: NodeContext, repositories: list[Repository]) -> list[Session]:
    """The newest first. It blocks."""
    since, found = context.store.clock() - _SESSION_AGE, {}
    # A subfolder's registration comes last, and so claims the sessions in it.
    for repository in sorted((r for r in repositories if r.sessions), key=lambda r: r.folder):
        folder = Path(repository.path, repository.folder)
        for agent in context.registry.agents():
            if conversations := kind_of(agent).conversations:
                for desk in conversations.local_sessions(context.environ, folder, since):
                    found[desk.id] = Session(repository, agent, desk)
    return sorted(found.values(), key=lambda s: s.desk.updated_at, reverse=True)[:MOST_SESSIONS]


async def pack(context: NodeContext, source: Clone | Session, folder: Path) -> Manifest:
    """The source stays as it is."""
    await remove_folder(folder)
    (folder / CONVERSATION).mkdir(mode=0o700, parents=True)
    if isinstance(source, Clone):
        manifest = await _pack_clone(context, source, folder / CONVERSATION)
    else:
        manifest = await _pack_session(context, source, folder / CONVERSATION)
    _write_manifest(folder, manifest)
    return manifest


async def name_secrets(context: NodeContext, source: Clone, folder: Path) -> None:
    """Add to a packed folder the source's secrets that its work or its conversation holds."""
    manifest, known = read_manifest(folder), context.masker(source).secrets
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


def pin(context: NodeContext, clone: Clone, source: Clone) -> dict[str, Any]:
    """The fields by which a clone that has waited remembers its source as it is now, done.

    It may wait for a slot still, and the source may be sent more meanwhile.
    """
    assert clone.source
    return {
        "source": attrs.evolve(clone.source, done_at=source.updated_at),
        "base": source.base,
        "saved": source.saved,
        "inherited": recap_of(context, source, None),
    }


async def pack_pinned(context: NodeContext, clone: Clone, folder: Path) -> bool:
    """False if the source has gone on since, so that its conversation no longer fits the work."""
    assert clone.source
    manifest = await pack(context, context.store.clone(clone.source.id), folder)
    if context.store.clone(clone.source.id).updated_at == clone.source.done_at:
        return True
    manifest = attrs.evolve(manifest, base=clone.base, commit=clone.tip)
    _write_manifest(folder, attrs.evolve(manifest, conversation=None, recap=clone.inherited or ""))
    return False


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    write_private(folder / MANIFEST, json.dumps(converter.unstructure(manifest)))


def read_manifest(folder: Path) -> Manifest:
    return converter.structure(json.loads((folder / MANIFEST).read_bytes()), Manifest)


async def adopt(context: NodeContext, clone: Clone, folder: Path) -> dict[str, Any]:
    """Give a new clone a packed folder whose commits are here. Returns its new fields."""
    assert clone.source
    manifest, arrival = read_manifest(folder), context.home.arrival(clone.id)
    for commit in {manifest.commit, manifest.base.commit}:
        await trust.hold(Path(clone.repository.path), context.environ, clone.id, commit)
    await remove_folder(arrival)
    await trio.to_thread.run_sync(shutil.copytree, folder, arrival)
    if context.store.find(clone.source.id):  # its work and conversation may hold them
        context.remember_secrets(clone.id, {}, context.secrets_of(clone.source.id))
    context.remember_secrets(clone.id, {}, manifest.secrets)
    return {
        "source": attrs.evolve(clone.source, taken=True),
        "base": manifest.base,
        "saved": manifest.commit if manifest.commit != manifest.base.commit else None,
        "from_fork": clone.from_fork or manifest.from_fork,
        "topic": clone.topic or manifest.topic,
        "inherited": as_inherited(manifest.recap),
    }


async def settle_start(context: NodeContext, id: str) -> None:
    """If its clone was never stored, remove what a `start` had made for it."""
    note = context.home.start_note(id)
    if context.store.find(id) is None:
        context.home.secrets_file(id).unlink(missing_ok=True)
        await remove_folder(context.home.arrival(id))
        with contextlib.suppress(FileNotFoundError, OwnerError):  # the repository may be gone
            await trust.release(Path(os.fsdecode(note.read_bytes())), context.environ, id)
    note.unlink(missing_ok=True)


def fork_conversation(context: NodeContext, clone: Clone) -> str | None:
    """The id of the clone's own copy, or None where it has to be told the recap. It blocks."""
    arrival = context.home.arrival(clone.id)
    manifest, conversations = read_manifest(arrival), kind_of(clone.agent).conversations
    if conversations and manifest.conversation and manifest.wire == clone.agent.wire:
        private = context.home.agent_folder(clone.id)
        private.mkdir(mode=0o700, exist_ok=True)
        return conversations.unpack(arrival / CONVERSATION, manifest.conversation, private)
    return None


async def _pack_clone(context: NodeContext, clone: Clone, folder: Path) -> Manifest:
    conversations, private = kind_of(clone.agent).conversations, context.home.agent_folder(clone.id)
    packed = False
    if conversations and clone.conversation:
        packed = await trio.to_thread.run_sync(
            conversations.pack, private, clone.conversation, folder
        )
    return Manifest(
        base=clone.base,
        commit=clone.tip,
        wire=clone.agent.wire,
        conversation=clone.conversation if packed else None,
        recap=recap_of(context, clone, await changed_files(context, clone)),
        from_fork=clone.from_fork,
        topic=clone.topic,
    )


async def _pack_session(context: NodeContext, session: Session, folder: Path) -> Manifest:
    conversations, checkout = kind_of(session.agent).conversations, Path(session.repository.path)
    if conversations is None:
        raise OwnerError(f"The conversations of {session.agent.name} cannot be moved.")
    base = await inspect_repository(checkout, None, context.environ)
    id = await trio.to_thread.run_sync(
        conversations.pack_local, session.desk, context.environ, folder
    )
    return Manifest(
        base=base,
        commit=await workspaces.checkout_snapshot(checkout, context.environ, checkout),
        wire=session.agent.wire,
        conversation=id,
        recap=await trio.to_thread.run_sync(conversations.recap, folder, id),
        from_fork=await trust.is_from_a_fork(checkout, context.environ, base.commit),
    )
