"""Which checks a home gets."""

from collections.abc import Mapping
from functools import partial

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database, open_hub_database
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.clones.store.registry import Registry
from shadowclone_hub.doctor import machine
from shadowclone_hub.doctor.clones import clone_checks
from shadowclone_hub.doctor.findings import Finding, Inspection, Verdict, run_all
from shadowclone_hub.doctor.hub import hub_checks
from shadowclone_hub.doctor.link import check_link
from shadowclone_hub.system import service


async def examine(home: Home, environ: Mapping[str, str]) -> list[Finding]:
    """`environ` is what this machine's clones are given."""
    groundwork = [
        Inspection("disk", partial(machine.check_disk, home)),
        Inspection("databases", partial(machine.check_databases, home)),
    ]
    disk, databases = await run_all(groundwork)
    if databases.verdict is Verdict.BROKEN:  # every other check reads them
        return [disk, databases]
    with open_clones_database(home) as clones_db:
        registry, settings = Registry(clones_db, environ), Settings(clones_db, NodeSettings).read()
        paths = [repository.path for repository in registry.repositories()]
        checks = [
            Inspection("service", partial(machine.check_service, service.Service(home))),
            *[Inspection("folders", partial(machine.check_folders, home, paths))]
            * service.ON_MACOS,
            Inspection("sleep", partial(machine.check_sleep, settings.keep_awake)),
            *clone_checks(home, registry),
        ]
        if home.link_file.exists():
            findings = await run_all([Inspection("link", partial(check_link, home)), *checks])
        else:
            with open_hub_database(home) as hub_db:
                findings = await run_all([*hub_checks(home, Authority(hub_db)), *checks])
    return [*findings, disk, databases]
