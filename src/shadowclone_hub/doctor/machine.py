"""What a hub and a joined node both stand on: the disk, the databases and the service."""

import shutil

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database, open_hub_database
from shadowclone_hub.doctor.checks import Note
from shadowclone_hub.system.managers import manager_of
from shadowclone_hub.system.service import Service

# Room for a workspace or two, and for saving those that exist.
LEAST_FREE_BYTES = 500_000_000


async def check_disk(home: Home) -> str:
    home.create()
    free = shutil.disk_usage(home.root).free
    if free < LEAST_FREE_BYTES:
        raise OwnerError(
            f"Only {free / 1e6:.0f} MB are free for {home.root}. Free some space; "
            "`shadowclone-hub config set keep-days 1` removes saved workspaces sooner."
        )
    return f"{free / 1e9:.1f} GB free"


async def check_databases(home: Home) -> str:
    openers = [open_clones_database] + [open_hub_database] * (not home.link_file.exists())
    for open_database in openers:
        with open_database(home) as db:
            db.verify()
    return "whole"


async def check_service(service: Service) -> str | Note:
    if not service.is_installed:
        return Note("Not installed. `shadowclone-hub service` keeps this running after a reboot.")
    service.recorded_environment()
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
