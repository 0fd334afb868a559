"""The options of `repo add`, and the fields of a `Repository` that they set."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import harmless, trimmed
from shadowclone_hub.cli.work.grants import grant_options, parse_grants
from shadowclone_hub.cli.work.remembered import remember_options
from shadowclone_hub.cli.work.typed import typed_command

F = TypeVar("F", bound=Callable[..., Any])

LONGEST_NAME = 100
_OPTIONS = (
    click.option(
        "--name",
        help="By default owner/repository from origin, or the folder's name. With a new one, a "
        "subfolder is a registration of its own.",
    ),
    click.option("--agent", help="By default the first installed: claude, codex, the added ones."),
    click.option("--fallback", metavar="AGENT", help="Takes over when the agent is at its limit."),
    click.option(
        "--mode",
        type=click.Choice([str(mode) for mode in Mode], case_sensitive=False),
        help="By default sandboxed where that works, else ask, which is no guard against a hostile "
        "agent. There --check and --mcp need --mode ask spelled out.",
    ),
    click.option(
        "--base",
        metavar="REF",
        help="Start clones on this branch, origin/NAME, tag or HEAD, not on the default branch.",
    ),
    click.option("--setup", metavar="CMD", help="Runs in each new workspace, before the agent."),
    click.option(
        "--reuse-setup/--no-reuse-setup",
        default=None,
        help="Give later clones on a commit a copy of what the setup left, and do not run it. By "
        "default only for a setup that was found.",
    ),
    click.option(
        "--check", metavar="CMD", help="Must pass on the last commit for a clone to be done."
    ),
    click.option("--preview", metavar="CMD", help="Serves a clone's work on $PORT, for a browser."),
    click.option(
        "--service",
        multiple=True,
        metavar="CMD",
        help="A server, such as a database, run beside the agent, the check, `run` and a preview.",
    ),
    click.option("--publish/--no-publish", default=None, help="Let clients push clones' branches."),
    click.option(
        "--merge/--no-merge",
        default=None,
        help="Let clients merge clones' work. Your next setup runs merged work, so this lets any "
        "client run code as you.",
    ),
    click.option(
        "--follow/--no-follow",
        default=None,
        help="Pass a published clone its failed CI checks and your review comments.",
    ),
    click.option(
        "--sessions/--no-sessions",
        default=None,
        help="Let clients list your own agent sessions here, and start clones from them.",
    ),
    click.option(
        "--mcp", multiple=True, metavar="NAME", help="Give clones this MCP server of yours."
    ),
    click.option(
        "--allow-host",
        multiple=True,
        metavar="HOST",
        help="Let the sandbox reach this, such as example.com or '*.example.com'.",
    ),
    click.option(
        "--port", multiple=True, metavar="N", help="Let the sandbox reach this local port."
    ),
    grant_options,
    remember_options,
)


def repository_options(command: F) -> F:
    """Add the options of `repo add` to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def parse_changes(options: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Repository` that the given options set."""
    given = {key: value for key, value in options.items() if value not in (None, ())}
    grants = {key: options[key] for key in ("env", "readable", "writable")}
    changes = parse_grants(
        {**grants, "allow_hosts": options["allow_host"], "ports": options["port"]}
    )
    for key, value in given.items():
        match key:
            case "setup" | "check" | "preview":
                changes[key] = typed_command(value) or None
            case "service":
                changes["services"] = tuple(dict.fromkeys(filter(None, map(typed_command, value))))
            case "base":
                changes[key] = trimmed(value) or None
            case "agent" | "fallback":
                changes[key] = trimmed(value).lower() or None
            case "mode":
                changes[key] = Mode(value)
                changes["mode_chosen"] = True
            case "publish" | "merge" | "follow" | "sessions" | "reuse_setup":
                changes[key] = value
            case "mcp":
                changes[key] = tuple(dict.fromkeys(_server_names(value)))
    return changes


def _server_names(typed: Iterable[str]) -> Iterable[str]:
    """Parse the values of --mcp."""
    for name in filter(None, map(trimmed, ",".join(typed).split(","))):
        if not is_a_name(name):
            raise OwnerError("--mcp takes a server's name, as your agent's `mcp list` shows it.")
        yield name


def is_a_name(text: str) -> bool:
    """Tell whether text may name a repository or an MCP server."""
    return 0 < len(text) <= LONGEST_NAME and text.isprintable() and harmless(text) == text
