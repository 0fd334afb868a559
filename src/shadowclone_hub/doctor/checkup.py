"""Which checks a home gets."""

from functools import partial

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database, open_hub_database
from shadowclone_hub.clones.store.registry import Registry
from shadowclone_hub.doctor import machine
from shadowclone_hub.doctor.checks import Check, Finding, Verdict, run_all
from shadowclone_hub.doctor.clones import clone_checks
from shadowclone_hub.doctor.hub import hub_checks
from shadowclone_hub.doctor.link import check_link
from shadowclone_hub.system.service import Service


async def examine(home: Home) -> list[Finding]:
    groundwork = [
        Check("disk", partial(machine.check_disk, home)),
        Check("databases", partial(machine.check_databases, home)),
    ]
    disk, databases = await run_all(groundwork)
    if databases.verdict is Verdict.BROKEN:  # every other check reads them
        return [disk, databases]
    with open_clones_database(home) as clones_db:
        checks = [
            Check("service", partial(machine.check_service, Service(home))),
            *clone_checks(Registry(clones_db)),
        ]
        if home.link_file.exists():
            findings = await run_all([Check("link", partial(check_link, home)), *checks])
        else:
            with open_hub_database(home) as hub_db:
                findings = await run_all([*hub_checks(home, Authority(hub_db)), *checks])
    return [*findings, disk, databases]
