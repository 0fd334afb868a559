"""Making this machine a node of another's hub: `join`, `link` and `leave`."""

import contextlib
import functools

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE
from shadowclone_hub.base.text import one_line, trimmed
from shadowclone_hub.base.urls import parse_hub_url
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.hub.next_step import show_next_step
from shadowclone_hub.cli.machines.taken import refuse_if_taken
from shadowclone_hub.cli.output import say
from shadowclone_hub.cli.signals import exit_on_signal
from shadowclone_hub.system.service import Service


@click.command()
@click.argument("url")
@click.option("--code", required=True, help="From `shadowclone-hub pair --node` on the hub.")
@click.option("--name", help="This machine's name in the fleet; from the host name by default.")
@click.option("--no-service", is_flag=True, help="Do not install `link` as a service.")
def join(url: str, code: str, name: str | None, no_service: bool) -> None:
    """Join this machine to a hub.

    URL is the hub's address or its connector URL. `shadowclone-hub pair --node` on the hub's
    machine prints the whole command.
    """
    import trio

    from shadowclone_hub.client.hub_client import join_hub
    from shadowclone_hub.link.link_file import write_link_file

    home = resources.home()
    origin = parse_hub_url(url)
    settings = resources.node_settings()
    name = trimmed(name or settings.read().name).lower()
    if not NODE_NAME.fullmatch(name):
        raise OwnerError(f"{one_line(name)} cannot be a node's name. Give --name {NODE_NAME_RULE}.")
    refuse_if_taken()
    membership = trio.run(join_hub, origin, Secret(code), name)
    write_link_file(home, membership)
    settings.change(name=name)
    say(f"Joined {origin} as {name}.")
    say("A joined machine can start, read and stop clones on every node, as a client can.")
    if not no_service:
        _install_link()
    show_next_step()


@click.command()
@click.option(
    "--config",
    metavar="FILE",
    help="First apply this TOML file's settings, agents and repositories. A machine that has not "
    "joined does so with the secret in SHADOWCLONE_HUB_POOL_SECRET.",
)
def link(config: str | None) -> None:
    """Keep this machine's link to its hub open.

    `join` installs this as a service. It redials for ever, and exits only if the hub no longer
    knows this node or another link has taken its place.

    With --config, or on a pool's member, SIGTERM first saves the clones, which go on later.
    """
    exit_on_signal()
    from shadowclone_hub.cli.running import run_job
    from shadowclone_hub.wiring import ENDING_SECONDS, run_link

    home = resources.home()
    if config is not None:
        from shadowclone_hub.cli.machines.applying import apply_and_join
        from shadowclone_hub.cli.work.typed import typed_path

        apply_and_join(typed_path(config))
    if config is not None or _is_member():
        run_job(Service(home), functools.partial(run_link, home, ends_well=True), ENDING_SECONDS)
    else:
        run_job(Service(home), functools.partial(run_link, home))


@click.command()
def leave() -> None:
    """Revoke this machine's token, and remove its link and its service.

    Its clones and repositories stay. If the hub does not answer, this says what to run there.
    """
    import trio

    from shadowclone_hub.cli.hub.install_service import uninstall
    from shadowclone_hub.cli.machines.revoking import revoke, say_how_to_revoke
    from shadowclone_hub.clones.store import Store
    from shadowclone_hub.link.link_file import read_link_file, remove_link_file
    from shadowclone_hub.node.ending import carry_on

    home = resources.home()
    if not home.link_file.exists():
        raise OwnerError("This machine has not joined a hub, so there is nothing to leave.")
    try:
        membership = read_link_file(home)
    except OwnerError:
        membership = None
    # First, so that a running link ends as one that has left, not as one that was thrown out.
    remove_link_file(home)
    say("Left the hub.")
    if membership:
        revoke(membership)
    else:
        say_how_to_revoke(resources.node_settings().read().name, "link.json was damaged.")
    with contextlib.suppress(OwnerError):  # the next `serve` or `link` does it too
        carry_on(Store(resources.clones_database()))
    if Service(home).is_installed:
        try:
            trio.run(uninstall, Service(home))
        except OwnerError as error:
            raise OwnerError(f"{error} Then run `shadowclone-hub service --remove`.") from None


def _is_member() -> bool:
    """Tell whether this machine has joined a pool."""
    from shadowclone_hub.link.link_file import read_link_file

    try:
        membership = read_link_file(resources.home())
    except (OwnerError, OSError):  # the job reports it, with the status that a service needs
        return False
    return membership is not None and membership.pool is not None


def _install_link() -> None:
    """Install `link` as a service after a join, if this machine has a service manager."""
    import trio

    from shadowclone_hub.cli.hub.install_service import NoManager, install

    try:
        trio.run(install, Service(resources.home()), resources.registry())
    except NoManager:
        say("No service manager answers here, so the link is not installed as a service.")
    except OwnerError as error:
        # The code is spent, so `join` is not the command to repeat.
        raise OwnerError(f"{error}\nThe join stands. Try `shadowclone-hub service`.") from None
