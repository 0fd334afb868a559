"""What can be asked of a node.

A field is the one definition of an argument: its form gives the schema, the parsing and the
terminal's option. A new one needs a default, so that no stored fingerprint changes.
"""

import secrets
from enum import StrEnum
from typing import Annotated, ClassVar

import attrs

from shadowclone_hub.model.comments import Comment, Comments
from shadowclone_hub.model.fields import (
    Base64,
    Caseless,
    Choice,
    Count,
    Entrants,
    Exact,
    FileName,
    Flag,
    Name,
    Ordinal,
    Prose,
    Script,
    Seconds,
)
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal, invalid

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


_LATER_KINDS = [kind for kind in Kind if kind.traits.on_becoming]
_Id = Annotated[str, Caseless("the clone's id")]
_Cursor = Annotated[str | None, Name("an earlier result's cursor, to go on")]
_OnlyNode = Annotated[str | None, Caseless("only this machine")]
_OnlyRepository = Annotated[str | None, Name("only this repository")]
_Holder = Annotated[str | None, Caseless("the clone's machine, if an error asks for it")]
_Effort = Annotated[Effort | None, Choice("how hard to think", [*Effort])]
_Confirm = Annotated[
    str | None,
    Caseless("the token of a needs_confirm error, once the user has agreed"),
]


@attrs.frozen(kw_only=True)
class _Call:
    tool: ClassVar[str]
    operation: ClassVar[str]


@attrs.frozen(kw_only=True)
class ListClones(_Call):
    """List the clones and the nodes."""

    tool = SESSIONS_TOOL
    operation = "list"
    node: _OnlyNode = None
    cursor: _Cursor = None
    repository: _OnlyRepository = None
    state: Annotated[
        str | None, Choice("only clones in this state", [*State, ARCHIVED, SCHEDULED])
    ] = None
    search: Annotated[
        str | None,
        Name("words in the id, title, repository, branch or group"),
    ] = None
    since: Annotated[
        str | None, Name("what happened, waits and was spent since a time, or such as 12h or 7d")
    ] = None
    wait: Annotated[
        float,
        Seconds("seconds to wait until a busy clone asks or ends", MAX_WAIT_SECONDS),
    ] = 0


@attrs.frozen(kw_only=True)
class Get(_Call):
    """Show one clone, with one of its views if asked."""

    tool = SESSIONS_TOOL
    operation = "get"
    node: _Holder = None
    cursor: _Cursor = None
    id: _Id
    view: Annotated[View, Choice("what to show; summary by default", [*View], always_sent=True)] = (
        View.SUMMARY
    )
    path: Annotated[str | None, Exact("a file or folder, for view file or diff", 4096)] = None
    wait: Annotated[
        float, Seconds("seconds to wait until it asks or ends", MAX_WAIT_SECONDS, always_sent=True)
    ] = 0
    since: Annotated[
        str | None,
        Caseless(
            f"only what changed after this commit or the turn of this number, or in the last "
            f'"{TURN}"'
        ),
    ] = None
    brief: Annotated[bool, Flag("leave out the task, messages, report and check output")] = False
    turn: Annotated[int | None, Ordinal("only what this turn changed")] = None

    def __attrs_post_init__(self) -> None:
        if self.since and self.turn:
            raise invalid("Pass `since` or `turn`, not both.", "since", "turn")


@attrs.frozen(kw_only=True)
class Sessions(_Call):
    """List the owner's own sessions with agents, from which a clone can start."""

    tool = SESSIONS_TOOL
    operation = "sessions"
    node: _OnlyNode = None
    repository: _OnlyRepository = None


@attrs.frozen(kw_only=True)
class _Write(_Call):
    tool = CLONE_TOOL
    node: _Holder = None
    # Minted with the call, so every retry and fallback carries the same one.
    request_id: Annotated[str, Name("any unique string; a call with the same one runs once")] = (
        attrs.Factory(lambda: AUTO_PREFIX + secrets.token_hex(8))
    )


