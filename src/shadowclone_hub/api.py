"""All that a program needs to run a hub, and to start and read clones.

    trio.run(api.serve_hub, api.create_hub("~/.shadowclone-hub"))

    node = api.open_node("~/.shadowclone-hub")
    started = await node.call(api.Start(task="Fix the login test"), "my script")
    detail = await node.call(api.Get(id=started.clone.id, wait=50), "my script")

Other modules are the package's own, and may change.
"""

from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.client.opening import open_forwarder
from shadowclone_hub.hub import Hub, create_hub
from shadowclone_hub.model.calls import (
    Answer,
    Archive,
    Attach,
    Call,
    Effort,
    Get,
    ListClones,
    Merge,
    Preview,
    Publish,
    Run,
    Schedule,
    Send,
    Sessions,
    Start,
    Stop,
    Undo,
    View,
)
from shadowclone_hub.model.comments import Comment
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.merges import MergeState
from shadowclone_hub.model.node import Machine, Node, Report
from shadowclone_hub.model.previews import PreviewStatus
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import (
    CloneWarning,
    Detail,
    Details,
    Listing,
    NodeInfo,
    NodeStatus,
    Question,
    Result,
    Scheduled,
    SessionDetail,
    SessionList,
    State,
    Summary,
    Totals,
    Written,
)
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.sessions import SessionState
from shadowclone_hub.serve import serve_hub

__all__ = [
    "Answer",
    "Archive",
    "Attach",
    "Call",
    "CloneWarning",
    "Code",
    "Comment",
    "Detail",
    "Details",
    "Effort",
    "Finding",
    "Get",
    "Home",
    "Hub",
    "Kind",
    "ListClones",
    "Listing",
    "Machine",
    "Merge",
    "MergeState",
    "Node",
    "NodeInfo",
    "NodeStatus",
    "OwnerError",
    "Preview",
    "PreviewStatus",
    "Publish",
    "Question",
    "Refusal",
    "Report",
    "Result",
    "Run",
    "Schedule",
    "ScheduleInfo",
    "Scheduled",
    "Send",
    "SessionDetail",
    "SessionList",
    "SessionState",
    "Sessions",
    "Start",
    "State",
    "Stop",
    "Summary",
    "Totals",
    "Undo",
    "View",
    "Written",
    "create_hub",
    "open_node",
    "serve_hub",
]


def open_node(home: Home | Path | str) -> Node:
    """Open the whole fleet through this home's hub, or without a hub this machine alone.

    That is how the `clone` commands see it.
    """
    return open_forwarder(home if isinstance(home, Home) else Home(home))
