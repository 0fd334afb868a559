"""`clone`: the two tools at a terminal."""

import shlex
from typing import TYPE_CHECKING

import click

from shadowclone_hub.cli.work.call_options import options_of
from shadowclone_hub.cli.work.local import delete, open_, prune
from shadowclone_hub.cli.work.new_work import new_work
from shadowclone_hub.cli.work.words import TakesWords
from shadowclone_hub.model.calls import View

if TYPE_CHECKING:
    from shadowclone_hub.cli.work.clone_calls import Caller


def open_caller(as_json: bool) -> "Caller":
    """Make the `Caller`, whose imports --help does without."""
    from shadowclone_hub.cli.work.clone_calls import Caller
    from shadowclone_hub.cli.work.terminal_node import TerminalNode

    return Caller(TerminalNode(), as_json)


_wait = click.option(
    "--wait", metavar="SECONDS", help="Wait until a busy clone asks or ends; inf has no limit."
)


@click.group(invoke_without_command=True)
@click.pass_context
def clone(context: click.Context) -> None:
    """Start, watch, answer and stop clones, on every node.

    Any unique start of an ID will do. When the hub does not answer, these act on this machine
    alone.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)


clone.add_command(open_)
clone.add_command(prune)
clone.add_command(delete)


@clone.command(cls=TakesWords)
@click.argument("task", nargs=-1)
@options_of("start", but=("task",))
def start(task: tuple[str, ...], node: str | None, as_json: bool, **arguments: str) -> None:
    """Start a clone, on this machine if it has the repository.

    With no TASK, it is read from stdin. With --issue, --pull or --kind review it is optional.
    Inside a registered checkout, the clone starts on the HEAD there.

    \b
      shadowclone-hub clone start --repo app "Fix the flaky login test"
      shadowclone-hub clone start --kind question "Where are sessions stored?"
      shadowclone-hub clone start --agents claude,codex --issue 12
    """
    caller = open_caller(as_json)
    caller.show("start", **new_work(caller, task, node, arguments))


@clone.command("list")
@_wait
@options_of("list", but=("wait",))
def list_(as_json: bool, wait: str | None, **arguments: str) -> None:
    """List clones, those that wait for you first."""
    open_caller(as_json).list_after(wait, **arguments)


@clone.command()
@click.argument("id")
@_wait
@options_of("get", but=("view", "wait", "path", "since", "turn", "cursor"))
def show(as_json: bool, wait: str | None, **arguments: str) -> None:
    """Show a clone: its state, its questions and its report."""
    open_caller(as_json).show_after(wait, **arguments)


@clone.command()
@click.argument("id")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the clone ends.")
@options_of("get", but=("view", "wait", "path", "since", "turn"))
def logs(as_json: bool, follow: bool, **arguments: str) -> None:
    """Print what a clone has done."""
    open_caller(as_json).page_through(View.LOG, follow=follow, **arguments)


@clone.command()
@click.argument("id")
@click.option("--stat", is_flag=True, help="Only the commits, the files and the ignored paths.")
@click.option("--path", help="Only this file or folder.")
@options_of("get", but=("view", "wait", "path"))
def diff(as_json: bool, stat: bool, **arguments: str) -> None:
    """Print what a clone has changed, uncommitted work included."""
    open_caller(as_json).page_through(
        View.CHANGES if stat else View.DIFF, follow=False, **arguments
    )


@clone.command(cls=TakesWords)
@click.argument("id")
@click.argument("path", required=False)
@options_of("get", but=("view", "wait", "path", "since", "turn"))
def cat(as_json: bool, **arguments: str) -> None:
    """Print a file of a clone's, or list a folder. Ignored files count too.

    Secrets are masked and a picture may be scaled down, so this is no exact copy.

    \b
      shadowclone-hub clone cat ID reports/audit.md
      shadowclone-hub clone cat ID screenshot.png > screenshot.png
    """
    open_caller(as_json).page_through(View.FILE, follow=False, **arguments)


@clone.command()
@click.argument("id")
@options_of("get", but=("view", "wait", "path", "since", "turn"))
def turns(as_json: bool, **arguments: str) -> None:
    """List a clone's turns, each with its commit, its check and its whole report."""
    open_caller(as_json).page_through(View.TURNS, follow=False, **arguments)