@attrs.frozen(kw_only=True)
class Start(_Write):
    """Queue a new clone, or a race of several."""

    operation = "start"
    node: Annotated[str | None, Caseless("the machine or pool to run on")] = None
    task: Annotated[str | None, Prose("all that the agent must know", MAX_TEXT)] = None
    repository: Annotated[
        str | None, Name("a registered name, never a path; optional if there is only one")
    ] = None
    title: Annotated[str | None, Prose("a short name for lists", MAX_TITLE)] = None
    agent: Annotated[str | None, Caseless("an agent; the repository's own by default")] = None
    model: Annotated[str | None, Name("a model; the agent's own by default")] = None
    base: Annotated[
        str | None, Name("a branch, tag, commit or origin/NAME; else the default branch")
    ] = None
    kind: Annotated[
        Kind,
        Choice(
            "change (the default) edits; question only reads and answers; plan waits for "
            "approval before it edits; review (with from or pull, and no task) gives findings",
            [*Kind],
        ),
    ] = Kind.CHANGE
    effort: _Effort = None
    issue: Annotated[int | None, Ordinal("a GitHub issue to work on", essential=True)] = None
    pull: Annotated[int | None, Ordinal("a GitHub pull request to work on", essential=True)] = None
    from_: Annotated[
        str | None,
        Caseless(
            f'go on from the work and conversation of this clone or desk session, or the "{LAST}" '
            "session",
            essential=True,
        ),
    ] = None
    agents: Annotated[
        tuple[str, ...],
        Entrants(
            f"race 2 to {MOST_ENTRANTS} agents, each AGENT or AGENT:MODEL",
            essential=True,
        ),
    ] = ()
    publish: Annotated[bool, Flag("publish it once it is done")] = False
    confirm: _Confirm = None

    def __attrs_post_init__(self) -> None:
        if self.publish and self.kind in (Kind.QUESTION, Kind.REVIEW):
            raise invalid(f"A {self.kind} changes nothing. Leave out `publish`.", "publish", "kind")
        if self.kind == Kind.REVIEW and not (self.from_ or self.pull):
            raise invalid("A review needs `from` or `pull`, to say what it is of.", "from", "pull")
        if not (self.task or self.issue or self.pull or self.kind == Kind.REVIEW):
            raise invalid(
                "`start` needs `task`, unless it has an `issue` or a `pull`.",
                "task",
                "issue",
                "pull",
            )
        if self.issue and self.pull:
            raise invalid(
                "Pass `issue` or `pull`, not both. Name the other one in the `task`.",
                "issue",
                "pull",
                "task",
            )
        if self.from_ and self.pull:
            raise invalid(
                "`from` and `pull` each say where the work starts. Pass only one.", "from", "pull"
            )
        if self.agents and (self.agent or self.model):
            raise invalid(
                "Leave out `agent` and `model`: each of `agents` is AGENT:MODEL or AGENT.",
                "agent",
                "model",
                "agents",
            )
        if self.agents and not 2 <= len(self.agents) <= MOST_ENTRANTS:
            raise invalid(
                f"`agents` takes 2 to {MOST_ENTRANTS} entries, and has {len(self.agents)}. "
                "For one clone, pass `agent`.",
                "agents",
                "agent",
            )


@attrs.frozen(kw_only=True)
class Schedule(Start):
    """Have a `start` made at set times. With only an `id`, end that schedule's pause."""

    operation = "schedule"
    when: Annotated[str | None, Name("cron, or one RFC 3339 time", essential=True)] = None
    timezone: Annotated[str | None, Name("such as Asia/Tokyo; else the node's")] = None
    id: Annotated[str | None, Caseless("one to resume")] = None

    def __attrs_post_init__(self) -> None:
        if self.id:
            given = {name for name, value in attrs.asdict(self).items() if value}
            if given - {"id", "node", "request_id", "kind"} or self.kind != Kind.CHANGE:
                raise invalid(
                    "With an `id`, `schedule` only ends a pause. To change a schedule, `stop` it "
                    "and make another."
                )
        elif self.when is None:
            raise invalid('`schedule` needs `when`, such as "0 3 * * *" for 03:00 daily.', "when")
        else:
            super().__attrs_post_init__()


