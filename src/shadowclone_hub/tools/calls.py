"""What can be asked of a node."""

import secrets
from enum import StrEnum
from typing import ClassVar

import attrs

SESSIONS_TOOL = "shadowclone_sessions"
CLONE_TOOL = "shadowclone_clone"

MAX_TEXT = 16_000
MAX_TITLE = 120
# Users report that clients give up on a call after 60 s.
MAX_WAIT_SECONDS = 50
AUTO_PREFIX = "auto-"
# As a `get` cursor: the last page of the log.
LATEST = "latest"


class Kind(StrEnum):
    CHANGE = "change"
    QUESTION = "question"
    PLAN = "plan"


class Effort(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    MAX = "max"


class View(StrEnum):
    SUMMARY = "summary"
    LOG = "log"
    DIFF = "diff"


@attrs.frozen(kw_only=True)
class _Read:
    tool: ClassVar[str] = SESSIONS_TOOL
    node: str | None = None
    cursor: str | None = None


@attrs.frozen(kw_only=True)
class ListClones(_Read):
    operation: ClassVar[str] = "list"
    repository: str | None = None


@attrs.frozen(kw_only=True)
class Get(_Read):
    operation: ClassVar[str] = "get"
    id: str
    view: View = View.SUMMARY
    path: str | None = None
    wait: float = 0


@attrs.frozen(kw_only=True)
class _Write:
    tool: ClassVar[str] = CLONE_TOOL
    node: str | None = None
    # Minted with the call, so every retry and fallback carries the same one.
    request_id: str = attrs.Factory(lambda: AUTO_PREFIX + secrets.token_hex(8))


@attrs.frozen(kw_only=True)
class Start(_Write):
    operation: ClassVar[str] = "start"
    task: str
    repository: str | None = None
    title: str | None = None
    agent: str | None = None
    model: str | None = None
    base: str | None = None


@attrs.frozen(kw_only=True)
class Send(_Write):
    operation: ClassVar[str] = "send"
    id: str
    text: str


@attrs.frozen(kw_only=True)
class Answer(_Write):
    operation: ClassVar[str] = "answer"
    id: str
    question: str
    text: str


@attrs.frozen(kw_only=True)
class Stop(_Write):
    operation: ClassVar[str] = "stop"
    id: str


@attrs.frozen(kw_only=True)
class Publish(_Write):
    operation: ClassVar[str] = "publish"
    id: str


Write = Start | Send | Answer | Stop | Publish
Call = ListClones | Get | Write
