"""What the conversation files of Claude Code and Codex have in common."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.base.programs import LONGEST_LINE
from shadowclone_hub.base.text import well_formed

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
OWNER, AGENT = "Owner", "Agent"
_MOST_RECAP = 40_000
_MOST_PER_MESSAGE = 4000


def records(file: IO[bytes], end: int | None = None) -> Iterator[Json]:
    """The JSON lines from where the file stands, up to the byte `end`."""
    while (end is None or file.tell() < end) and (line := file.readline(LONGEST_LINE)):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue  # cut short by a kill, or still being written
        yield table(record)


def recap_of(said: Iterable[tuple[str, str]]) -> str:
    """The first (speaker, words), which is the task, and as many of the last ones as fit."""
    messages = (
        f"{speaker}: {text[:_MOST_PER_MESSAGE]}{'…' * (len(text) > _MOST_PER_MESSAGE)}"
        for speaker, text in said
    )
    first, last, length, left_out = next(messages, ""), deque[str](), 0, 0
    for message in messages:
        last.append(message)
        length += len(message)
        while length > _MOST_RECAP:
            length -= len(last.popleft())
            left_out += 1
    gap = [f"(Messages left out here: {left_out}.)"] if left_out else []
    return well_formed("\n\n".join([first, *gap, *last]))