@attrs.frozen(kw_only=True)
class Send(_Write):
    """Tell a clone more. One that has ended goes on."""

    operation = "send"
    id: _Id
    text: Annotated[str | None, Prose("the message", MAX_TEXT)] = None
    kind: Annotated[Kind | None, Choice("go on as this kind", _LATER_KINDS)] = None
    base: Annotated[str | None, Name("merge this ref in first")] = None
    agent: Annotated[str | None, Caseless("hand the clone to this agent")] = None
    model: Annotated[str | None, Name("go on with this model")] = None
    effort: _Effort = None
    comments: Annotated[
        tuple[Comment, ...], Comments("notes on lines, such as findings", MAX_TEXT, essential=True)
    ] = ()
    title: Annotated[str | None, Prose("a new name; alone it begins no turn", MAX_TITLE)] = None

    @property
    def only_renames(self) -> bool:
        """Whether it has a title, and nothing for the agent."""
        given = {name for name, value in attrs.asdict(self).items() if value}
        return given - {"id", "node", "request_id"} == {"title"}

    def __attrs_post_init__(self) -> None:
        if self.text is None and not (
            self.comments or self.kind or self.base or self.agent or self.only_renames
        ):
            raise invalid(
                "`send` needs `text`, unless it has `comments`, a `kind`, a `base` or an `agent`.",
                "text",
                "comments",
                "kind",
                "base",
                "agent",
            )


@attrs.frozen(kw_only=True)
class Answer(_Write):
    """Answer a clone's question, or decide its permission or plan."""

    operation = "answer"
    id: _Id
    question: Annotated[str, Caseless("the question's id")]
    text: Annotated[
        str,
        Prose(
            "an option (one per line if multiple) or free text. A permission takes allow (once), "
            "always (in this clone), remember (in the repository) or deny; other text denies it. "
            "A plan takes approve, or what to change",
            MAX_TEXT,
        ),
    ]
    note: Annotated[str | None, Prose("the user's words beside the answer", MAX_TEXT)] = None


@attrs.frozen(kw_only=True)
class Stop(_Write):
    """End a clone and save its work."""

    operation = "stop"
    id: _Id


@attrs.frozen(kw_only=True)
class Preview(_Write):
    """Run a clone's app, and give a URL that opens it in a browser."""

    operation = "preview"
    id: _Id


@attrs.frozen(kw_only=True)
class Publish(_Write):
    """Push an ended clone's branch, and open a draft pull request."""

    operation = "publish"
    id: _Id
    squash: Annotated[bool, Flag("first make its own unpublished commits one")] = False
    confirm: _Confirm = None


@attrs.frozen(kw_only=True)
class Merge(_Write):
    """Merge a done clone's work into its base, once the check has passed on the result."""

    operation = "merge"
    id: _Id
    confirm: _Confirm = None


@attrs.frozen(kw_only=True)
class Run(_Write):
    """Run a command or the check on an ended or parked clone's work, with no agent."""

    operation = "run"
    id: _Id
    command: Annotated[str | None, Script("a shell command; else the check", MAX_COMMAND)] = None


@attrs.frozen(kw_only=True)
class Undo(_Write):
    """Put a clone's files, branch, conversation and state back to the end of a turn."""

    operation = "undo"
    id: _Id
    turn: Annotated[
        int | None,
        Count("go to this turn's end; 0 is the start; by default the one before the last"),
    ] = None
    confirm: _Confirm = None


@attrs.frozen(kw_only=True)
class Archive(_Write):
    """Take an ended clone out of the list."""

    operation = "archive"
    id: _Id
    discard: Annotated[bool, Flag("throw its work away for good, with its branch")] = False
    confirm: _Confirm = None


@attrs.frozen(kw_only=True)
class Attach(_Write):
    """Store one part of a file, for a clone's next message."""

    operation = "attach"
    id: _Id
    name: Annotated[str, FileName("the file's name")]
    data: Annotated[
        bytes, Base64(f"base64 of up to {MOST_PART_BYTES} bytes", MOST_PART_BYTES, essential=True)
    ] = attrs.field(default=b"", repr=False)
    offset: Annotated[int, Count("the byte at which data goes", always_sent=True)] = 0
    size: Annotated[int, Count("the whole file's bytes; 0 takes it back")]

    def __attrs_post_init__(self) -> None:
        if self.size and not self.data:
            raise invalid("`attach` needs `data`, unless `size` is 0.", "data")
        if self.size > MOST_ATTACHMENT_BYTES:
            raise Refusal(
                Code.LIMIT,
                f"The file has {self.size:,} bytes, and the limit is 10 MiB "
                f"({MOST_ATTACHMENT_BYTES:,}). Attach a smaller one.",
            )
        if not 0 <= self.offset <= self.size - len(self.data):
            raise invalid(
                f"{len(self.data):,} bytes at `offset` {self.offset:,} do not fit in a `size` of "
                f"{self.size:,}. Both count the file's bytes, not base64 characters.",
                "offset",
                "size",
            )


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
