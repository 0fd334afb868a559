"""Which checks a home gets."""

import os
from collections.abc import Mapping
from functools import partial

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.environment import node_environment
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.doctor import machine
from shadowclone_hub.doctor.caps import check_caps
from shadowclone_hub.doctor.clones import clone_checks
from shadowclone_hub.doctor.findings import Diagnosis, Inspection, Verdict, run_all
from shadowclone_hub.doctor.hub import hub_checks
from shadowclone_hub.doctor.link import check_link
from shadowclone_hub.sandbox import container_advice
from shadowclone_hub.system import service


async def examine(home: Home) -> list[Diagnosis]:
    """Run every check that applies to this home, and return the findings in order."""
    groundwork = [
        Inspection("disk", partial(machine.check_disk, home)),
        Inspection("databases", partial(machine.check_databases, home)),
    ]
    disk, databases = await run_all(groundwork)
    if databases.verdict is Verdict.BROKEN:  # every other check reads them
        return [disk, databases]
    with open_clones_database(home) as clones_db:
        registry = Registry(clones_db, _environment_of_clones(home))
        checks = _node_checks(home, registry, Settings(clones_db, NodeSettings).read())
        if home.link_file.exists():
            findings = await run_all([Inspection("link", partial(check_link, home)), *checks])
        else:
            with open_hub_database(home) as hub_db:
                findings = await run_all([*hub_checks(home, Authority(hub_db)), *checks])
    return [*findings, disk, databases]


def _node_checks(home: Home, registry: Registry, settings: NodeSettings) -> list[Inspection]:
    """List the checks that a hub and a joined node both get."""
    checks = [Inspection("service", partial(machine.check_service, service.Service(home)))]
    if service.ON_MACOS:
        paths = [repository.path for repository in registry.repositories()]
        checks.append(Inspection("folders", partial(machine.check_folders, home, paths)))
    # A sandboxed repository has a check of its own, which says the same.
    is_covered = any(each.mode is Mode.SANDBOXED for each in registry.repositories())
    if container_advice() and not is_covered:
        checks.append(Inspection("container", partial(machine.check_container, registry.environ)))
    return [
        *checks,
        Inspection("sleep", partial(machine.check_sleep, settings.keep_awake)),
        *clone_checks(home, registry),
        Inspection("caps", partial(check_caps, registry.environ)),
    ]


def _environment_of_clones(home: Home) -> Mapping[str, str]:
    """Return the environment that a clone would get.

    A running hub or link gives clones its own, whichever shell starts them.
    """
    is_running = is_held(home.serve_lock) or is_held(home.link_lock)
    return node_environment(home) if is_running and home.environment_file.exists() else os.environ
