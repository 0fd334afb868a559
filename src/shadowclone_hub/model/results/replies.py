"""The whole result of each call."""

from datetime import datetime

import attrs

from shadowclone_hub.model import bounded
from shadowclone_hub.model.calls import MOST_ENTRANTS
from shadowclone_hub.model.changes import ChangeLists, FolderEntry
from shadowclone_hub.model.results.details import Base, Details, Picture, TurnSummary
from shadowclone_hub.model.results.nodes import NodeInfo, SessionInfo
from shadowclone_hub.model.results.summary import Summary
from shadowclone_hub.model.results.usage import Totals
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.sessions import SessionMessage, shown_messages


@attrs.frozen(kw_only=True)
class _Result:
    # A sentence for the notice. It never holds the words of a clone.
    warning: str | None = None


@attrs.frozen(kw_only=True)
class Listing(_Result):
    """The result of `list`: one page of clones, and the nodes."""

    clones: tuple[Summary, ...]
    nodes: tuple[NodeInfo, ...]
    more_nodes: int = 0
    schedules: tuple[ScheduleInfo, ...] = ()
    more_schedules: int = 0
    totals: Totals | None = None  # not for a `search` with no `since`, which must stay quick
    since: datetime | None = None
    archived: int = bounded.count(default=0)  # the clones that only `totals` counts
    cursor: str | None = bounded.cursor()


@attrs.frozen(kw_only=True)
class Detail(_Result):
    """The result of `get`: one clone, and one page of a view."""

    clone: Summary
    details: Details = attrs.Factory(Details)
    text: str | None = None
    cursor: str | None = bounded.cursor()
    # Where the log will go on, even when `cursor` is null because it has no more yet.
    resume: str | None = bounded.cursor()
    image: Picture | None = None
    lists: ChangeLists | None = None  # with the view `changes`: what `text` lists, as data
    turns: tuple[TurnSummary, ...] | None = None  # with the view `turns`: those that begin here
    entries: tuple[FolderEntry, ...] | None = None  # with the view `file`, of a folder
    brief: bool = False  # set by `structured.briefly`


@attrs.frozen(kw_only=True)
class Written(_Result):
    """The result of a write: the clone as that left it."""

    clone: Summary
    repeated: bool = False
    base: Base | None = None  # of a `start`, unless its source's work is yet to arrive
    # The whole race, or else just `clone`.
    clones: tuple[Summary, ...] = bounded.first(MOST_ENTRANTS)
    # Of a `preview`. The hub sets both, and its log must not show the first.
    url: str | None = bounded.line(1000, default=None, repr=False)
    expires_at: datetime | None = None

    def __attrs_post_init__(self) -> None:
        if len(self.clones) < 2:
            object.__setattr__(self, "clones", (self.clone,))


@attrs.frozen(kw_only=True)
class SessionList(_Result):
    """The result of `sessions`."""

    sessions: tuple[SessionInfo, ...] = ()


@attrs.frozen(kw_only=True)
class SessionDetail(_Result):
    """The result of `get` for a desk session. Its newest message comes last."""

    session: SessionInfo
    messages: tuple[SessionMessage, ...] = attrs.field(converter=shown_messages, default=())


@attrs.frozen(kw_only=True)
class Scheduled(_Result):
    """The result of a write to a schedule: the schedule as that left it."""

    schedule: ScheduleInfo
    repeated: bool = False


Result = Listing | Detail | Written | Scheduled | SessionList | SessionDetail
