"""What all drivers do alike with the messages that go to an agent and come from it."""

import contextlib
import json
import re
from collections.abc import Sequence

from shadowclone_hub.agents.driver import (
    AgentMessage,
    Driver,
    Ended,
    Event,
    Events,
    Image,
    Json,
    Progressed,
    Prompt,
    Todo,
    UnreadableMessage,
    failed,
)
from shadowclone_hub.agents.shapes import object_at, objects_at, text_at
from shadowclone_hub.base.text import decode, trimmed

_EDGE_BYTES = 2000
_KEY = r'\s*"\w+"\s*:\s*'
_PLAIN_MEMBER = rf'{_KEY}(?:"[^"\\\x00-\x1f]*"|-?(?:0|[1-9][0-9]*)|true|false|null)\s*'
_START = re.compile(rf"\s*\{{((?:{_PLAIN_MEMBER},)*{_KEY})")
_END = re.compile(rf"((?:,{_PLAIN_MEMBER})+)\}}\s*\Z")


def joined(messages: Sequence[AgentMessage]) -> str:
    """Join messages that waited together, or the agent would act on the first alone."""
    return "\n\n".join(message.text for message in messages)


def images_in(messages: Sequence[AgentMessage]) -> list[Image]:
    """List the pictures of all these messages, in order."""
    return [image for message in messages for image in message.images]


def as_words(text: str) -> str:
    """Reword a message that begins like a command, which the agent would otherwise run."""
    return f"The message: {text}" if trimmed(text).startswith(("/", "!", "$")) else text


def questions_in(holder: Json) -> list[Json]:
    """Read the list of an agent's questions, of which there must be at least one."""
    questions = objects_at(holder, "questions")
    if not questions:
        raise UnreadableMessage("a question", ["questions"])
    return questions


def labelled_prompt(question: Json) -> Prompt:
    """Read a question whose options have labels and descriptions, as Claude Code and Codex ask."""
    lines = [text_at(question, "question")]
    if question.get("multiSelect"):
        lines.append("(Several may be chosen.)")
    labels = []
    for option in objects_at(question, "options", optional=True):
        label = text_at(option, "label")
        labels.append(label)
        if meaning := option.get("description"):
            lines.append(f"{label}: {meaning}")
    return Prompt("\n".join(lines), tuple(labels), bool(question.get("multiSelect")))


def progress_of(entries: Sequence[Json], text_key: str) -> Progressed:
    """Read a to-do list, each of whose entries has its words under `text_key`."""
    todos = (Todo(text_at(each, text_key), each.get("status") == "completed") for each in entries)
    return Progressed(tuple(todos))


def unreadable(what: str) -> Ended:
    """End a turn because a request or a result has the wrong shape."""
    return failed(f"it sent a {what} that cannot be read. Its version may be too new")


def or_unreadable(what: str, events: Events) -> Events:
    """Give the events of a request or a result, and end the turn if it has the wrong shape.

    Nothing more will come after such a message, so to skip it would hang the turn.
    """
    try:
        yield from events
    except UnreadableMessage:
        yield unreadable(what)


def parse_message(line: bytes) -> Json:
    """Parse one line of an agent's output, or raise `UnreadableMessage`."""
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise UnreadableMessage("JSON") from None
    return object_at(message)


def events_of_broken(line: bytes, driver: Driver) -> list[Event]:
    """Give the driver the outline of a line that is cut, damaged or nested too deeply.

    It may be a request, whose answer the agent waits for, or the result that the turn waits for.
    The driver then refuses the request, or ends the turn.
    """
    with contextlib.suppress(UnreadableMessage):
        return list(driver.receive(_outline(line)))
    return []


def _outline(line: bytes) -> Json:
    """Keep the plain members at both ends, such as a method and an id, around a placeholder."""
    start = _START.match(decode(line[:_EDGE_BYTES]))
    if start is None:
        raise UnreadableMessage("an object")
    end = _END.search(line[-_EDGE_BYTES:].decode(errors="replace"))
    last_members = end[1] if end else ""
    return parse_message(f'{{{start[1]}"(unreadable)"{last_members}}}'.encode())
