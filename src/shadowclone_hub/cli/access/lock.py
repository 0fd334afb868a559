"""`lock` and `unlock`: shutting everyone out at once."""

import contextlib

import click

from shadowclone_hub.auth.lock import lock_hub
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import say, warn


@click.command()
@click.option("--stop-clones", is_flag=True, help="Also stop every clone, on every node.")
def lock(stop_clones: bool) -> None:
    """Refuse every request, as when a phone is lost.

    Open links and waits end, and the lock survives a restart. Clones keep working, unless you
    give --stop-clones. That also cancels their resumes and pauses every schedule, and exits 1 if
    a clone could not be stopped.
    """
    home = resources.home()
    nodes = _joined_nodes() if stop_clones else []
    if not nodes:  # other nodes are reached through the hub, so it stays open for them
        lock_hub(home)
    try:
        from shadowclone_hub.cli.access.stop_clones import list_unfinished, stop_everywhere

        outcome = stop_everywhere(home, nodes) if stop_clones else None
    finally:
        if nodes:
            lock_hub(home)
        say("The hub is locked. `shadowclone-hub unlock` opens it again.")
    if outcome:
        outcome.show()
    else:
        with contextlib.suppress(StorageError):  # the lock holds, with or without this list
            list_unfinished(home)


@click.command()
def unlock() -> None:
    """Let clients and nodes in again."""
    try:
        resources.authority().settings.change(locked=False)
    except StorageError as error:
        raise OwnerError(f"The hub was not unlocked. {error}") from None
    say("The hub is unlocked. Joined nodes are back within a minute.")


def _joined_nodes() -> list[str]:
    """List the joined nodes' names, or warn and list none if hub.db cannot be read."""
    try:
        return sorted(resources.authority().nodes.members())
    except StorageError as error:
        warn(f"Clones on other nodes cannot be stopped from here. {error}")
        return []
