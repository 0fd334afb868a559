"""Commands that act on this machine alone: `clone open`, `prune` and `delete`, and `repo try`."""

import shlex
import sys
from typing import TYPE_CHECKING

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import counted, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option, print_json, say
from shadowclone_hub.cli.work.typed import typed_repository

if TYPE_CHECKING:
    from shadowclone_hub.clones.context import NodeContext
    from shadowclone_hub.node.operations.trial import TrialStep

_OUTPUT_LINES = 30


@click.command("open")
@click.argument("id")
def open_(id: str) -> None:
    """Talk to an ended or parked clone in its agent's own terminal interface.

    It keeps its mode. When you quit, its work is saved, and it remembers your turns.
    """
    import trio

    from shadowclone_hub.model.results import State
    from shadowclone_hub.node.operations.terminal import open_interactively

    context = _context()
    id = _own_id(context, id, "open")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise OwnerError("`clone open` needs a terminal. From a script, use `clone send`.")
    clone = trio.run(open_interactively, context, id)
    if clone.state == State.FAILED:
        raise OwnerError(str(clone.life.reason))
    saved = f"Its work is saved to {clone.branch}." if clone.branch else None
    warnings = (warning.text for warning in (*clone.work.lasting, *clone.work.warnings))
    facts = (f"{id} is {clone.state}.", saved, clone.work.unsaved, *warnings)
    say(" ".join(filter(None, facts)))


@click.command()
@json_option
def prune(as_json: bool) -> None:
    """Archive this machine's ended clones that are merged or empty.

    A branch is deleted only if another branch, or its merged pull request, has its commits.
    """
    import trio

    from shadowclone_hub.node.operations import terminal

    pruned = trio.run(terminal.prune, _context())
    if as_json:
        print_json(pruned)
        return
    for each in pruned:
        verb = "Deleted" if each.branch_deleted else "Kept"
        fate = f"{verb} {each.branch}." if each.branch else None
        facts = (f"{each.id} ({each.title}) is {each.why}.", fate, each.workspace_kept)
        say(" ".join(filter(None, facts)))
    say(f"Archived {counted(len(pruned), 'clone')}.")


@click.command()
@click.argument("id")
@click.option("--confirm", metavar="TOKEN", help="Go ahead, although unsaved work is lost.")
@json_option
def delete(id: str, confirm: str | None, as_json: bool) -> None:
    """Delete an ended clone of this machine for good. Its branch stays.

    Its record, reports, pictures, log, conversation and workspace go.
    """
    import trio

    from shadowclone_hub.cli.work.refusals import owner_confirms, showing_refusals
    from shadowclone_hub.client.opening import LOCAL_CALLER
    from shadowclone_hub.model.refusal import Refusal
    from shadowclone_hub.node.operations import deleting

    context = _context()
    with showing_refusals(as_json):
        call = deleting.Delete(_own_id(context, id, "delete"), confirm)
        while True:
            try:
                clone = trio.run(deleting.delete, context, call, LOCAL_CALLER)
                break
            except Refusal as refusal:
                if not owner_confirms(refusal, as_json):
                    raise
                call = deleting.Delete(call.id, refusal.confirm)
    if as_json:
        print_json({"id": clone.id, "branch": clone.branch})
    else:
        say(f"Deleted {clone.id} ({clone.request.title}). No branch was deleted.")


@click.command("try")
@click.argument("name", required=False)
@click.option("--agent", help="By default the repository's own.")
@json_option
def try_(name: str | None, agent: str | None, as_json: bool) -> None:
    """Run the setup, the agent and the check in a throwaway clone, to see what is missing.

    The agent talks to a built-in model, so no quota is spent. No branch or record is left.
    With no NAME, it tries the repository that you stand in.
    """
    import trio

    from shadowclone_hub.cli.work.grants import command_that_keeps
    from shadowclone_hub.cli.work.standing_in import checkout_here
    from shadowclone_hub.node.operations.trial import try_repository

    context = _context()
    steps = []
    here = None if name else trio.run(checkout_here, context.registry, None)
    repository = context.registry.repository(here.repository if here else typed_repository(name))
    chosen = context.registry.agent(trimmed(agent).lower() if agent else repository.agent)

    def report(step: "TrialStep") -> None:
        steps.append(step)
        if not as_json:
            _print_step(step)

    trio.run(try_repository, context, repository, chosen, report)
    ok = all(step.ok for step in steps)
    if as_json:
        print_json({"ok": ok, "steps": steps})
    elif ok:
        say(f"A clone of {repository.name} can work.")
        say(f'Start one: shadowclone-hub clone start --repo {shlex.quote(repository.name)} "TASK"')
    else:
        say("Fix that, and try again. To grant or change something, add its option to this:")
        say(f"  {command_that_keeps(repository)}")
    sys.exit(0 if ok else 1)


def _print_step(step: "TrialStep") -> None:
    tag = click.style("ok  ", fg="green") if step.ok else click.style("FAIL", fg="red")
    click.echo(f"{tag} {step.name:10}", nl=False)
    say(step.text)
    for line in (*step.output.splitlines()[-_OUTPUT_LINES:], *step.notes):
        say(f"{'':15}{line}")


def _own_id(context: "NodeContext", typed: str, verb: str) -> str:
    """Return the id as it is stored, or raise if no clone of this machine has it."""
    from shadowclone_hub.cli.work.short_ids import ShortIds
    from shadowclone_hub.cli.work.terminal_node import TerminalNode

    # Among every node's, so that the start of another's clone never means one of this machine.
    id = ShortIds(TerminalNode()).clone(typed)
    if context.store.find(id) is None:
        raise OwnerError(
            f"No clone on this machine has the id {one_line(id)}. `shadowclone-hub clone list` "
            f"shows each clone's machine; {verb} it there."
        )
    return id


def _context() -> "NodeContext":
    from shadowclone_hub.wiring import open_machine

    return open_machine(resources.home()).context
