"""`service`: the hub, or a node's link, in the background."""

import click

from shadowclone_hub.cli import resources
from shadowclone_hub.cli.hub.next_step import show_next_step
from shadowclone_hub.cli.output import say
from shadowclone_hub.system.service import Service


@click.command()
@click.option("--remove", is_flag=True, help="Stop it and uninstall it. Clones go on.")
@click.option("--print", "only_print", is_flag=True, help="Show its file, and change nothing.")
def service(remove: bool, only_print: bool) -> None:
    """Run the hub in the background, also after a reboot.

    This installs and restarts `serve` (on a joined node, `link`) as a systemd user unit or a
    launchd agent. No clone is disturbed, unless an upgrade has to save and resume it.

    The service gets this shell's PATH, and the variables that agents and publishing need. Run
    this again when those change, and after an upgrade.
    """
    import trio

    from shadowclone_hub.cli.hub.install_service import install, uninstall, upgrade_under_service
    from shadowclone_hub.system.managers import manager_of

    if remove and only_print:
        raise click.UsageError("Give either --remove or --print.")
    own = Service(resources.home())
    if only_print:
        click.echo(manager_of(own).definition(), nl=False)
    elif not remove:
        trio.run(upgrade_under_service, own)
        trio.run(install, own, resources.registry())
        show_next_step()
    elif own.is_installed:
        trio.run(uninstall, own)
    else:
        say("No service is installed for this home.")
