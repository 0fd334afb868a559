"""`clone`: the two tools at a terminal."""

import re
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from shadowclone_hub.base.text import decode_utf8_or_16, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option
from shadowclone_hub.cli.work.local import delete, open_, prune
from shadowclone_hub.cli.work.typed import typed_repository
from shadowclone_hub.model.arguments import ARGUMENTS, Argument
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.comments import Comments
from shadowclone_hub.model.fields import Choice, Count, Entrants, Flag
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.names import repositories_named

if TYPE_CHECKING:
    from shadowclone_hub.cli.work.clone_calls import Caller

F = TypeVar("F", bound=Callable[..., Any])


def options_of(operation: str, *, but: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Give a command --json, and an option for each optional argument of an operation."""

    def decorate(command: F) -> F:
        """Add the options, in the order that --help shows."""
        command = json_option(command)
        in_help_order = sorted(ARGUMENTS[operation], key=_is_common)
        for argument in reversed(in_help_order):
            if not argument.required and argument.name not in but:
                command = _option(argument)(command)
        return command

    return decorate


def _is_common(argument: Argument) -> bool:
    """Say whether most commands have this argument. --help shows those last."""
    return argument.name in ("node", "request_id", "cursor")


def _option(argument: Argument) -> Callable[[F], F]:
    """Make the click option for one argument of a call."""
    name = argument.name
    form = argument.form
    spellings = (f"--{name.replace('_', '-')}", name)
    meaning = f"{form.help[0].upper()}{form.help[1:]}."
    if name == "repository":
        return click.option(
            "--repo",
            *spellings,
            callback=lambda _context, _option, typed: typed_repository(typed),
            help=f"{meaning} A folder in it, such as ., works too.",
        )
    match form:
        case Flag():
            return click.option(*spellings, is_flag=True, help=meaning)
        case Choice(values=values):
            return click.option(*spellings, metavar=f"[{'|'.join(values)}]", help=meaning)
        case Count():
            return click.option(*spellings, metavar="N", help=meaning)
        case Comments():
            meaning = "A comment on one line, which the agent gets with it. May repeat."
            return click.option(
                "--comment", name, multiple=True, metavar="PATH:LINE:TEXT", help=meaning
            )
        case Entrants():
            return click.option(*spellings, metavar="A,B", help=meaning)
    return click.option(*spellings, help=meaning)


def open_caller(as_json: bool) -> "Caller":
    from shadowclone_hub.cli.work.clone_calls import Caller
    from shadowclone_hub.wiring import open_forwarder

    return Caller(open_forwarder(resources.home()), as_json)


def _text(words: tuple[str, ...], what: str, *, optional: bool = False) -> str:
    """Return the words that were given, or else read the text from stdin."""
    if words != ("-",) and (words or optional):
        return " ".join(words)
    if sys.stdin.isatty():
        click.echo(f"Type the {what}, then Ctrl-D:", err=True)
    return decode_utf8_or_16(sys.stdin.buffer.read())


def _from_checkout(caller: "Caller", node: str | None, arguments: dict[str, str]) -> dict[str, str]:
    """Return the repository and the base that a start takes from the folder that it is typed in."""
    import trio

    from shadowclone_hub.cli.work.standing_in import checkout_here

    if node and trimmed(node).lower() != caller.node.machine.report().name:
        return {}
    checkout = trio.run(checkout_here, resources.registry(), arguments["repository"])
    if checkout is None:
        return {}
    if trimmed(arguments["base"] or "") or arguments["pull"]:
        return {"repository": checkout.repository}
    return {"repository": checkout.repository, "base": checkout.head}


def _default_node(caller: "Caller", repository: str | None, source: str | None) -> str | None:
    """Name this machine for a start, or None if it lacks the repository or the source.

    Then the hub chooses.
    """
    here = caller.node.machine.report()
    repository = trimmed(repository or "")
    source = trimmed(source or "").lower()
    if repository and not repositories_named(repository, here.status.repositories):
        return None if caller.has_other_nodes() else here.name
    is_elsewhere = re.fullmatch(r"[a-z0-9]{8}", source) and source not in here.clones
    return None if is_elsewhere else here.name


def new_work(
    caller: "Caller", task: tuple[str, ...], node: str | None, typed: dict[str, str]
) -> dict[str, object]:
    """Return the arguments of a start, with what stdin and the present folder add to them."""
    is_review = trimmed(typed["kind"] or "").lower() == Kind.REVIEW
    words = _text(task, "task", optional=bool(is_review or typed["issue"] or typed["pull"]))
    if typed["from"]:
        arguments = typed | {"from": caller.whole_id(typed["from"])}
    else:
        arguments = typed | _from_checkout(caller, node, typed)
    node = node or _default_node(caller, arguments["repository"], arguments["from"])
    return {"task": words, "node": node, **arguments}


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


@clone.command()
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


@clone.command()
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


@clone.command()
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
    open_caller(as_json).send(attach, text=_text(text, "message", optional=optional), **arguments)


@clone.command()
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
    open_caller(as_json).show("answer", text=_text(text, "answer"), **arguments)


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


@clone.command()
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
    open_caller(as_json).run(wait, command=script, **arguments)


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
