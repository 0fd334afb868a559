"""Marking the agent's conversation between turns, so that an undo can cut it there."""

import contextlib

import trio

from shadowclone_hub.agents.kind import Agent
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Bookmark, Clone
from shadowclone_hub.model.results import State


async def begin_turn(context: NodeContext, id: str) -> None:
    """Begin a turn's record. A first turn may begin in the conversation of the clone's source."""
    turns = context.store.turns
    clone = context.store.clone(id)
    latest = turns.latest(id)
    if latest and latest.began_at is None:  # an earlier release took it, and left no mark
        turns.note_mark(clone, await present_mark(context, clone))
    turns.begin(clone, None if latest else await present_mark(context, clone))


async def end_turn(context: NodeContext, id: str, state: State) -> None:
    """End the latest turn as `state` if it is under way, and mark where its conversation ends."""
    clone = context.store.clone(id)
    context.store.turns.end(clone, state)
    if context.store.turns.latest(id):
        context.store.turns.note_mark(clone, await present_mark(context, clone))


async def present_mark(context: NodeContext, clone: Clone) -> str | None:
    """Name the place at which the conversation ends now, if it is one that can be cut."""
    conversations = kind_of(clone.agent).conversations
    session = clone.conversation.session
    if not (conversations and session):
        return None
    private = context.home.agent_folder(clone.id)
    return await trio.to_thread.run_sync(conversations.mark, private, session)


async def cut_at(context: NodeContext, clone: Clone, agent: Agent, at: Bookmark) -> str | None:
    """Fork the conversation as it was at a bookmark, and return its id. None if that cannot be."""
    conversations = kind_of(agent).conversations
    if not (conversations and at.session and at.mark and agent.name == at.agent):
        return None
    private = context.home.agent_folder(clone.id)
    with contextlib.suppress(OwnerError):  # it has a message that is too long to copy
        return await trio.to_thread.run_sync(conversations.cut, private, at.session, at.mark)
    return None
