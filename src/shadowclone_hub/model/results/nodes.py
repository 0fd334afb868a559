"""What is known of a node, and of the owner's own sessions on it."""

from datetime import datetime

import attrs

from shadowclone_hub.model import bounded
from shadowclone_hub.model.results.rows import Row
from shadowclone_hub.model.schedules import MOST_SCHEDULES, ScheduleInfo
from shadowclone_hub.model.sessions import SessionState

MOST_SESSIONS = 20
_MOST_QUOTAS = 6


def _percent(used: float | None) -> float | None:
    if used is None:
        return None
    return round(min(used, 100.0), 1) if used > 0 else 0.0


@attrs.frozen
class Quota:
    """How much of its usage limit an agent last reported to have used."""

    agent: str = bounded.line(40)
    used_percent: float | None = attrs.field(converter=_percent, default=None)
    resets_at: datetime | None = None


@attrs.frozen(kw_only=True)
class NodeStatus:
    """What a node says of itself."""

    version: str | None = bounded.line(40, default=None)
    repositories: tuple[str, ...] = bounded.names(total=6000, each=100)
    agents: tuple[str, ...] = bounded.names(total=1000, each=40)
    free_slots: int = bounded.count(default=0)
    is_ending: bool = False  # it takes no more work
    quota: tuple[Quota, ...] = bounded.first(_MOST_QUOTAS)
    schedules: tuple[ScheduleInfo, ...] = bounded.first(MOST_SCHEDULES)


@attrs.frozen(kw_only=True, cache_hash=True)
class NodeInfo(Row):
    """A node as `list` shows it."""

    name: str = bounded.line(40)
    online: bool
    last_seen: datetime | None
    repositories: tuple[str, ...] = bounded.names(total=6000, each=100)
    agents: tuple[str, ...] = bounded.names(total=1000, each=40)
    free_slots: int = 0
    quota: tuple[Quota, ...] = bounded.first(_MOST_QUOTAS)


@attrs.frozen(kw_only=True)
class SessionInfo:
    """One of the owner's own local sessions with an agent."""

    id: str = bounded.line(100)
    node: str = bounded.line(40, default="")
    repository: str = bounded.line(200)
    agent: str = bounded.line(40)
    title: str = bounded.line(300)
    state: str = bounded.word(default=SessionState.CLOSED.value)
    updated_at: datetime
