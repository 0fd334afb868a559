"""`backup` and `restore`."""

import click

from shadowclone_hub.base.text import choices, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import say
from shadowclone_hub.cli.work.typed import real_path, typed_path


@click.command()
@click.argument("file")
def backup(file: str) -> None:
    """Write this machine's settings and records to one file.

    It is safe while the hub runs. The file holds no workspace, but it holds secrets in clear, so
    only you may read it. It replaces an earlier backup of that name.
    """
    from shadowclone_hub.node.backup_file import write_backup

    path = real_path(trimmed(file))
    home = resources.home()
    write_backup(home, path)
    say(f"Wrote {path}. It holds secrets in clear, so keep it private.")


@click.command()
@click.argument("file")
def restore(file: str) -> None:
    """Put a backup's settings and records back.

    Every client must then pair again, and every node join again. Clones that were unfinished are
    stopped, and schedules paused. The state that it replaces is kept, and so is every workspace.
    """
    from shadowclone_hub.cli.hub.replacing import replace_state
    from shadowclone_hub.cli.hub.restored_copies import fetch_missing_copies
    from shadowclone_hub.cli.machines.revoking import revoke

    path = typed_path(file)
    restored = replace_state(resources.home(), path)
    say(f"Restored {path}. The state that it replaced is in {restored.replaced}.")
    say(f"Unfinished clones that were stopped: {choices(restored.stopped)}.")
    say("No clone resumes, falls back or follows its pull request until you tell it to.")
    if restored.paused:
        resume = "`shadowclone-hub schedule resume ID` ends a pause."
        say(f"Schedules that were paused: {choices(restored.paused)}. {resume}")
    if restored.set_aside:
        say(
            f"The backup does not describe the workspaces of {choices(restored.set_aside)}, so "
            f"they are now in {restored.replaced}/work. A `send` makes a new one."
        )
    if restored.unlisted:
        say(
            f"Clones that the backup lacks are not listed: {choices(restored.unlisted)}. Their "
            "branches stay, and so do their workspaces in work/."
        )
    if restored.memberships:
        say("This machine is no longer a joined node.")
        for membership in restored.memberships:
            revoke(membership)
        say("Run `shadowclone-hub pair --node` on the hub's machine, and join again.")
    else:
        say("Every client's access, open code and node token is ended. Pair and join again.")
        if restored.locked:
            say("The hub is locked. `shadowclone-hub unlock` opens it again.")
    fetch_missing_copies()  # last, since it may take long or be cut short
