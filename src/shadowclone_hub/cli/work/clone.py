"""`clone`: the two tools at a terminal."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from shadowclone_hub.cli import opening
from shadowclone_hub.cli.output import json_option

if TYPE_CHECKING:
    from shadowclone_hub.cli.work.clone_calls import Caller

F = TypeVar("F", bound=Callable[..., Any])


def _read(command: F) -> F:
    return click.option("--node", help="The machine that has it.")(json_option(command))


def _write(command: F) -> F:
    meaning = "A call with the same one is not run again."
    return _read(click.option("--request-id", help=meaning)(command))


def _caller(as_json: bool) -> "Caller":
    from shadowclone_hub.cli.work.clone_calls import Caller
    from shadowclone_hub.node import open_forwarder

    return Caller(open_forwarder(opening.home()), as_json)


def _text(words: tuple[str, ...], what: str) -> str:
    """The words given, or else stdin."""
    if words and words != ("-",):
        return " ".join(words)
    if sys.stdin.isatty():
        click.echo(f"Type the {what}, then Ctrl-D:", err=True)
    data = sys.stdin.buffer.read()
    utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    return data.decode("utf-16" if utf16 else "utf-8-sig", "replace")


_cursor = click.option("--cursor", help="Go on from an earlier result's cursor.")


@click.group(invoke_without_command=True)
@click.pass_context
def clone(context: click.Context) -> None:
    """Start, watch, answer and stop clones, on every node.

    When the hub does not answer, these act on this machine alone.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)


@clone.command()
@click.argument("task", nargs=-1)
@click.option("--repo", "--repository", "repository", help="Optional if the node has only one.")
@click.option("--title", help="A short name for lists.")
@click.option("--agent", help="By default the repository's own.")
@click.option("--model", help="By default the agent's own.")
@click.option("--base", help="A branch, tag, commit or origin/NAME; HEAD by default.")
@_write
def start(task: tuple[str, ...], node: str | None, as_json: bool, **arguments: str) -> None:
    """Start a clone, on this machine unless --node names another.

    With no TASK, it is read from stdin.

    \b
      shadowclone-hub clone start --repo app "Fix the flaky login test"
    """
    node = node or opening.node_settings().read().name
    _caller(as_json).show("start", task=_text(task, "task"), node=node, **arguments)


@clone.command("list")
@click.option("--repo", "--repository", "repository", help="Only this repository's.")
@_cursor
@_read
def list_(as_json: bool, **arguments: str) -> None:
    """List clones, those that wait for you first."""
    _caller(as_json).show("list", **arguments)


@clone.command()
@click.argument("id")
@click.option("--wait", metavar="SECONDS", help="Wait until it asks or ends; inf has no limit.")
@_read
def show(as_json: bool, wait: str | None, **arguments: str) -> None:
    """Show a clone: its state, its questions and its report."""
    _caller(as_json).show_after(wait, **arguments)


@clone.command()
@click.argument("id")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the clone ends.")
@_cursor
@_read
def logs(as_json: bool, follow: bool, **arguments: str) -> None:
    """Print what a clone has done."""
    _caller(as_json).page_through("log", follow=follow, **arguments)


@clone.command()
@click.argument("id")
@click.option("--path", help="Only this file or folder.")
@_cursor
@_read
def diff(as_json: bool, **arguments: str) -> None:
    """Print what a clone has changed, uncommitted work included."""
    _caller(as_json).page_through("diff", follow=False, **arguments)


@clone.command()
@click.argument("id")
@click.argument("text", nargs=-1)
@_write
def send(text: tuple[str, ...], as_json: bool, **arguments: str) -> None:
    """Tell a clone more. One that has ended goes on."""
    _caller(as_json).show("send", text=_text(text, "message"), **arguments)


@clone.command()
@click.argument("id")
@click.argument("question")
@click.argument("text", nargs=-1, required=True)
@_write
def answer(text: tuple[str, ...], as_json: bool, **arguments: str) -> None:
    """Answer a clone's question.

    A permission takes allow, always or deny. Other words deny it and are passed on.
    """
    _caller(as_json).show("answer", text=_text(text, "answer"), **arguments)


@clone.command()
@click.argument("id")
@_write
def stop(as_json: bool, **arguments: str) -> None:
    """End a clone and save its work."""
    _caller(as_json).show("stop", **arguments)


@clone.command()
@click.argument("id")
@_write
def publish(as_json: bool, **arguments: str) -> None:
    """Push an ended clone's branch, and open a draft pull request."""
    _caller(as_json).show("publish", **arguments)
