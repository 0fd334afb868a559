"""What a driver is: wire messages in, events out, and no I/O."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, Protocol

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.base.text import trimmed
from shadowclone_hub.model.results import Usage

Json = dict[str, Any]

# An agent may send anything, and only text may reach the log and the database.
_TEXT = attrs.validators.instance_of(str)


@attrs.frozen
class Image:
    media_type: str
    base64: str = attrs.field(repr=False)


@attrs.frozen
class AgentMessage:
    """Words for the agent. The id is a UUID."""

    id: str
    text: str
    images: tuple[Image, ...] = ()


@attrs.frozen
class Emit:
    """A line to write to the agent."""

    message: Json


@attrs.frozen
class Opened:
    conversation: str = attrs.field(validator=_TEXT)
    fresh: bool  # the agent remembers nothing


@attrs.frozen
class Heard:
    """The message with this id is in the agent's conversation."""

    message_id: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Said:
    text: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Did:
    text: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Saw:
    """What a tool gave back."""

    text: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Retrying:
    """The model's API failed, and the agent will try again by itself."""

    cause: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Dropped:
    """A sentence for the owner, about something that could not be honoured."""

    text: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Used:
    usage: Usage
    running_total: bool = True


@attrs.frozen
class QuotaSeen:
    """The fullest of the login's usage windows."""

    used_percent: float
    resets_at: datetime | None


@attrs.frozen
class Todo:
    text: str = attrs.field(validator=_TEXT)
    done: bool


@attrs.frozen
class Progressed:
    """The agent's whole to-do list, as it is now."""

    todos: tuple[Todo, ...]


@attrs.frozen
class Planned:
    """A plan for the owner to approve. The driver then has the turn end, with nothing done."""

    text: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Prompt:
    text: str = attrs.field(validator=_TEXT)
    options: tuple[str, ...] = attrs.field(validator=attrs.validators.deep_iterable(_TEXT))


@attrs.frozen
class Asked:
    """With no key, the agent does not wait, and takes the answers as a message."""

    key: Hashable | None
    prompts: tuple[Prompt, ...] = attrs.field(validator=attrs.validators.min_len(1))


class Scope(Enum):
    COMMAND = auto()  # it runs where the agent's other commands do
    READ = auto()  # the file named by the subject
    FILE = auto()  # to change the file named by the subject
    HOST = auto()
    ESCAPE = auto()  # to act outside the agent's own sandbox
    OTHER = auto()


@attrs.frozen
class Requested:
    """A permission. `subject` is what `always` would allow, and `text` shows all of it."""

    key: Hashable
    scope: Scope
    subject: str = attrs.field(validator=_TEXT)
    text: str = attrs.field(validator=_TEXT)
    by_rule: bool = False  # one of the owner's own ask rules raised it


@attrs.frozen
class Withdrawn:
    key: Hashable


@attrs.frozen
class Later:
    """The runner takes the events of `then()` after so long, unless the turn is over."""

    seconds: float
    then: Callable[[], "Events"]


class Outcome(Enum):
    DONE = auto()
    FAILED = auto()
    PASSING_ERROR = auto()  # overload, a rate limit or the network
    LIMITED = auto()
    TOO_LONG = auto()  # the conversation cannot go on
    IN_USE = auto()  # another program has the conversation open, and nothing was told to it
    RESTART = auto()  # a new process can go on with the conversation, but this one cannot


@attrs.frozen
class Ended:
    """The end of a turn."""

    outcome: Outcome
    cause: str | None = None
    resets_at: datetime | None = None


@attrs.frozen
class Allow:
    pass


@attrs.frozen
class Deny:
    why: str


Event = (
    (Emit | Opened | Heard | Later | Ended)
    | (Said | Did | Saw | Retrying | Dropped | Used | QuotaSeen | Progressed)
    | (Planned | Asked | Requested | Withdrawn)
)
Events = Iterator[Event]
Reply = Allow | Deny | list[str]


class Driver(Protocol):
    @property
    def listening(self) -> bool:
        """Whether `tell` may be called now."""

    def open(self) -> Events:
        """Leads to `Opened`, after a `Heard` for each doubtful message that did arrive."""

    def receive(self, message: Json) -> Events:
        """May raise one of `MALFORMED`, for a line that is then only logged.

        A result or a request that cannot be read gives a failed `Ended`, or the turn would hang.
        """

    def tell(self, messages: Sequence[AgentMessage]) -> Events: ...

    def reply(self, key: Hashable, reply: Reply) -> Events:
        """A question, too, may get a `Deny`."""

    def interrupt(self) -> Events: ...


def as_words(text: str) -> str:
    """Agents run a message that begins like a command."""
    return f"The message: {text}" if trimmed(text).startswith(("/", "!", "$")) else text


def labelled_prompt(question: Json) -> Prompt:
    """A question whose options have labels and descriptions, as Claude Code and Codex ask."""
    options = question.get("options") or []
    meanings = [f"{o['label']}: {o['description']}" for o in options if o.get("description")]
    several = ["(Several may be chosen.)"] if question.get("multiSelect") else []
    text = "\n".join([question["question"], *several, *meanings])
    return Prompt(text, tuple(option["label"] for option in options))


def count(value: object) -> int:
    """Usage is optional, so whatever is no count is none."""
    return value if type(value) is int and 0 <= value < 2**50 else 0


def amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e11 else None


def moment(seconds: object) -> datetime | None:
    """From seconds since 1970."""
    return datetime.fromtimestamp(known, UTC) if (known := amount(seconds)) else None


def limited(resets_at: datetime | None, message: str) -> Ended:
    cause = f"The model's usage limit is reached: {message[:600].rstrip('.')}."
    if resets_at:
        cause += f" It resets at {format_time(resets_at)}."
    return Ended(Outcome.LIMITED, cause, resets_at)


def failed(message: object, outcome: Outcome = Outcome.FAILED) -> Ended:
    return Ended(outcome, f"The agent failed: {str(message)[:600].rstrip('.')}.")


def unreadable(what: str) -> Ended:
    return failed(f"it sent a {what} that cannot be read. Its version may be too new")


def or_unreadable(what: str, events: Events) -> Events:
    """Nothing more will come after a result or a request, so to skip one would hang the turn."""
    try:
        yield from events
    except MALFORMED:
        yield unreadable(what)


def logged_out(agent: str, remedy: str) -> Ended:
    return Ended(Outcome.FAILED, f"{agent} is not logged in on this node. There, {remedy}.")
