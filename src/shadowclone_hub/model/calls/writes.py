"""The calls that act on a clone that exists."""

from typing import Annotated

import attrs

from shadowclone_hub.model.calls.common import (
    BaseWrite,
    CommitArgument,
    ConfirmArgument,
    EffortArgument,
    IdArgument,
)
from shadowclone_hub.model.calls.terms import (
    MAX_COMMAND,
    MAX_TEXT,
    MAX_TITLE,
    MOST_ATTACHMENT_BYTES,
    MOST_PART_BYTES,
)
from shadowclone_hub.model.comments import Comment, Comments
from shadowclone_hub.model.fields import (
    Base64,
    Caseless,
    Choice,
    Count,
    FileName,
    Flag,
    Name,
    Prose,
    Script,
)
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal, invalid

_LATER_KINDS = [kind for kind in Kind if kind.traits.on_becoming]


@attrs.frozen(kw_only=True)
class Send(BaseWrite):
    """Tell a clone more. One that has ended goes on."""

    operation = "send"
    id: IdArgument
    text: Annotated[str | None, Prose("the message", MAX_TEXT)] = None
    kind: Annotated[Kind | None, Choice("go on as this kind", _LATER_KINDS)] = None
    base: Annotated[str | None, Name("merge this ref in first")] = None
    agent: Annotated[str | None, Caseless("hand the clone to this agent")] = None
    model: Annotated[str | None, Name("go on with this model")] = None
    effort: EffortArgument = None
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
class Answer(BaseWrite):
    """Answer a clone's question, or decide its permission or plan."""

    operation = "answer"
    id: IdArgument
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
class Stop(BaseWrite):
    """End a clone and save its work."""

    operation = "stop"
    id: IdArgument


@attrs.frozen(kw_only=True)
class Preview(BaseWrite):
    """Run a clone's app, and give a URL that opens it in a browser."""

    operation = "preview"
    id: IdArgument


@attrs.frozen(kw_only=True)
class Publish(BaseWrite):
    """Push an ended clone's branch, and open a draft pull request."""

    operation = "publish"
    id: IdArgument
    squash: Annotated[bool, Flag("first make its own unpublished commits one")] = False
    commit: CommitArgument = None
    confirm: ConfirmArgument = None


@attrs.frozen(kw_only=True)
class Merge(BaseWrite):
    """Merge a done clone's work into its base, once the check has passed on the result."""

    operation = "merge"
    id: IdArgument
    commit: CommitArgument = None
    confirm: ConfirmArgument = None


@attrs.frozen(kw_only=True)
class Run(BaseWrite):
    """Run a command or the check on an ended or parked clone's work, with no agent."""

    operation = "run"
    id: IdArgument
    command: Annotated[str | None, Script("a shell command; else the check", MAX_COMMAND)] = None


@attrs.frozen(kw_only=True)
class Undo(BaseWrite):
    """Put a clone's files, branch, conversation and state back to the end of a turn."""

    operation = "undo"
    id: IdArgument
    turn: Annotated[
        int | None,
        Count("go to this turn's end; 0 is the start; by default the one before the last"),
    ] = None
    commit: CommitArgument = None
    confirm: ConfirmArgument = None


@attrs.frozen(kw_only=True)
class Archive(BaseWrite):
    """Take an ended clone out of the list."""

    operation = "archive"
    id: IdArgument
    discard: Annotated[bool, Flag("throw its work away for good, with its branch")] = False
    confirm: ConfirmArgument = None


@attrs.frozen(kw_only=True)
class Attach(BaseWrite):
    """Store one part of a file, for a clone's next message."""

    operation = "attach"
    id: IdArgument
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
