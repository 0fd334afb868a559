"""Describes each operation of the two tools, from the calls that define their schemas."""

from collections.abc import Iterator

from manual.markdown import paragraph, prose, table
from shadowclone_hub.mcp.schemas import TOOLS
from shadowclone_hub.model.arguments import ARGUMENTS, OPERATIONS, Argument, operations_of


def part() -> Iterator[str]:
    """Give each tool with its operations, and each of those with its arguments."""
    for tool in TOOLS:
        operations = operations_of(tool["name"])
        yield f"## `{tool['name']}`"
        yield "Its operations: " + ", ".join(f"[`{name}`](#{name})" for name in operations) + "."
        for name in operations:
            yield f"### `{name}`"
            yield paragraph(OPERATIONS[name].__doc__)
            arguments = sorted(ARGUMENTS[name], key=_place)
            yield table(("Argument", "Type", "Meaning"), map(_row, arguments))


def _place(argument: Argument) -> tuple[bool, bool]:
    """Put what is required first, and what every call takes last."""
    return not argument.required, argument.name in ("node", "request_id")


def _row(argument: Argument) -> tuple[str, str, str]:
    schema, meaning = argument.form.schema(), argument.form.help
    values = ", ".join(f"`{value}`" for value in schema.get("enum", ()))
    return (
        f"`{argument.name}`" + (" (required)" if argument.required else ""),
        values or schema["type"],
        prose(f"{meaning[0].upper()}{meaning[1:]}."),
    )
