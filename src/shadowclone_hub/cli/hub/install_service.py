"""Installs and removes a home's service, for `service`, `join` and `leave`."""

import contextlib

import trio

from shadowclone_hub.base.environment import record_environment
from shadowclone_hub.base.errors import OwnerError, UpgradeDue
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.schema import open_unmigrated
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.upgrade import drain, require_no_open_clone
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.clones.variables import variables_to_store
from shadowclone_hub.system.managers import Manager, manager_of
from shadowclone_hub.system.protected import service_warnings
from shadowclone_hub.system.service import Service

START_SECONDS = 30


class NoManager(OwnerError):
    """No service manager answers for this user."""


async def install(service: Service, registry: Registry) -> None:
    """Write the service's file and environment, restart it, and wait until it runs."""
    manager = await _manager(service)
    definition = manager.definition()
    _record_environment(service, registry)
    service.file.parent.mkdir(parents=True, exist_ok=True)
    write_private(service.file, definition)
    service.file.chmod(0o644)  # systemd warns of any other mode, and it holds no secret
    await manager.stop()
    by_hand = is_held(service.lock)
    if not by_hand:
        # The job renews this only after it is up. Until then, `doctor` and any new clone would
        # get the keys of the job that just ended.
        record_environment(service.home, variables_to_store(registry, registry.installed_agents()))
    await manager.start()
    say(f"Installed {service.file}. Its log is {service.log_file}.")
    for warning in service_warnings(service.home, (each.path for each in registry.repositories())):
        warn(warning)
    if await manager.lacks_lingering():
        warn(
            "Logging out will end the service and its clones, and it will not start at boot. "
            "Run `sudo loginctl enable-linger $USER`."
        )
    if by_hand:
        say(f"Press Ctrl-C where `{service.job}` is running, and the service takes over.")
    else:
        await _until_running(service)
        say(f"`{service.job}` is running in the background.")


async def upgrade_under_service(service: Service) -> None:
    """Migrate a home of an earlier format, if this is one.

    The earlier release's service is stopped first, since it would go on writing.
    """
    home = service.home
    with open_unmigrated(home) as db:
        if db.is_migrated:
            return
        require_no_open_clone(home, db)
        if service.is_installed:
            await (await _manager(service)).stop()
        if is_held(service.lock):
            raise UpgradeDue(
                f"The earlier release's `{service.job}` was started by hand. Press Ctrl-C there, "
                "and run `shadowclone-hub service` again. Its clones go on meanwhile."
            )
        await trio.to_thread.run_sync(drain, home, db, say, abandon_on_cancel=True)


async def uninstall(service: Service) -> None:
    """Stop and remove the service, and forget its environment."""
    await (await _manager(service)).remove()
    service.forget_environment()
    say("Removed the service. Clones that were working go on.")


async def _manager(service: Service) -> Manager:
    """Return the service's manager, or raise `NoManager`."""
    manager = manager_of(service)
    if cause := await manager.why_unavailable():
        raise NoManager(
            f"No service manager answers for this user ({cause}).\nLog in as this user, not "
            f"through su or sudo, or keep `shadowclone-hub {service.job}` running some other way."
        )
    return manager


def _record_environment(service: Service, registry: Registry) -> None:
    """Store this shell's variables for the service, and warn of those that it loses."""
    before: dict[str, str] = {}
    with contextlib.suppress(OwnerError):
        before = service.recorded_environment()
    service.record_environment(variables_to_store(registry, registry.agents()))
    if lost := before.keys() - service.recorded_environment().keys():
        warn(
            f"The service no longer has {choices(lost)}. If it needs one of these, set it in this "
            "shell and run `shadowclone-hub service` again."
        )


async def _until_running(service: Service) -> None:
    ready = service.lock if service.is_link else service.home.listening_lock
    with trio.move_on_after(START_SECONDS):
        while not is_held(ready):
            await trio.sleep(0.1)
        return
    raise OwnerError(
        f"The service has not come up in {START_SECONDS} s. The end of {service.log_file} says "
        "why, or `shadowclone-hub doctor` does."
    )
