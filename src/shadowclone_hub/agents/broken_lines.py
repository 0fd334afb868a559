"""A line from an agent that does not parse, because it is cut, damaged or nested too deeply.

It may be a request, whose answer the agent waits for, or the result that the turn waits for.
"""

import contextlib
import json
import re

from shadowclone_hub.agents.driver import Driver, Event, Json
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.base.text import decode

_EDGE_BYTES = 2000
_KEY = r'\s*"\w+"\s*:\s*'
_PLAIN_MEMBER = rf'{_KEY}(?:"[^"\\\x00-\x1f]*"|-?(?:0|[1-9][0-9]*)|true|false|null)\s*'
_START = re.compile(rf"\s*\{{((?:{_PLAIN_MEMBER},)*{_KEY})")
_END = re.compile(rf"((?:,{_PLAIN_MEMBER})+)\}}\s*\Z")


def events_of_broken(line: bytes, driver: Driver) -> list[Event]:
    """What the driver makes of its outline: it refuses such a request or ends the turn."""
    with contextlib.suppress(*MALFORMED):
        if outline := _outline(line):
            return list(driver.receive(outline))
    return []


def _outline(line: bytes) -> Json:
    """The plain members at both ends, such as a type, a method and an id, around a placeholder."""
    if not (start := _START.match(decode(line[:_EDGE_BYTES]))):
        return {}
    end = _END.search(line[-_EDGE_BYTES:].decode(errors="replace"))
    outline: Json = json.loads(f'{{{start[1]}"(unreadable)"{end[1] if end else ""}}}')
    return outline
