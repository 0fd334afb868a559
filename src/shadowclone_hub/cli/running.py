"""What the commands that stay running share: a log, and a clean end on a signal."""

import contextlib
import gc
import logging
import logging.handlers
import os
import resource
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from io import TextIOWrapper
from pathlib import Path

import trio

from shadowclone_hub.base.home import private
from shadowclone_hub.base.text import harmless, one_line

_LOG_BYTES = 5 * 1024 * 1024
_OPEN_FILES = 65536
_STOP_SECONDS = 4
# Python's own threshold is less than a few calls in progress hold, so it would scan them in vain.
_OBJECTS_PER_COLLECTION = 10_000


def run_until_signal(work: Callable[[], Awaitable[object]], log_file: Path) -> None:
    _start_log(log_file)
    allow_many_connections()
    _collect_garbage_less_often()
    trio.run(_until_signal, work)


async def _until_signal(work: Callable[[], Awaitable[object]]) -> None:
    async def work_then_stop() -> None:
        await work()
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work_then_stop)
            await anext(signals)
            _exit_after(_STOP_SECONDS)
            nursery.cancel_scope.cancel()


def _exit_after(seconds: float) -> None:
    """A thread cannot be cancelled, and may be stuck. What is stored survives even a kill."""
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{when} {level}{one_line(record.message, 1000)}"

    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


class _PrivateFile(logging.handlers.RotatingFileHandler):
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


def _collect_garbage_less_often() -> None:
    gc.collect()
    gc.freeze()  # what was imported stays for good
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
