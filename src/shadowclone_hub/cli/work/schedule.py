"""`schedule`: tasks that start by themselves."""

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, trimmed
from shadowclone_hub.cli.output import json_option, print_json, say
from shadowclone_hub.cli.work.call_options import options_of
from shadowclone_hub.cli.work.clone import open_caller
from shadowclone_hub.cli.work.new_work import new_work
from shadowclone_hub.cli.work.words import TakesWords
from shadowclone_hub.model.schedules import is_schedule_id

_node = click.option("--node", help="The schedule's machine, if an error asks for it.")


@click.group(invoke_without_command=True)
@click.pass_context
def schedule(context: click.Context) -> None:
    """Start clones at set times, on any node.

    A schedule fires while `serve` or `link` runs on its node. Any unique start of an ID will do.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)


@schedule.command(cls=TakesWords)
@click.argument("task", nargs=-1)
@options_of("schedule", but=("task", "id"))
def add(task: tuple[str, ...], node: str | None, as_json: bool, **arguments: str) -> None:
    """Make a schedule, on this machine if it has the repository.

    Each firing is a `clone start` with these options, on the repository's default branch unless
    you give --base. With no TASK, it is read from stdin.

    \b
      shadowclone-hub schedule add --when "0 3 * * 1-5" --publish "Update the dependencies"
      shadowclone-hub schedule add --when 2031-05-04T22:00:00+02:00 --issue 12
    """
    if not arguments["when"]:
        raise click.UsageError('Give --when, such as --when "0 3 * * *" for each night at 03:00.')
    caller = open_caller(as_json)
    work = new_work(caller, task, node, arguments)
    caller.show("schedule", **work | {"base": arguments["base"]})


@schedule.command("list")
@click.option("--node", help="Only this machine.")
@json_option
def list_(node: str | None, as_json: bool) -> None:
    """Show the schedules, and why any of them starts nothing."""
    from shadowclone_hub.cli.work.schedule_output import print_schedules

    schedules = open_caller(as_json).schedules(node=node)
    if as_json:
        print_json({"schedules": schedules})
    elif schedules:
        print_schedules(schedules)
    else:
        say('No schedules. Make one: shadowclone-hub schedule add --when "0 3 * * *" "TASK"')


@schedule.command()
@click.argument("id")
@_node
@options_of("stop", but=("node",))
def remove(id: str, as_json: bool, **arguments: str) -> None:
    """Remove a schedule. The clones that it has started go on."""
    _write("stop", id, as_json, arguments)


@schedule.command()
@click.argument("id")
@_node
@options_of("stop", but=("node",))
def resume(id: str, as_json: bool, **arguments: str) -> None:
    """End a schedule's pause. What it skipped meanwhile is not made up for."""
    _write("schedule", id, as_json, arguments)


def _write(operation: str, typed: str, as_json: bool, arguments: dict[str, str]) -> None:
    """Make a write to the one schedule whose id begins so, and never to a clone."""
    from shadowclone_hub.cli.work.short_ids import only_match

    caller = open_caller(as_json)
    id = trimmed(typed).lower()
    if id and not is_schedule_id(id):
        id = only_match(id, [each.id for each in caller.schedules(node=arguments["node"])])
    if not is_schedule_id(id):
        raise OwnerError(
            f"No schedule has the id {one_line(typed)}. `shadowclone-hub schedule list` shows them."
        )
    caller.show(operation, id=id, **arguments)
