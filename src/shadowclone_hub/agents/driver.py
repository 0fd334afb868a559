"""What a driver is: wire messages in, events out, and no I/O."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Any, Protocol

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.model.results import Usage

Json = dict[str, Any]

# Only text may reach the log and the database. A driver checks what it reads, so a value that fails
# here is our own mistake.
_TEXT = attrs.validators.instance_of(str)


class UnreadableMessage(Exception):
    """An agent's message does not have the shape that its protocol gives it."""

    def __init__(self, expected: str, keys: Sequence[str] = ()) -> None:
        super().__init__(f"expected {expected} at /{'/'.join(keys)}")
        self.expected = expected
        self.keys = keys


@attrs.frozen
class Image:
    """A picture that goes with a message."""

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
    """The conversation with this id is ready for a message."""

    conversation: str = attrs.field(validator=_TEXT)
    fresh: bool  # the agent remembers nothing


@attrs.frozen
class Heard:
    """The message with this id is in the agent's conversation."""

    message_id: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Said:
    """The agent said this to the owner."""

    text: str = attrs.field(validator=_TEXT)


@attrs.frozen
class Did:
    """The agent began to use a tool."""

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
    """The tokens and money that the agent spent, in all or since it last said."""

    usage: Usage
    running_total: bool = True


@attrs.frozen
class QuotaSeen:
    """The fullest of the login's usage windows."""

    used_percent: float
    resets_at: datetime | None


@attrs.frozen
class Todo:
    """One entry of the agent's to-do list."""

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
    """One question, and the answers that the agent offers."""

    text: str = attrs.field(validator=_TEXT)
    options: tuple[str, ...] = attrs.field(validator=attrs.validators.deep_iterable(_TEXT))
    multiple: bool = False  # several options may be chosen


@attrs.frozen
class Asked:
    """The agent has questions for the owner.

    With no key, the agent does not wait, and takes the answers as a message.
    """

    key: Hashable | None
    prompts: tuple[Prompt, ...] = attrs.field(validator=attrs.validators.min_len(1))


class Scope(Enum):
    """What a permission would let the agent do."""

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
    command: str | None = None  # as one would type it, if that and `folder` say all that is asked
    folder: str | None = None  # in which the command runs, if the agent names one


@attrs.frozen
class Withdrawn:
    """The agent no longer waits for the answer to the question or permission with this key."""

    key: Hashable


@attrs.frozen
class Later:
    """The runner takes the events of `then()` after so long, unless the turn is over."""

    seconds: float
    then: Callable[[], "Events"]


class Outcome(Enum):
    """How a turn ended, which decides whether and when it is tried again."""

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
    lacks_login: bool = False


@attrs.frozen
class Allow:
    """The answer that grants a permission."""


@attrs.frozen
class Deny:
    """The answer that refuses a permission or a question."""

    why: str


Event = (
    (Emit | Opened | Heard | Later | Ended)
    | (Said | Did | Saw | Retrying | Dropped | Used | QuotaSeen | Progressed)
    | (Planned | Asked | Requested | Withdrawn)
)
Events = Iterator[Event]
Reply = Allow | Deny | list[str]


class Driver(Protocol):
    """Speaks one agent's protocol. The runner does the I/O, and acts on the events."""

    @property
    def listening(self) -> bool:
        """Whether `tell` may be called now."""

    def open(self) -> Events:
        """Start or resume the conversation.

        It leads to `Opened`, after a `Heard` for each doubtful message that did arrive.
        """

    def receive(self, message: Json) -> Events:
        """Turn one message from the agent into events.

        It raises `UnreadableMessage` for a message of the wrong shape, which is then only logged.
        A result or a request of the wrong shape gives a failed `Ended`, or the turn would hang.
        """

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        """Give the agent these messages."""

    def reply(self, key: Hashable, reply: Reply) -> Events:
        """Answer the question or permission with this key. A question, too, may get a `Deny`."""

    def interrupt(self) -> Events:
        """Ask the agent to stop its turn."""


def limited(resets_at: datetime | None, message: str) -> Ended:
    """End a turn because the model's usage limit is reached."""
    cause = f"The model's usage limit is reached: {message[:600].rstrip('.')}."
    if resets_at:
        cause += f" It resets at {format_time(resets_at)}."
    return Ended(Outcome.LIMITED, cause, resets_at)


def failed(message: object, outcome: Outcome = Outcome.FAILED) -> Ended:
    """End a turn with the agent's own words for what went wrong."""
    return Ended(outcome, f"The agent failed: {str(message)[:600].rstrip('.')}.")


def logged_out(agent: str, remedy: str) -> Ended:
    """End a turn because the agent has no login, and say what the owner can do."""
    cause = f"{agent} is not logged in on this node. There, {remedy}."
    return Ended(Outcome.FAILED, cause, lacks_login=True)
