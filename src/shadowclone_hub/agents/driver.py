"""What a driver is: wire messages in, events out, and no I/O."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, Protocol

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.clones.store.records import Letter
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.tools.results import State, Usage

Json = dict[str, Any]


# An agent may send anything, and only text may reach the log and the database.
_TEXT = attrs.validators.instance_of(str)


@attrs.frozen
class Emit:
    """A message to write to the agent."""

    message: Json


@attrs.frozen
class Opened:
    conversation: str = attrs.field(validator=_TEXT)
    fresh: bool  # the agent remembers nothing


@attrs.frozen
class Heard:
    """The message with this id is in the agent's conversation."""

    letter_id: str = attrs.field(validator=_TEXT)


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
class Used:
    usage: Usage
    running_total: bool = True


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
    COMMAND = auto()  # within the agent's own sandbox, where it has one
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


@attrs.frozen
class Withdrawn:
    key: Hashable


@attrs.frozen
class Allow:
    pass


@attrs.frozen
class Deny:
    why: str


# `Ending` is the end of a turn.
Event = Emit | Opened | Heard | Said | Did | Saw | Used | Asked | Requested | Withdrawn | Ending
Events = Iterator[Event]
Reply = Allow | Deny | list[str]


class Driver(Protocol):
    @property
    def listening(self) -> bool:
        """Whether `tell` may be called now."""

    def open(self) -> Events:
        """Leads to `Opened`, after a `Heard` for each doubtful message that did arrive."""

    def receive(self, message: Json) -> Events:
        """May raise one of `MALFORMED`."""

    def tell(self, letters: Sequence[Letter]) -> Events: ...

    def reply(self, key: Hashable, reply: Reply) -> Events: ...

    def interrupt(self) -> Events: ...


def as_words(text: str) -> str:
    """Agents run a message that begins like a command."""
    return f"The message: {text}" if text.lstrip().startswith(("/", "!")) else text


def labelled_prompt(question: Json) -> Prompt:
    """A question whose options have labels and descriptions, as Claude Code and Codex ask."""
    options = question.get("options") or []
    meanings = [f"{o['label']}: {o['description']}" for o in options if o.get("description")]
    several = ["(Several may be chosen.)"] if question.get("multiSelect") else []
    text = "\n".join([question["question"], *several, *meanings])
    return Prompt(text, tuple(option["label"] for option in options))


def limited(resets_at: float | None, message: str) -> Ending:
    cause = f"The model's usage limit is reached: {message.rstrip('.')}."
    if resets_at:
        cause += f" It resets at {format_time(datetime.fromtimestamp(resets_at, UTC))}."
    return Ending(State.LIMITED, cause)


def failed(message: object) -> Ending:
    return Ending(State.FAILED, f"The agent failed: {str(message)[:600].rstrip('.')}.")


def logged_out(agent: str, remedy: str) -> Ending:
    return Ending(State.FAILED, f"{agent} is not logged in on this node. There, {remedy}.")
