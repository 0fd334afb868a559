"""`agent`: the coding agents that this machine can run."""

import os
import shlex
from pathlib import Path

import attrs
import click

from shadowclone_hub.agents.kind import BUILT_IN, Agent
from shadowclone_hub.base.data import converter
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option, print_json, print_table, say, warn
from shadowclone_hub.cli.work.grants import LISTS, grant_options, parse_grants, warn_of_lost_values
from shadowclone_hub.cli.work.remembered import answer_waiting_clones


@click.group(invoke_without_command=True)
@click.pass_context
def agent(context: click.Context) -> None:
    """Add, list or remove agents. claude and codex are built in."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@agent.command()
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option(
    "--allow-host",
    "allow_hosts",
    multiple=True,
    metavar="HOST",
    help="Let the sandbox reach this host unasked, such as its model's.",
)
@click.option(
    "--port",
    "ports",
    multiple=True,
    metavar="N",
    help="Let the sandbox reach this local port, such as a local model's.",
)
@grant_options
def add(name: str, command: tuple[str, ...], **grants: tuple[str, ...]) -> None:
    """Add an agent that speaks the Agent Client Protocol (ACP) on stdio.

    In the sandbox it has a home of its own and no network, so name what it needs of yours, and
    its model's host. Adding it again changes only the command and the options given.

    \b
      shadowclone-hub agent add opencode --env OPENAI_API_KEY \\
        --allow-host api.openai.com -- opencode acp
    """
    registry = resources.registry()
    name = _own_name(name)
    if not NODE_NAME.fullmatch(name):
        raise OwnerError(f"{one_line(name)} cannot be an agent's name. Use {NODE_NAME_RULE}.")
    changes = parse_grants(grants)
    with registry.db.transaction():
        earlier = next((known for known in registry.agents() if known.name == name), None)
        added = attrs.evolve(earlier or Agent(name=name, command=()), **changes)
        if not (command or added.command):
            advice = f"give its command: `agent add {name} -- COMMAND`"
            raise click.UsageError(f"{name} is new, so {advice}.")
        added = with_command(added, command)
        registry.save_agent(added)
    say(f"{'Updated' if earlier else 'Added'} the agent {name}: {shlex.join(added.command)}")
    if earlier:
        for field, option in LISTS.items():
            warn_of_lost_values(option, getattr(earlier, field, ()), getattr(added, field, ()))
        answer_waiting_clones()
    say("In the sandbox, its commands can read its login.")
    if not (added.allow_hosts or added.ports):
        say(
            "There you are asked about its model's host in each clone. To allow that for good, "
            "add --allow-host HOST, or --port N for a model on this machine."
        )
    if added.program(os.environ) is None:
        warn(f"{added.command[0]} is not on PATH, so no clone can use it yet.")


@agent.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the agents, and whether each is installed."""
    agents = resources.registry().agents()
    if as_json:
        print_json(list(map(_as_data, agents)))
    else:
        print_table(
            ("NAME", "PROTOCOL", "INSTALLED", "HOSTS AND PORTS", "COMMAND"), map(_row, agents)
        )


@agent.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove an agent that you added."""
    registry = resources.registry()
    name = _own_name(name)
    added = {known.name: known for known in registry.agents() if known not in BUILT_IN}
    if name not in added:
        raise OwnerError(f"No agent is named {one_line(name)}. Added agents: {choices(added)}.")
    registry.remove_agent(added[name])
    say(f"Removed the agent {name}.")
    if users := [r.name for r in registry.repositories() if name in (r.agent, r.fallback)]:
        warn(f"It was the agent of {choices(users)}. Choose another with `repo add PATH`.")


def with_command(agent: Agent, typed: tuple[str, ...]) -> Agent:
    """Give an agent a typed command, if there is one, and let it read the scripts in its own."""
    command = _command(typed) or agent.command
    # A script that the command names is of no use if the sandbox hides it.
    scripts = [word for word in command[1:] if Path(word).is_absolute() and _is_file(word)]
    shown = parse_grants({"readable": tuple(scripts)}).get("readable", ())
    readable = tuple(dict.fromkeys((*agent.readable, *shown)))
    return attrs.evolve(agent, command=command, readable=readable)


def _as_data(agent: Agent) -> dict[str, object]:
    return {**converter.unstructure(agent), "installed": bool(agent.program(os.environ))}


def _row(agent: Agent) -> list[str]:
    installed = agent.program(os.environ) or "no"
    reach = ", ".join(map(str, (*agent.allow_hosts, *agent.ports)))
    return [agent.name, agent.wire, installed, reach, shlex.join(agent.command)]


def _own_name(typed: str) -> str:
    """Clean an agent's typed name, and refuse that of a built-in one."""
    name = trimmed(typed).lower()
    if any(name == known.name for known in BUILT_IN):
        raise OwnerError(f"{name} is built in and found on PATH. Use another name for your own.")
    return name


def _command(words: tuple[str, ...]) -> tuple[str, ...]:
    """Make a typed command run from any folder, even if it was in quotes or had a relative path."""
    if len(words) == 1 and not _is_file(words[0]):
        try:
            words = tuple(shlex.split(words[0])) or words
        except ValueError as error:
            raise OwnerError(f"The command cannot be read ({error}). Put it after --.") from None
    return tuple(map(_anchored, words))


def _anchored(word: str) -> str:
    """Make a word absolute if it names a file, and else leave it."""
    path = os.path.expanduser(word)  # noqa: PTH111
    looks_like_one = os.sep in word or "." in word
    return os.path.abspath(path) if looks_like_one and _is_file(path) else word  # noqa: PTH100


def _is_file(word: str) -> bool:
    return os.path.isfile(word)  # noqa: PTH113 (pathlib raises for a word that is too long)
