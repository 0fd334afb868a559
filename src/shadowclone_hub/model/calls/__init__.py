"""What can be asked of a node.

A field is the one definition of an argument: its form gives the schema, the parsing and the
terminal's option. A new one needs a default, so that no stored fingerprint changes.
"""

from shadowclone_hub.model.calls.reads import Get, ListClones, Sessions
from shadowclone_hub.model.calls.starts import Schedule, Start
from shadowclone_hub.model.calls.terms import (
    ARCHIVED,
    AUTO_PREFIX,
    CALL_SECONDS,
    CLONE_TOOL,
    LAST,
    LATEST,
    MAX_COMMAND,
    MAX_TEXT,
    MAX_TITLE,
    MAX_WAIT_SECONDS,
    MOST_ATTACHMENT_BYTES,
    MOST_ATTACHMENTS,
    MOST_ENTRANTS,
    MOST_PART_BYTES,
    SCHEDULED,
    SESSIONS_TOOL,
    TURN,
    Effort,
    State,
    View,
)
from shadowclone_hub.model.calls.writes import (
    Answer,
    Archive,
    Attach,
    Merge,
    Preview,
    Publish,
    Run,
    Send,
    Stop,
    Undo,
)

__all__ = [
    "ARCHIVED",
    "AUTO_PREFIX",
    "CALL_SECONDS",
    "CLONE_TOOL",
    "LAST",
    "LATEST",
    "MAX_COMMAND",
    "MAX_TEXT",
    "MAX_TITLE",
    "MAX_WAIT_SECONDS",
    "MOST_ATTACHMENTS",
    "MOST_ATTACHMENT_BYTES",
    "MOST_ENTRANTS",
    "MOST_PART_BYTES",
    "SCHEDULED",
    "SESSIONS_TOOL",
    "TURN",
    "Answer",
    "Archive",
    "Attach",
    "Call",
    "Effort",
    "Get",
    "ListClones",
    "Merge",
    "Preview",
    "Publish",
    "Run",
    "Schedule",
    "Send",
    "Sessions",
    "Start",
    "State",
    "Stop",
    "Undo",
    "View",
    "Write",
]

Write = (
    Start
    | Send
    | Answer
    | Stop
    | Preview
    | Publish
    | Merge
    | Archive
    | Attach
    | Run
    | Undo
    | Schedule
)
Call = ListClones | Get | Sessions | Write
