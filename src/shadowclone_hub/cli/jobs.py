"""How `serve` and `link` behave when a service manager has started them."""

import logging
import os
import sys
from collections.abc import Awaitable, Callable

import trio

from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.cli.running import run_until_signal
from shadowclone_hub.system.service import SERVICE_VARIABLE, Service

log = logging.getLogger(__name__)

_TAKEOVER_SECONDS = 0.5


def run_job(service: Service, job: Callable[[], Awaitable[object]]) -> None:
    """Run a home's `serve` or `link` until a signal, by hand or as its service."""
    service.home.create()
    if os.environ.pop(SERVICE_VARIABLE, None) != service.name:
        return run_until_signal(job, service.log_file)

    async def when_free() -> None:
        # What the manager sets is newer, such as the socket of this boot's ssh agent.
        os.environ.update(service.recorded_environment() | dict(os.environ))
        if is_held(service.lock):
            log.info("waiting for the `%s` that was started by hand to end", service.job)
        while is_held(service.lock):
            await trio.sleep(_TAKEOVER_SECONDS)
        await job()

    try:
        return run_until_signal(when_free, service.log_file)
    except Exception as error:
        sys.exit(_report(first_of(error)))


def _report(error: BaseException) -> int:
    """Log why the job ended. Exit 1 says that starting a link again would not help."""
    log.error("stopped: %s", error, exc_info=None if isinstance(error, OwnerError) else error)
    lasting = isinstance(error, OwnerError) and not isinstance(error, StorageError)
    return 1 if lasting else os.EX_TEMPFAIL
