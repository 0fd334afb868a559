"""How `serve` and `link` run: with a log, until a signal, by hand or as a service."""

import contextlib
import logging
import logging.handlers
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from io import TextIOWrapper
from pathlib import Path

import trio

from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.environment import (
    FINAL_STATUS_VARIABLE,
    SERVICE_VARIABLE,
    lending_environment,
)
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.home import private
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.system.service import Service

log = logging.getLogger(__name__)

_TAKEOVER_SECONDS = 1
_LOG_BYTES = 5 * 1024 * 1024
# macOS may refuse the first, although it reports no hard limit. launchd starts us with 256.
_OPEN_FILES = (65536, 10240)
_STOP_SECONDS = 4


def run_job(service: Service, job: Callable[[], Awaitable[object]], grace: float = 0) -> None:
    """Run a home's `serve` or `link` until a signal, after which it may take `grace` seconds."""
    service.home.create()

    async def lending_job() -> None:
        with lending_environment(service.home):
            await job()

    # Both are taken out, so that no child has them.
    final_status = int(os.environ.pop(FINAL_STATUS_VARIABLE, "1"))
    if os.environ.pop(SERVICE_VARIABLE, None) != service.name:
        return run_until_signal(lending_job, service.log_file, grace)

    async def when_free() -> None:
        """Wait until no `serve` or `link` that was started by hand runs, and then run the job."""
        # What the manager sets is newer, such as the socket of this boot's ssh agent.
        os.environ.update(service.recorded_environment() | dict(os.environ))
        if is_held(service.lock):
            log.info("waiting for the `%s` that was started by hand to end", service.job)
        while is_held(service.lock):
            await trio.sleep(_TAKEOVER_SECONDS)
        await lending_job()

    try:
        return run_until_signal(when_free, service.log_file, grace)
    except Exception as errors:
        error = first_of(errors)
        log.error("stopped: %s", error, exc_info=None if isinstance(error, OwnerError) else error)
        sys.exit(os.EX_TEMPFAIL if _may_pass(error, service) else final_status)


def _may_pass(error: BaseException, service: Service) -> bool:
    """Say whether the service manager should try again after this error."""
    if isinstance(error, StorageError | ProgramFailed) or not isinstance(error, OwnerError):
        return True
    return is_held(service.lock)  # one that was started by hand came first


def run_until_signal(
    work: Callable[[], Awaitable[object]], log_file: Path, grace: float = 0
) -> None:
    """Start the log, and run `work` until it ends or SIGTERM or Ctrl-C comes."""
    _start_log(log_file)
    allow_many_connections()
    trio.run(_until_signal, work, grace + _STOP_SECONDS)


async def _until_signal(work: Callable[[], Awaitable[object]], stop_seconds: float) -> None:
    async def work_then_stop() -> None:
        await work()
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work_then_stop)
            await anext(signals)
            _exit_after(stop_seconds)
            nursery.cancel_scope.cancel()


def _exit_after(seconds: float) -> None:
    """End the process after this long, whatever still runs.

    A thread cannot be cancelled, and may be stuck. What is stored survives even a kill.
    """
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()


class _OneLine(logging.Formatter):
    """Formats each log message as one harmless line, after its time."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{when} {level}{one_line(record.message, 1000)}"

    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


class _PrivateFile(logging.handlers.RotatingFileHandler):
    """A rotating log file that only its owner can read."""

    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=private)


def _start_log(log_file: Path) -> None:
    logging.raiseExceptions = False  # a full disk is no reason for a traceback
    in_file = _PrivateFile(log_file, "a", _LOG_BYTES, backupCount=1)
    handlers: list[logging.Handler] = [logging.StreamHandler(), in_file]
    for handler in handlers:
        handler.setFormatter(_OneLine())
    logging.basicConfig(level=logging.ERROR, handlers=handlers)
    logging.getLogger("shadowclone_hub").setLevel(logging.INFO)


def allow_many_connections() -> None:
    """Raise this process's limit on open files as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for most in _OPEN_FILES:
        wanted = most if hard == resource.RLIM_INFINITY else min(hard, most)
        with contextlib.suppress(ValueError):
            if soft != resource.RLIM_INFINITY and soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
