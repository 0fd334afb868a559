"""Describes each command as its --help does."""

import inspect
import textwrap
from collections.abc import Iterator

import click

from manual.markdown import paragraph, prose, table
from shadowclone_hub.cli.main import PROGRAM, SECTIONS, commands

# Nearly every `clone` command has these, so the page explains them once.
_COMMON = {"--json", "--request-id", "--confirm", "--cursor", "--brief"}


def part() -> Iterator[str]:
    """Give an overview, and then each command under the heading that --help has for it."""
    root = click.Context(commands, info_name=PROGRAM)
    links = {
        heading: ", ".join(f"[`{name}`](#{name})" for name in section)
        for heading, section in SECTIONS.items()
    }
    yield table(("To", "Use"), links.items())
    for heading, section in SECTIONS.items():
        yield f"## {heading}"
        for name in section:
            yield from _command(root, name)


def _command(parent: click.Context, name: str) -> Iterator[str]:
    """Describe a command, and then each command below it."""
    command = parent.command.get_command(parent, name)
    context = click.Context(command, parent, info_name=name)
    path = context.command_path.removeprefix(f"{PROGRAM} ")
    yield f"{'###' if parent.parent is None else '####'} `{path}`"
    yield f"```\n{context.command_path} {_usage(context)}\n```"
    for block in inspect.cleandoc(command.help).split("\n\n"):
        if block.startswith("\b"):  # click's mark for lines that it must not wrap
            yield f"```sh\n{textwrap.dedent(block.removeprefix(chr(8))).strip()}\n```"
        else:
            yield paragraph(block)
    yield from _options(context)
    if isinstance(command, click.Group):
        for below in command.list_commands(context):
            yield from _command(context, below)


def _usage(context: click.Context) -> str:
    """Word what follows a command's name. For a group, click's versions differ in that."""
    command = context.command
    if isinstance(command, click.Group):
        return "[OPTIONS] [COMMAND]" if command.invoke_without_command else "COMMAND"
    return " ".join(command.collect_usage_pieces(context))


def _options(context: click.Context) -> Iterator[str]:
    """List a command's own options, and only name the common ones."""
    rows, common = [], []
    for option in context.command.params:
        if not isinstance(option, click.Option) or option.hidden:
            continue
        if option.opts[0] in _COMMON:
            common.append(f"`{option.opts[0]}`")
            continue
        spelling, meaning = option.get_help_record(context)
        repeats = " May repeat." if option.multiple and "May repeat" not in meaning else ""
        rows.append((f"`{spelling}`", prose(meaning) + repeats))
    if rows:
        yield table(("Option", "Meaning"), rows)
    if common:
        yield f"[Common options](#common-options): {', '.join(common)}."
