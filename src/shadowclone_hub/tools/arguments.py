"""Tool arguments to calls and back. Models are sloppy, so whatever loses nothing is converted."""

import math
import typing
from collections.abc import Iterable
from typing import Any

import attrs

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.text import choices, one_line, trimmed, well_formed
from shadowclone_hub.tools.calls import (
    CLONE_TOOL,
    MAX_TEXT,
    MAX_TITLE,
    MAX_WAIT_SECONDS,
    SESSIONS_TOOL,
    Call,
    View,
)
from shadowclone_hub.tools.refusal import Code, Refusal

OPERATIONS: dict[str, type[Call]] = {kind.operation: kind for kind in typing.get_args(Call)}

_LENGTHS = {"task": MAX_TEXT, "text": MAX_TEXT, "title": MAX_TITLE, "path": 4096}
_OTHER_LENGTH = 200
_PROSE = {"task", "text", "title"}
_CASELESS = {"id", "question", "node", "agent", "view", "operation", "wait"}


def parse_call(tool: str, arguments: object) -> Call:
    if tool not in (SESSIONS_TOOL, CLONE_TOOL):
        raise Refusal(
            Code.NOT_FOUND,
            f"No tool is named {one_line(tool)}. The tools are {SESSIONS_TOOL} and {CLONE_TOOL}.",
        )
    if not isinstance(arguments, dict):
        raise Refusal(Code.INVALID, "The arguments must be a JSON object with an `operation`.")
    kind = _kind(tool, _string("operation", arguments.get("operation")))
    values = {}
    for field in attrs.fields(kind):
        value = _value(field.name, arguments.get(field.name))
        if value is not None:
            values[field.name] = value
        elif field.default is attrs.NOTHING:
            raise Refusal(Code.INVALID, f"`{kind.operation}` needs `{field.name}`.")
    if "path" in values:
        values.setdefault("view", View.DIFF)
    return converter.structure(values, kind)


def to_params(call: Call, without: Iterable[str] = ()) -> dict[str, Any]:
    """The `params` of a `tools/call` that `parse_call` turns into this call again."""
    fields = converter.unstructure(call)
    arguments = {k: v for k, v in fields.items() if v is not None and k not in without}
    return {"name": call.tool, "arguments": {"operation": call.operation, **arguments}}


def operations_of(tool: str) -> list[str]:
    return [name for name, kind in OPERATIONS.items() if kind.tool == tool]


def _kind(tool: str, operation: str | None) -> type[Call]:
    kind = OPERATIONS.get(operation or "")
    if kind is None:
        known = ", ".join(operations_of(tool))
        raise Refusal(Code.INVALID, f"`operation` must be one of: {known}.")
    # Never forgiven: clients let the read-only tool run unasked.
    if kind.tool != tool:
        raise Refusal(Code.INVALID, f"`{operation}` is an operation of the tool {kind.tool}.")
    return kind


def _value(name: str, given: object) -> str | float | None:
    if name == "wait":
        return _seconds(given)
    text = _string(name, given)
    if name == "view" and text is not None and text not in tuple(View):
        raise Refusal(Code.INVALID, f"`view` must be one of: {choices(View)}.")
    return text


def _string(name: str, given: object) -> str | None:
    match given:
        case None:
            return None
        case bool() | int() | float():
            text = str(given).lower()
        case str():
            text = well_formed(given)
        case _:
            raise Refusal(Code.INVALID, f"`{name}` must be a string.")
    if not trimmed(text):
        return None
    if name in _PROSE:
        text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    elif "\0" in text:
        raise Refusal(Code.INVALID, f"`{name}` may not hold a NUL character.")
    elif name != "path":
        text = trimmed(text).lower() if name in _CASELESS else trimmed(text)
    limit = _LENGTHS.get(name, _OTHER_LENGTH)
    if len(text) > limit:
        raise Refusal(
            Code.LIMIT,
            f"`{name}` has {len(text):,} characters, and the limit is {limit:,}. Shorten it.",
        )
    return text


def _seconds(given: object) -> float | None:
    text = _string("wait", given)
    if text is None:
        return None
    try:
        seconds = {"true": MAX_WAIT_SECONDS, "false": 0}.get(text)
        wanted = float(text.removesuffix("s")) if seconds is None else seconds
    except ValueError:
        wanted = math.nan
    if math.isnan(wanted):
        raise Refusal(Code.INVALID, f"`wait` must be seconds, from 0 to {MAX_WAIT_SECONDS}.")
    return min(max(wanted, 0), MAX_WAIT_SECONDS)
