"""What a hub and a joined node both stand on: the disk, databases, service, container, sleep."""

import os
import shutil
from collections.abc import Mapping, Sequence

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.doctor.findings import Note
from shadowclone_hub.sandbox import why_unavailable
from shadowclone_hub.system.awake import why_not_kept_awake
from shadowclone_hub.system.idle_sleep import idle_sleep
from shadowclone_hub.system.managers import manager_of
from shadowclone_hub.system.protected import service_warnings
from shadowclone_hub.system.service import Service

# Room for a workspace or two, and for saving those that exist.
LEAST_FREE_BYTES = 500_000_000


async def check_disk(home: Home) -> str:
    """Check that the home's disk has room for clones."""
    home.create()
    free = shutil.disk_usage(home.root).free
    if free < LEAST_FREE_BYTES:
        raise OwnerError(
            f"Only {free / 1e6:.0f} MB are free for {home.root}. Free some space; "
            "`shadowclone-hub config set keep-days 1` removes saved workspaces sooner."
        )
    return f"{free / 1e9:.1f} GB free"


async def check_databases(home: Home) -> str:
    """Check each database for damage."""
    with open_clones_database(home) as db:
        db.verify()
    if not home.link_file.exists():
        with open_hub_database(home) as db:
            db.verify()
    return "whole"


async def check_service(service: Service) -> str | Note:
    """Check that the service is running, outlasts a logout, and has a current file."""
    if not (service.is_installed or service.is_advisable):
        return f"none; whatever starts `{service.job}` here must also keep it running"
    if not service.is_installed:
        return Note("Not installed. `shadowclone-hub service` keeps this running after a reboot.")
    service.recorded_environment()  # raises if it is missing or damaged
    manager = manager_of(service)
    if cause := await manager.why_unavailable():
        return Note(f"Installed, but its manager does not answer in this shell ({cause}).")
    if not await manager.is_running():
        raise OwnerError(
            f"It is installed but not running; the end of {service.log_file} may say why. "
            "Start it with `shadowclone-hub service`."
        )
    if await manager.lacks_lingering():
        raise OwnerError(
            "It ends at logout, with its clones, and does not start at boot. "
            "Run `sudo loginctl enable-linger $USER`."
        )
    if await trio.Path(service.file).read_bytes() != manager.definition().encode():
        return Note(
            "Its file is not the one that this installation writes. "
            "`shadowclone-hub service` renews it."
        )
    return f"running as {service.name}; the checks below use its environment"


async def check_folders(home: Home, repositories: Sequence[str]) -> str | Note:
    """Check that nothing the service reads is in a folder that macOS protects."""
    if warnings := service_warnings(home, repositories):
        return Note("\n".join(warnings))
    return "none is in a place that macOS keeps from a service"


async def check_container(environ: Mapping[str, str]) -> str | Note:
    """Check that the container around this node lets the sandbox start."""
    if cause := await why_unavailable(environ):
        return Note(cause)
    return "lets the sandbox start"


async def check_sleep(keep_awake: bool) -> str | Note:
    """Check whether this machine sleeps when idle, and whether a clone can keep it awake."""
    notes = []
    if sleep := await idle_sleep():
        notes.append(
            f"This machine sleeps after {sleep.minutes:.0f} idle minutes, and then no client can "
            f"reach it. To keep it up on mains power, run `{sleep.off_switch}`."
        )
    if not keep_awake:
        notes.append(
            "It may sleep while a clone works: `shadowclone-hub config set keep-awake on`."
        )
    elif cause := await why_not_kept_awake(os.environ):
        notes.append(f"A clone cannot keep it awake ({cause}). If it ever sleeps, turn that off.")
    return Note("\n".join(notes)) if notes else "a working clone keeps this machine awake"
