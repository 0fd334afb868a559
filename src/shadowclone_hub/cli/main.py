"""Finds the command, and turns each failure into a line on stderr and an exit status."""

import atexit
import gc
import importlib
import io
import sys
from collections.abc import Iterator, Mapping

import click

from shadowclone_hub.base.causes import explain_os_error, first_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import harmless
from shadowclone_hub.base.version import VERSION

PROGRAM = "shadowclone-hub"

# Each command's module, under the heading that --help shows it in.
_SECTIONS = {
    "Run the hub": {
        "serve": "hub.serve",
        "status": "hub.status",
        "doctor": "hub.doctor",
        "service": "hub.service",
        "config": "hub.config",
        "backup": "hub.backup",
        "restore": "hub.backup",
    },
    "Let your phone in": {
        "expose": "access.expose",
        "pair": "access.clients",
        "clients": "access.clients",
        "allow": "access.clients",
        "lock": "access.lock",
        "unlock": "access.lock",
        "notify": "access.notify",
    },
    "Work with clones": {
        "repo": "work.repo",
        "agent": "work.agent",
        "clone": "work.clone",
        "schedule": "work.schedule",
        "mcp": "work.mcp",
    },
    "Add machines": {
        "nodes": "machines.nodes",
        "join": "machines.join",
        "link": "machines.join",
        "leave": "machines.join",
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _ImportedOnUse(Mapping[str, click.Command]):
    """The commands by name. Each is imported when it is asked for, so a quick one stays quick."""

    def __getitem__(self, name: str) -> click.Command:
        module = importlib.import_module(f"{__package__}.{_MODULES[name]}")
        command: click.Command = getattr(module, name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


class _InSections(click.Group):
    """A group whose --help lists its commands under headings."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write each heading with its commands."""
        for heading, names in _SECTIONS.items():
            rows = [(f"{name:8}", self.commands[name].get_short_help_str(100)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


@click.group(
    cls=_InSections,
    commands=_ImportedOnUse(),
    context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower},
    epilog=(
        "Data lives in $SHADOWCLONE_HUB_HOME, by default ~/.shadowclone-hub.\n\n\b\n"
        "For tab completion, add this to ~/.bashrc (for zsh, say zsh_source):\n"
        '  eval "$(_SHADOWCLONE_HUB_COMPLETE=bash_source shadowclone-hub)"'
    ),
)
@click.version_option(VERSION, prog_name=PROGRAM, message="%(prog)s %(version)s")
def commands() -> None:
    """Start, watch, answer and stop the coding agents on your own machines from your phone.

    Begin with `shadowclone-hub serve --repo PATH`. It prints each next step, as `status` does.
    """


def main() -> None:
    """Run the command that the arguments name, and exit with its status."""
    atexit.register(gc.freeze)  # or Python scans every object as it exits, which is slow
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for words outside the locale
    try:
        commands(prog_name=PROGRAM)
    except* (OwnerError, OSError) as failures:
        error = first_of(failures)
        cause = explain_os_error(error) if isinstance(error, OSError) else str(error)
        click.echo(harmless(cause), err=True)
    sys.exit(1)  # click exits by itself in every other case
