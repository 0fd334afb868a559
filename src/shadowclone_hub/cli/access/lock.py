"""`lock` and `unlock`: shutting everyone out at once."""

import click

from shadowclone_hub.auth.lock import lock_hub
from shadowclone_hub.cli import opening
from shadowclone_hub.cli.output import say


@click.command()
@click.option("--stop-clones", is_flag=True, help="First stop every clone that can be reached.")
def lock(stop_clones: bool) -> None:
    """Refuse every request, as when a phone is lost.

    Open links and waits end, and the lock survives a restart. Clones keep working.
    """
    if not stop_clones:
        lock_hub(opening.home())  # before the slow imports

    from shadowclone_hub.cli.access.stop_clones import list_unfinished, stop_all

    try:
        stopped = stop_all() if stop_clones else set()
    finally:
        lock_hub(opening.home())
    say("The hub is locked. `shadowclone-hub unlock` opens it again.")
    list_unfinished(stopped)


@click.command()
def unlock() -> None:
    """Let clients and nodes in again."""
    opening.authority().settings.change(locked=False)
    say("The hub is unlocked. Joined nodes are back within a minute.")
