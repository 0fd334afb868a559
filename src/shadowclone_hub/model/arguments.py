"""Tool arguments to calls and back."""

import typing
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.model.calls import (
    CLONE_TOOL,
    SESSIONS_TOOL,
    Call,
    Get,
    Schedule,
    Send,
    Start,
    View,
)
from shadowclone_hub.model.fields import Caseless, Form
from shadowclone_hub.model.refusal import Code, Refusal, invalid

OPERATIONS: dict[str, type[Call]] = {kind.operation: kind for kind in typing.get_args(Call)}

# The views that use each of these arguments of `get`. Without a view, each means the diff.
_VIEWS_OF = {
    "path": (View.DIFF, View.FILE),
    "since": (View.DIFF, View.CHANGES),
    "turn": (View.DIFF, View.CHANGES),
}
# Where each operation that sets an agent to work takes the owner's words.
_WORDS: dict[type[Call], str] = {Start: "task", Schedule: "task", Send: "text"}
_MOST_NAMED = 8


@attrs.frozen
class Argument:
    """One argument of an operation, as its call's field defines it."""

    name: str
    attribute: str  # differs where the name is a keyword of Python's
    form: Form
    default: object

    @property
    def required(self) -> bool:
        """Say whether a call must have this argument."""
        return self.default is attrs.NOTHING


def _arguments(kind: type[Call]) -> tuple[Argument, ...]:
    arguments = [
        Argument(field.name.rstrip("_"), field.name, typing.get_args(field.type)[1], field.default)
        for field in attrs.fields(kind)
    ]
    # A write's route is stored under a hash of its params, so their order must never change.
    return tuple(sorted(arguments, key=lambda argument: argument.name != "node"))


ARGUMENTS = {operation: _arguments(kind) for operation, kind in OPERATIONS.items()}


def operations_of(tool: str) -> list[str]:
    """List the operations of one of the two tools."""
    return [name for name, kind in OPERATIONS.items() if kind.tool == tool]


_ESSENTIAL = {
    argument.name: operation
    for operation, arguments in reversed(ARGUMENTS.items())  # so the first to take it is named
    for argument in arguments
    if argument.form.essential
}


def parse_call(tool: str, arguments: object) -> Call:
    """Turn a tool's arguments into a call, or raise `Refusal`."""
    return parse_with_unused(tool, arguments)[0]


def parse_with_warning(tool: str, arguments: object) -> tuple[Call, str | None]:
    """Return the call, and a sentence that names the arguments that it has no use for."""
    call, unused = parse_with_unused(tool, arguments)
    return call, unused_warning(call, unused)


def parse_with_unused(tool: str, arguments: object) -> tuple[Call, list[str]]:
    """Return the call, and the names of the arguments that it has no use for."""
    if tool not in (SESSIONS_TOOL, CLONE_TOOL):
        raise Refusal(
            Code.NOT_FOUND,
            f"No tool is named {one_line(tool)}. The tools are {SESSIONS_TOOL} and {CLONE_TOOL}.",
        )
    if not isinstance(arguments, dict):
        raise Refusal(Code.INVALID, "The arguments must be a JSON object with an `operation`.")
    kind = _kind(tool, Caseless("").read("operation", arguments.get("operation")))
    values = {}
    for argument in ARGUMENTS[kind.operation]:
        value = argument.form.read(argument.name, arguments.get(argument.name))
        if value is not None:
            values[argument.attribute] = value
        elif argument.required:
            raise invalid(f"`{kind.operation}` needs `{argument.name}`.", argument.name)
    unused = _not_taken(kind, arguments)
    if kind in _WORDS:
        _refuse_to_work_without(unused, kind, values)
    if kind is Get:
        unused += _settle_view(values)
    return kind(**values), unused


def to_params(call: Call, without: Iterable[str] = ()) -> dict[str, Any]:
    """Return the `params` of a `tools/call` that `parse_call` turns into this call again.

    Stored fingerprints and routes are hashes of this. An argument is left out while it has its
    default, so that adding one changes none of them.
    """
    arguments = {
        argument.name: argument.form.write(value)
        for argument, value in _values(call)
        if value is not None
        and argument.name not in without
        and (argument.form.always_sent or value != argument.default)
    }
    return {"name": call.tool, "arguments": {"operation": call.operation, **arguments}}


def _values(call: Call) -> Iterator[tuple[Argument, Any]]:
    return ((each, getattr(call, each.attribute)) for each in ARGUMENTS[call.operation])


def _kind(tool: str, operation: str | None) -> type[Call]:
    """Return the class of call for an operation, or refuse one that the tool lacks."""
    kind = OPERATIONS.get(operation or "")
    if kind is None:
        known = ", ".join(operations_of(tool))
        raise Refusal(Code.INVALID, f"`operation` must be one of: {known}.")
    # Never forgiven: clients let the read-only tool run unasked.
    if kind.tool != tool:
        raise Refusal(Code.INVALID, f"`{operation}` is an operation of the tool {kind.tool}.")
    return kind


def _not_taken(kind: type[Call], arguments: dict[Any, Any]) -> list[str]:
    """List the arguments that have a value and that this operation does not take."""
    taken = {"operation", *(argument.name for argument in ARGUMENTS[kind.operation])}
    given = [name for name, value in arguments.items() if _has_content(value)]
    return [str(name) for name in given if name not in taken]


def _has_content(value: object) -> bool:
    return bool(trimmed(value) if isinstance(value, str) else value)


def _refuse_to_work_without(unused: list[str], kind: type[Call], values: dict[str, Any]) -> None:
    """Refuse a call whose unused arguments the agent would need.

    A notice would come too late: by then the agent is doing the wrong thing.
    """
    for name in unused:
        if name in _WORDS.values() and _WORDS[kind] not in values:
            raise Refusal(
                Code.INVALID,
                f"`{kind.operation}` needs `{_WORDS[kind]}` in place of `{name}`, so nothing was "
                "done.",
            )
        if name in _ESSENTIAL:
            raise Refusal(
                Code.INVALID,
                f"`{kind.operation}` does not take `{name}`, so nothing was done. "
                f"Leave it out, or pass it to `{_ESSENTIAL[name]}`.",
            )


def _settle_view(values: dict[str, Any]) -> list[str]:
    """Set the view that the arguments imply, and remove and list those that it does not use."""
    given = [name for name in _VIEWS_OF if name in values]
    continued = values.get("cursor", "").partition("_")[0]  # a cursor begins with its view
    if given and continued in tuple(View) and values.get("view") in (None, View.SUMMARY):
        values["view"] = View(continued)
    elif given:
        values.setdefault("view", View.DIFF)
    unused = [name for name in given if values["view"] not in _VIEWS_OF[name]]
    for name in unused:
        del values[name]
    return unused


def unused_warning(call: Call, unused: list[str]) -> str | None:
    """Word a warning about the arguments that a call has no use for, if there are any."""
    if not unused:
        return None
    names = choices(f"`{one_line(name, 24)}`" for name in unused[:_MOST_NAMED])
    more = f" and {len(unused) - _MOST_NAMED} more" if len(unused) > _MOST_NAMED else ""
    return f"Ignored, since this `{call.operation}` has no use for it: {names}{more}."
