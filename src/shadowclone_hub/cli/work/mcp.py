"""`mcp`: the two tools over stdio."""

import signal

import click

from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.cli import resources


@click.command()
def mcp() -> None:
    """Serve the two tools over stdio, for agents on this machine.

    It needs no sign-in and reaches every node. When the hub does not answer, it acts on this
    machine alone.

    \b
      claude mcp add shadowclone -- shadowclone-hub mcp
      codex mcp add shadowclone -- shadowclone-hub mcp
    """
    import trio

    from shadowclone_hub.client.opening import LOCAL_CALLER, open_forwarder
    from shadowclone_hub.mcp.server import serve_stdio

    # The thread that reads stdin cannot be cancelled, so Ctrl-C would wait for another line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    home = resources.home()
    trio.run(serve_stdio, open_forwarder(home), LOCAL_CALLER, lambda: _board_is_on(home))


def _board_is_on(home: Home) -> bool:
    """Say whether to offer the board.

    A joined node cannot see its hub's setting, so it does not.
    """
    if home.link_file.exists():
        return False
    if not home.hub_database.exists():
        return HubSettings().board
    try:
        with open_hub_database(home) as db:
            return Settings(db, HubSettings).read().board
    except StorageError:  # the tools work without hub.db
        return False
