"""The tools' names, the limits on arguments, and the words that an argument may be."""

from enum import StrEnum

SESSIONS_TOOL = "shadowclone_sessions"
CLONE_TOOL = "shadowclone_clone"

MAX_TEXT = 16_000
MAX_TITLE = 120
MAX_COMMAND = 4000
# Users report that clients give up on a call after 60 s. This is for a whole call, with its wait.
CALL_SECONDS = 55
MAX_WAIT_SECONDS = 50
MOST_ATTACHMENTS = 10
MOST_ATTACHMENT_BYTES = 10 * 1024 * 1024
# As base64, one part still fits in the 256 KiB of a request's body.
MOST_PART_BYTES = 192_000
MOST_ENTRANTS = 4
AUTO_PREFIX = "auto-"
# As a `get` cursor: the last page of the log.
LATEST = "latest"
# As `since`: the start of the last turn.
TURN = "turn"
# As `from`: the owner's newest local session.
LAST = "last"
# As a `state` to list. An archived clone keeps the state in which it ended.
ARCHIVED = "archived"
# As a `state` to list: no clones, and pages of schedules.
SCHEDULED = "scheduled"


class State(StrEnum):
    """Where a clone is in its life."""

    QUEUED = "queued"
    WORKING = "working"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    LIMITED = "limited"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"


class Effort(StrEnum):
    """How hard a model thinks."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    MAX = "max"


class View(StrEnum):
    """What `get` shows beside a clone's summary."""

    SUMMARY = "summary"
    LOG = "log"
    DIFF = "diff"
    CHANGES = "changes"
    FILE = "file"
    TURNS = "turns"
    REPORT = "report"