@clone.command()
@click.argument("id")
@options_of("get", but=("view", "wait", "path", "since", "turn"))
def report(as_json: bool, **arguments: str) -> None:
    """Print the whole of a clone's last report, or of the plan that waits for you."""
    open_caller(as_json).page_through(View.REPORT, follow=False, **arguments)


@clone.command()
@options_of("sessions")
def sessions(as_json: bool, **arguments: str) -> None:
    """List your own recent agent sessions, for start --from."""
    open_caller(as_json).show("sessions", **arguments)


@clone.command(cls=TakesWords)
@click.argument("id")
@click.argument("text", nargs=-1)
@click.option("--attach", multiple=True, metavar="FILE", help="Send this file too. May repeat.")
@options_of("send", but=("text",))
def send(text: tuple[str, ...], attach: tuple[str, ...], as_json: bool, **arguments: str) -> None:
    """Tell a clone more. One that has ended goes on.

    With no TEXT, it is read from stdin. With --comment, --kind, --base or --agent it is optional.
    --title alone renames the clone, and begins no turn.
    """
    optional = any(arguments[name] for name in ("comments", "kind", "base", "agent"))
    optional |= bool(arguments["title"]) and not attach
    caller = open_caller(as_json)
    caller.send(attach, text=caller.text(text, "message", optional=optional), **arguments)


@clone.command(cls=TakesWords)
@click.argument("id")
@click.argument("question")
@click.argument("text", nargs=-1, required=True)
@options_of("answer")
def answer(text: tuple[str, ...], as_json: bool, **arguments: str) -> None:
    """Answer a clone's question.

    A permission takes allow (or yes), always (in this clone), remember (in its repository) or deny
    (or no). Other words deny it and are passed on. A plan takes approve, or what to change. Where
    several options may be chosen, put commas between them.
    """
    caller = open_caller(as_json)
    caller.show("answer", text=caller.text(text, "answer"), **arguments)


@clone.command()
@click.argument("id")
@options_of("stop")
def stop(as_json: bool, **arguments: str) -> None:
    """End a clone and save its work."""
    open_caller(as_json).show("stop", **arguments)


@clone.command()
@click.argument("id")
@options_of("preview")
def preview(as_json: bool, **arguments: str) -> None:
    """Run a clone's app, and print a link that opens it in a browser.

    The link works once, for 10 minutes. The app shows the agent's edits as they come, and ends
    after 30 minutes without a request, or at `clone stop`.
    """
    open_caller(as_json).show("preview", **arguments)


@clone.command()
@click.argument("id")
@options_of("publish")
def publish(as_json: bool, **arguments: str) -> None:
    """Push an ended clone's branch, and open a draft pull request."""
    open_caller(as_json).show("publish", **arguments)


@clone.command()
@click.argument("id")
@options_of("merge")
def merge(as_json: bool, **arguments: str) -> None:
    """Check a done clone's work merged with its base, and then merge it.

    It waits for the outcome, and fails if the base did not take the work. With --json it makes one
    call, after which the merge may still go on.
    """
    open_caller(as_json).merge(**arguments)


@clone.command(cls=TakesWords)
@click.argument("id")
@click.argument("command", nargs=-1)
@_wait
@options_of("run", but=("command",))
def run(command: tuple[str, ...], wait: str | None, as_json: bool, **arguments: str) -> None:
    """Run a command on a clone's work, or with no COMMAND its check. No agent takes part.

    It is confined as the check is, and what it changes is undone. `clone show` has its output.

    \b
      shadowclone-hub clone run ID --wait inf -- pytest -x tests/test_login.py
      shadowclone-hub clone run ID "grep -rn TODO src | wc -l"
    """
    script = shlex.join(command) if len(command) > 1 else "".join(command)
    caller = open_caller(as_json)
    caller.run(wait, command=caller.text((script,), "command"), **arguments)


@clone.command()
@click.argument("id")
@options_of("undo")
def undo(as_json: bool, **arguments: str) -> None:
    """Take back a clone's last turn, or go to the end of any turn.

    The files, the branch, the conversation and the state all go back. To go forward again, name
    an undone turn.
    """
    open_caller(as_json).show("undo", **arguments)


@clone.command()
@click.argument("id")
@options_of("archive")
def archive(as_json: bool, **arguments: str) -> None:
    """Take an ended clone out of the list. Its branch stays, unless you --discard its work."""
    open_caller(as_json).show("archive", **arguments)
