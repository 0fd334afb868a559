import click

from shadowclone_hub.cli import opening
from shadowclone_hub.cli.output import say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Loopback port; saved. [default: 4517]")
@click.option("--repo", "repositories", multiple=True, metavar="PATH", help="Run `repo add` first.")
def serve(port: int | None, repositories: tuple[str, ...]) -> None:
    """Run the hub on 127.0.0.1, until Ctrl-C.

    Clones go on working when it stops. `shadowclone-hub service` runs it in the background.
    """
    import trio

    from shadowclone_hub.cli.repo import add
    from shadowclone_hub.cli.running import run_until_signal
    from shadowclone_hub.hub import create_hub
    from shadowclone_hub.serve import serve_hub

    hub = create_hub(opening.home())
    for path in repositories:
        click.get_current_context().invoke(add, path=path)

    async def run() -> None:
        async with trio.open_nursery() as nursery:
            await nursery.start(serve_hub, hub, port)
            say(f"Connector URL: {hub.authority.settings.read().connector_url}")

    run_until_signal(run, hub.home.logs / "hub.log")
