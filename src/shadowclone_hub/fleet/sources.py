"""What the `from` of a `start` names: a clone or a local session, on whichever node."""

import attrs

from shadowclone_hub.base.text import choices
from shadowclone_hub.fleet.placement import holder_of
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.fleet.sessions import AskNode, survey
from shadowclone_hub.model.calls import LAST, Sessions, Start
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import SessionInfo, Summary


@attrs.frozen(kw_only=True)
class SourceLocation:
    """The clone or local session that a `start` goes on from, and the node that has it."""

    node: str
    membership: str
    id: str
    repository: str
    agent: str
    unfinished: bool
    for_review: bool = False


async def find_source(roster: Roster, call: Start, ask: AskNode) -> SourceLocation | None:
    """Find what the call's `from` names, or return None if no node shows it.

    The node that gets the call may still know it, or says why not.
    """
    assert call.from_ is not None
    found: Summary | SessionInfo | None
    if holders := roster.holders(call.from_):
        named = call.node if call.node in holders else None
        found = roster.clone(holder_of(roster, call.from_, named), call.from_)
    else:
        found = await _session(roster, call, ask)
    if found is None:
        return None
    return SourceLocation(
        node=found.node,
        membership=roster.known(found.node).membership,
        id=found.id,
        repository=found.repository,
        agent=found.agent,
        unfinished=isinstance(found, Summary) and found.goes_on and not found.only_runs,
        for_review=call.kind == Kind.REVIEW,
    )


async def _session(roster: Roster, call: Start, ask: AskNode) -> SessionInfo | None:
    """Find the local session that `from` names, by its id or as the last."""
    found = await survey(roster, Sessions(repository=call.repository), ask)
    if call.from_ != LAST:
        named = [each for each in found.sessions if each.id.lower() == call.from_]
        # A synced home shows one session on several nodes, and the target's needs no transfer.
        return min(named, key=lambda each: each.node != call.node, default=None)
    if unheard := {*found.silent, *found.refusals}:
        raise Refusal(
            Code.INVALID,
            f"The last session is not known, since {choices(unheard)} did not answer. "
            "Nothing ran. Repeat the call, or pass an id from `sessions` as `from`.",
        )
    return next(iter(found.sessions), None)
