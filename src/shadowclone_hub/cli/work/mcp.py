"""`mcp`: the two tools over stdio."""

import signal

import click

from shadowclone_hub.cli import opening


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

    from shadowclone_hub.mcp_server import serve_stdio
    from shadowclone_hub.node import LOCAL_CALLER, open_forwarder

    # The thread that reads stdin cannot be cancelled, so Ctrl-C would wait for another line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trio.run(serve_stdio, open_forwarder(opening.home()), LOCAL_CALLER)
