"""`doctor`: what is broken, and the command that fixes it."""

import contextlib
import os
from typing import TYPE_CHECKING

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import harmless
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option, print_json
from shadowclone_hub.system.service import Service

if TYPE_CHECKING:
    from shadowclone_hub.doctor.findings import Diagnosis

_COLOURS = {"ok": "green", "note": "yellow", "broken": "red"}
_VERDICT_WIDTH = 8
# How a shell finds its service manager, which sets these for the service too.
_OF_THE_SESSION = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check each link from your phone to a clone, and say how to fix it.

    Agents and repositories are checked in the environment of the running hub or link, or else
    of the installed service.
    Exits 1 if anything is broken.
    """
    import trio

    from shadowclone_hub.doctor.checkup import examine
    from shadowclone_hub.doctor.findings import Verdict

    home = resources.home()
    _see_as(Service(home))
    findings = trio.run(examine, home)
    if as_json:
        print_json(findings)
    else:
        _print(findings)
    if broken := [each.check for each in findings if each.verdict is Verdict.BROKEN]:
        raise OwnerError(f"Broken: {', '.join(broken)}. Fix from the top, and run this again.")


def _see_as(service: Service) -> None:
    """Take on the installed service's environment, so that the checks see what it sees."""
    if service.is_installed:
        with contextlib.suppress(OwnerError):  # the service's own check reports it
            recorded = service.recorded_environment()
            for name in os.environ.keys() - _OF_THE_SESSION:
                del os.environ[name]
            os.environ.update(recorded)


def _print(findings: list["Diagnosis"]) -> None:
    width = max(len(harmless(each.check)) for each in findings) + 2
    for each in findings:
        verdict = click.style(each.verdict.ljust(_VERDICT_WIDTH), fg=_COLOURS[each.verdict])
        detail = harmless(each.detail).replace("\n", "\n".ljust(1 + _VERDICT_WIDTH + width))
        click.echo(f"{verdict}{harmless(each.check).ljust(width)}{detail}")
