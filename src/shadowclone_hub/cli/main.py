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

# Each command's module and the first sentence of its help, under its heading in --help.
# With the sentence here, --help imports no command.
SECTIONS = {
    "Run the hub": {
        "serve": ("hub.serve", "Run the hub on 127.0.0.1, until Ctrl-C."),
        "status": (
            "hub.status",
            "Show whether the hub runs, its address, its use of the disk, and the next step.",
        ),
        "doctor": (
            "hub.doctor",
            "Check each link from your phone to a clone, and say how to fix it.",
        ),
        "service": ("hub.service", "Run the hub in the background, also after a reboot."),
        "config": ("hub.config", "Show or change this machine's settings."),
        "backup": ("hub.backup", "Write this machine's settings and records to one file."),
        "restore": ("hub.backup", "Put a backup's settings and records back."),
    },
    "Let your phone in": {
        "expose": ("access.expose", "Give the hub an address that your phone can reach."),
        "pair": ("access.clients", "Make a code that approves one client, or one machine."),
        "clients": ("access.clients", "List the approved clients, or revoke one."),
        "allow": ("access.clients", "Show or replace the addresses that may reach the hub."),
        "lock": ("access.lock", "Refuse every request, as when a phone is lost."),
        "unlock": ("access.lock", "Let clients and nodes in again."),
        "notify": ("access.notify", "Get a push on your phone when a clone waits or ends."),
    },
    "Work with clones": {
        "repo": ("work.repo", "Add, try, list or remove the repositories that clones may work on."),
        "agent": ("work.agent", "Add, list or remove agents. claude and codex are built in."),
        "clone": ("work.clone", "Start, watch, answer and stop clones, on every node."),
        "schedule": ("work.schedule", "Start clones at set times, on any node."),
        "mcp": ("work.mcp", "Serve the two tools over stdio, for agents on this machine."),
    },
    "Add machines": {
        "nodes": ("machines.nodes", "List the joined machines, or remove one."),
        "join": ("machines.join", "Join this machine to a hub."),
        "link": ("machines.join", "Keep this machine's link to its hub open."),
        "leave": (
            "machines.join",
            "Revoke this machine's token, and remove its link and its service.",
        ),
    },
}
_MODULES = {name: module for each in SECTIONS.values() for name, (module, _) in each.items()}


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
        for heading, section in SECTIONS.items():
            rows = [(f"{name:8}", sentence) for name, (_, sentence) in section.items()]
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
        from shadowclone_hub.model.quoting import without_data_tags

        error = first_of(failures)
        cause = explain_os_error(error) if isinstance(error, OSError) else str(error)
        click.echo(harmless(without_data_tags(cause)), err=True)
    sys.exit(1)  # click exits by itself in every other case
