"""`sessions`: the owner's local sessions. The roster has none, so each node is asked."""

from typing import Protocol

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.calls import Get, Sessions
from shadowclone_hub.model.names import choose_repository
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import MOST_SESSIONS, Result, SessionInfo, SessionList
from shadowclone_hub.model.sessions import no_such_session

# Short, since a `start` with `from` still has to run after it.
SESSIONS_SECONDS = 10


class AskNode(Protocol):
    """A way to put a `sessions` call to one node."""

    async def __call__(self, node: str, call: Sessions, /) -> Result:
        """Return that node's answer, or raise its refusal."""


@attrs.frozen
class Survey:
    """What the nodes answered when they were asked for their local sessions."""

    sessions: list[SessionInfo] = attrs.Factory(list)  # the newest first
    refusals: dict[str, OwnerError] = attrs.Factory(dict)
    # The nodes that gave no answer, by cause.
    offline: list[str] = attrs.Factory(list)
    silent: set[str] = attrs.Factory(set)


async def list_sessions(roster: Roster, call: Sessions, ask: AskNode) -> SessionList:
    """List the newest local sessions of all nodes, and name the nodes that are left out."""
    found = await survey(roster, call, ask)
    if call.node in found.silent:
        message = f"The node {call.node} did not answer in {SESSIONS_SECONDS} s. Ask again."
        raise Refusal(Code.OFFLINE, message)
    if found.refusals and not found.sessions and (call.node or call.repository):
        raise found.refusals[min(found.refusals)]
    left_out = {
        "offline": found.offline,
        f"silent for {SESSIONS_SECONDS} s": found.silent,
        "refused; pass one as `node` to see why": found.refusals,
    }
    warnings = [f"{choices(names)} ({why})" for why, names in left_out.items() if names]
    warning = f"This leaves out the nodes {'; '.join(warnings)}." if warnings else None
    return SessionList(sessions=tuple(found.sessions[:MOST_SESSIONS]), warning=warning)


async def node_of_session(roster: Roster, call: Get, ask: AskNode) -> str:
    """Return the node that was named, or else one that lists this desk session."""
    if call.node and call.node not in roster.pools.members:
        return roster.known(call.node).name
    found = await survey(roster, Sessions(node=call.node), ask)
    for session in found.sessions:
        if session.id == call.id:
            return session.node
    if unheard := {*found.offline, *found.silent, *found.refusals}:
        message = f"No node that answered has that desk session. These did not: {choices(unheard)}."
        raise Refusal(Code.OFFLINE, message)
    raise no_such_session(call.id)


async def survey(roster: Roster, call: Sessions, ask: AskNode) -> Survey:
    """Ask each node that `call` covers for its local sessions, all at once."""
    found = Survey()

    async def ask_one(name: str) -> None:
        try:
            answer = await ask(name, call)
        except OwnerError as refusal:
            found.refusals[name] = refusal
        else:
            assert isinstance(answer, SessionList)
            own = answer.sessions[:MOST_SESSIONS]
            found.sessions.extend(attrs.evolve(each, node=name) for each in own)
        found.silent.remove(name)

    for node in map(roster.known, _nodes_for(roster, call)):
        if call.node == node.name or node.online:
            found.silent.add(node.name)
        else:
            found.offline.append(node.name)
    with trio.move_on_after(SESSIONS_SECONDS):
        async with trio.open_nursery() as nursery:
            for name in found.silent:
                nursery.start_soon(ask_one, name)
    found.sessions.sort(key=lambda each: (each.updated_at, each.node, each.id), reverse=True)
    return found


def _nodes_for(roster: Roster, call: Sessions) -> list[str]:
    """List the nodes to ask.

    A pool is asked only by name, or its word could make it the source of a `start`.
    """
    if call.node:
        return roster.nodes_named(call.node)
    if call.repository:
        names = roster.nodes_with(choose_repository(call.repository, roster.repositories))
    else:
        names = [name for name, node in roster.nodes.items() if node.repositories]
    return [name for name in names if not roster.pools.of(name)]
