"""The list that the answer `remember` adds to, as `repo add` edits it and `repo list` shows it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import attrs
import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import print_facts, say
from shadowclone_hub.cli.work.typed import typed_command
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.sandbox.hosts import as_address, is_public, parse_host

F = TypeVar("F", bound=Callable[..., Any])


def remember_options(command: F) -> F:
    """Add --remember-host, --remember-command and --forget to a command."""
    for name, metavar, meaning in (
        ("--forget", "HOST|CMD", "Take this out of what is remembered."),
        ("--remember-command", "CMD", "In ask, allow this exact command, as `remember` does."),
        ("--remember-host", "HOST", "Allow this public host, as the answer `remember` does."),
    ):
        command = click.option(name, multiple=True, metavar=metavar, help=meaning)(command)
    return command


def with_remembered(repository: Repository, options: Mapping[str, Any]) -> Repository:
    """Return the repository with its list as these options leave it."""
    hosts = repository.remembered_hosts
    commands = repository.remembered_commands
    if typed := options["remember_host"]:
        hosts = tuple(dict.fromkeys(map(_host, trimmed(" ".join(typed).replace(",", " ")).split())))
    if typed := options["remember_command"]:
        commands = tuple(dict.fromkeys(filter(None, map(typed_command, typed))))
    for unwanted in dict.fromkeys(map(typed_command, options["forget"])):
        kept_hosts = tuple(each for each in hosts if each != unwanted.lower())
        kept_commands = tuple(each for each in commands if typed_command(each) != unwanted)
        if (kept_hosts, kept_commands) == (hosts, commands):
            raise OwnerError(
                f"Nothing was changed: {one_line(unwanted) or 'an empty value'} is not remembered. "
                "`shadowclone-hub repo list` shows what is."
            )
        hosts, commands = kept_hosts, kept_commands
    return attrs.evolve(repository, remembered_hosts=hosts, remembered_commands=commands)


def print_remembered(repositories: Iterable[Repository]) -> None:
    """Print the list of each repository that has one."""
    for each in repositories:
        if each.remembered_hosts or each.remembered_commands:
            say(f"\nRemembered for {each.name}:")
            hosts = [("  host", host) for host in each.remembered_hosts]
            print_facts([*hosts, *(("  command", text) for text in each.remembered_commands)])


def answer_waiting_clones() -> None:
    """Let the clones go on that wait for something which has just been granted."""
    if not resources.clones_database().value("SELECT 1 FROM questions WHERE answer IS NULL"):
        return
    from shadowclone_hub.client.opening import LOCAL_CALLER
    from shadowclone_hub.clones.remembering import answer_granted
    from shadowclone_hub.wiring import open_machine

    machine = open_machine(resources.home())
    if ids := answer_granted(machine.context, LOCAL_CALLER):
        machine.upkeep.reconcile_now()
        say(f"That allows what {choices(ids)} waited for.")


def _host(typed: str) -> str:
    host = parse_host(typed)
    address = as_address(host)
    if host.startswith("*.") or (address and not is_public(address)):
        raise OwnerError(f"Only one public host is remembered. For {host}, use --allow-host.")
    return host
