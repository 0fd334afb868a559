"""The record of one turn."""

from datetime import datetime

import attrs

from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import Base, Check, CloneWarning, QuestionKind, State, Usage


@attrs.frozen
class Exchange:
    """A question, a permission or a plan, with the owner's answer."""

    kind: QuestionKind
    text: str
    answer: str
    caller: str
    note: str | None = None
    id: str | None = None  # of the question


@attrs.frozen(kw_only=True)
class Bookmark:
    """How a clone was at the start or the end of a turn, so that an undo can go back there."""

    state: State  # `waiting` if the agent had not ended its turn
    turn_failed: bool
    kind: Kind
    agent: str
    model: str | None
    effort: Effort | None
    base: Base
    lasting: tuple[CloneWarning, ...]
    retouched_tests: tuple[str, ...]
    rewrites: int  # as its ledger counted them
    first_turn: int  # of the work that was not merged yet
    session: str | None
    recap_due: bool
    mark: str | None = None  # where the conversation ended, in its agent's own terms


@attrs.define(kw_only=True)
class TurnRecord:
    """All that followed from one request of the owner's, with the retries after a failed check.

    Who asked what is in the messages that have its number.
    """

    clone_id: str
    number: int  # from 1
    agent: str
    began_at: datetime | None = None  # unknown for those of earlier releases
    ended_at: datetime | None = None
    start_commit: str | None = None
    end_commit: str | None = None
    exchanges: tuple[Exchange, ...] = ()
    approved_plan: str | None = None
    last_check: Check | None = None
    check_command: str | None = None  # that gave `last_check`
    end_check: Check | None = None  # of `end_commit`, once `last_check` is of a later commit
    report: str | None = None
    finished_report: str | None = None  # as the agent last finished. A retry's words go below it.
    usage: Usage | None = None
    follows: int | None = None  # unknown for those of earlier releases
    undone: bool = False
    at_start: Bookmark | None = None
    at_end: Bookmark | None = None
    findings: tuple[Finding, ...] | None = None  # of a review, if it gave any that can be read

    @property
    def earlier(self) -> int:
        """The turn that it went on from, or 0. Those between the two were undone."""
        return self.number - 1 if self.follows is None else self.follows
