"""The one thing to do next, from a new home to a hub that can be left alone."""

from collections.abc import Iterator
from typing import Self

import attrs
import click

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.text import harmless
from shadowclone_hub.cli import resources
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.system.service import Service


@attrs.frozen
class SetUpStep:
    """One step of set-up, and the command that takes it."""

    words: str
    command: str | None = None  # after the program's name

    def show(self) -> None:
        """Print the step after "Next:"."""
        click.echo(f"\n{click.style('Next:', bold=True)} {harmless(self.words)}")
        if self.command:
            click.secho(f"  shadowclone-hub {self.command}", fg="cyan")


ALL_SET = SetUpStep("ask your client to start a clone. Set-up is complete.")

_ADD_REPOSITORY = SetUpStep("add a repository for clones to work on.", "repo add PATH")
_INSTALL_SERVICE = SetUpStep("keep it running in the background, also after a reboot.", "service")


@attrs.frozen
class Guide:
    """Works out the next step of set-up from the state of a home."""

    home: Home
    registry: Registry
    authority: Authority | None  # a joined node has none

    @classmethod
    def open(cls) -> Self:
        """Make the guide for the current home."""
        home = resources.home()
        authority = None if home.link_file.exists() else resources.authority()
        return cls(home, resources.registry(), authority)

    def next_step(self) -> SetUpStep:
        """Return the first step that is still to do, or `ALL_SET`."""
        steps = self._hub_steps(self.authority) if self.authority else self._node_steps()
        return next(steps, ALL_SET)

    def _hub_steps(self, authority: Authority) -> Iterator[SetUpStep]:
        settings = authority.settings.read()
        installed = Service(self.home).is_installed
        if settings.tailscale_port not in (None, settings.port):
            yield SetUpStep(
                f"move Tailscale to the hub. It still publishes port {settings.tailscale_port}.",
                "expose --tailnet" if settings.exposure == "tailnet" else "expose",
            )
        if settings.locked:
            yield SetUpStep("when it is safe, let your clients in again.", "unlock")
        if not self.registry.repositories() and not authority.nodes.members():
            yield _ADD_REPOSITORY
        if not is_held(self.home.serve_lock):
            yield SetUpStep("start the hub.", "service" if installed else "serve")
        if settings.public_url is None:
            yield SetUpStep("give the hub an address that your phone can reach.", "expose")
        if not any(client.active for client in authority.approved_clients()):
            board = f"\nOr open the board, {settings.board_url}." if settings.board else ""
            yield SetUpStep(
                f"add {settings.connector_url} as a custom connector in Claude, on the web or "
                f"Desktop.{board}\nYou will be asked for a pairing code. Get one with:",
                "pair",
            )
        if not self.home.notify_file.exists():
            yield SetUpStep("get a push when a clone waits for you or ends.", "notify")
        if not installed and Service(self.home).is_advisable:
            yield _INSTALL_SERVICE

    def _node_steps(self) -> Iterator[SetUpStep]:
        installed = Service(self.home).is_installed
        if not is_held(self.home.link_lock):
            link = "link --config FILE" if self.home.applied_file.exists() else "link"
            yield SetUpStep("start the link to the hub.", "service" if installed else link)
        if not self.registry.repositories():
            yield _ADD_REPOSITORY
        if not installed and Service(self.home).is_advisable:
            yield _INSTALL_SERVICE


def show_next_step() -> None:
    """Print the current home's next step of set-up."""
    Guide.open().next_step().show()
