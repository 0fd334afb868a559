"""What a node answers.

Converters bound and clean each field, so that any result is safe to show, whichever clone or node
its words came from.
"""

from shadowclone_hub.model.calls import State
from shadowclone_hub.model.results.details import (
    PICTURE_SIZE,
    PICTURE_TYPES,
    Base,
    Check,
    Details,
    Message,
    Picture,
    Step,
    TurnSummary,
)
from shadowclone_hub.model.results.nodes import (
    MOST_SESSIONS,
    NodeInfo,
    NodeStatus,
    Quota,
    SessionInfo,
)
from shadowclone_hub.model.results.questions import (
    QUESTION_SIZE,
    SEE_REPORT,
    Question,
    QuestionKind,
)
from shadowclone_hub.model.results.replies import (
    Detail,
    Listing,
    Result,
    Scheduled,
    SessionDetail,
    SessionList,
    Written,
)
from shadowclone_hub.model.results.summary import (
    BUSY,
    MOST_SPENT,
    MOST_WARNINGS,
    UNFINISHED,
    Changes,
    Checked,
    CloneWarning,
    Summary,
    describe_changes,
)
from shadowclone_hub.model.results.usage import Spent, Totals, Usage, describe_usage

__all__ = [
    "BUSY",
    "MOST_SESSIONS",
    "MOST_SPENT",
    "MOST_WARNINGS",
    "PICTURE_SIZE",
    "PICTURE_TYPES",
    "QUESTION_SIZE",
    "SEE_REPORT",
    "UNFINISHED",
    "Base",
    "Changes",
    "Check",
    "Checked",
    "CloneWarning",
    "Detail",
    "Details",
    "Listing",
    "Message",
    "NodeInfo",
    "NodeStatus",
    "Picture",
    "Question",
    "QuestionKind",
    "Quota",
    "Result",
    "Scheduled",
    "SessionDetail",
    "SessionInfo",
    "SessionList",
    "Spent",
    "State",
    "Step",
    "Summary",
    "Totals",
    "TurnSummary",
    "Usage",
    "Written",
    "describe_changes",
    "describe_usage",
]
