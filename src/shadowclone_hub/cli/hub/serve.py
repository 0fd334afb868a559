"""`serve`: run the hub, and lead its owner through the first run."""

import linecache

import click

from shadowclone_hub.cli import resources
from shadowclone_hub.cli.hub.next_step import Guide
from shadowclone_hub.cli.output import say
from shadowclone_hub.cli.signals import exit_on_signal
from shadowclone_hub.system.service import Service


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The loopback port, which is saved for later runs. At first it is 4517.",
)
@click.option(
    "--repo",
    "repositories",
    multiple=True,
    metavar="PATH",
    help="First add this repository, as `repo add` does.",
)
def serve(port: int | None, repositories: tuple[str, ...]) -> None:
    """Run the hub on 127.0.0.1, until Ctrl-C.

    Clones go on working when it stops. `shadowclone-hub service` runs it in the background.
    """
    exit_on_signal()
    from shadowclone_hub.cli.running import run_job
    from shadowclone_hub.cli.work.repo_output import warn_of_the_held_back
    from shadowclone_hub.wiring import upgrade_home

    resources.authority()  # refuses a joined node, before a repository is added to it
    upgrade_home(resources.home(), say)
    for path in repositories:
        from shadowclone_hub.cli.work.repo import add

        click.get_current_context().invoke(add, sources=(path,))
    if not repositories:
        warn_of_the_held_back(resources.registry().repositories())
    # attrs keeps the source of each method that it wrote. The web's code can use that room.
    linecache.clearcache()
    from shadowclone_hub.cli.hub.first_run import serve_and_guide

    guide = Guide.open()
    run_job(Service(guide.home), lambda: serve_and_guide(guide, port))
