"""The node that a terminal command calls, of which it loads only what its calls need."""

import functools
from typing import TYPE_CHECKING

import click

from shadowclone_hub.cli import resources
from shadowclone_hub.client.reader import HubReader
from shadowclone_hub.model.calls import Call
from shadowclone_hub.model.results import Result

if TYPE_CHECKING:
    from shadowclone_hub.client.forwarder import Forwarder
    from shadowclone_hub.model.node import Report


class TerminalNode:
    """Makes blocking calls: a plain read straight to the hub, and the rest by the forwarder."""

    def __init__(self) -> None:
        self._reader = HubReader(resources.home())
        click.get_current_context().call_on_close(self._reader.close)

    def call(self, call: Call) -> Result:
        """Carry out a call, or raise `Refusal`."""
        return self._reader.read(call) or self._forward(call)

    def report(self) -> "Report":
        """Return this machine's own state."""
        return self._forwarder.machine.report()

    def _forward(self, call: Call) -> Result:
        import trio

        from shadowclone_hub.client.opening import LOCAL_CALLER

        return trio.run(self._forwarder.call, call, LOCAL_CALLER)

    @functools.cached_property
    def _forwarder(self) -> "Forwarder":
        from shadowclone_hub.client.opening import open_forwarder

        return open_forwarder(resources.home(), lazily=True)
