"""The one interface. HTTP, stdio and the terminal are shells around a `Node`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.model.calls import Call, Write
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.model.results import NodeStatus, Result, Summary
from shadowclone_hub.model.sizes import clip

log = logging.getLogger(__name__)

# Bounds what one node costs the hub. Older clones are still reached by naming their node.
MOST_REPORTED_CLONES = 2000
# Less than a refusal may have, so that the quoted data keeps its closing tag.
_COMPLAINT_SIZE = 3000


class Node(Protocol):
    """Whatever carries out calls: one machine, a whole fleet, or a forwarder to either."""

    async def call(self, call: Call, by: str) -> Result:
        """Carry out a call for the caller named `by`, or raise `Refusal`."""


async def outcome_of(node: Node, call: Call, by: str) -> Result | Refusal:
    """Make a call, and return its result or a refusal. Whatever goes wrong ends only this call."""
    try:
        return await node.call(call, by)
    except OwnerError as error:
        return refusal_for(error)
    except Exception:
        log.exception("%s failed", call.operation)
        cause = "The call failed inside shadowclone-hub, whose log has the cause."
        if isinstance(call, Write):
            return unknown_outcome(cause, call.request_id)
        return Refusal(Code.FAILED, cause)


def refusal_for(error: OwnerError) -> Refusal:
    """Turn an error into a refusal. A caller's mistake is one already, so the rest is `failed`."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ProgramFailed):  # git quotes the files and the settings that a clone wrote
        said = quote_data(clip(str(error), _COMPLAINT_SIZE))
        return Refusal(Code.FAILED, f"A program failed.\n{said}")
    return Refusal(Code.FAILED, str(error))


@attrs.frozen
class Report:
    """What a machine tells its hub: its status, and its clones by id."""

    name: str
    status: NodeStatus
    clones: Mapping[str, Summary]

    def changes_since(self, earlier: "Report") -> tuple[list[Summary], list[str]]:
        """Return the clones that differ from an earlier report, and the ids of those now gone."""
        changed = []
        for clone in self.clones.values():
            known = earlier.clones.get(clone.id)
            if known is not clone and known != clone:  # `is` is quick, and mostly enough
                changed.append(clone)
        gone = [id for id in earlier.clones if id not in self.clones]
        return changed, gone


class Watch(Protocol):
    """A subscription to the changes of a machine's report."""

    async def wait(self) -> None:
        """Return once the report may have changed since the last wait. For one task at a time."""


class Machine(Node, Protocol):
    """A node that runs clones itself."""

    def report(self) -> Report:
        """Return its state now. The same object comes back until something changes."""

    def watching(self) -> AbstractContextManager[Watch]:
        """Open a watch that says when to look at the report again.

        Enter it before the first look.
        """

    def forget_remembered(self, order: str) -> None:
        """Empty what `remember` allowed and pause all schedules, once for each order. It blocks."""

    def pause_revoked(self, ids: Sequence[str]) -> None:
        """Pause these schedules, whose makers have lost their access. It blocks."""

    async def tend(self) -> None:
        """Do its upkeep until cancelled."""
