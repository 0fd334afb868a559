"""Wake-ups between processes and threads, so that nothing has to poll quickly.

Each listener keeps a named pipe open in one folder, and `notify` writes a byte to each. A
notification can be missed (as on a full disk), so every wait has a deadline. Only waiting imports
trio, since quick commands notify too.
"""

import contextlib
import errno
import math
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import attrs

# The longest that a missed notification delays anything.
SLOW_POLL_SECONDS = 4.0
# For a listener that cannot count on notifications.
QUICK_POLL_SECONDS = 0.1


def until_slow_poll() -> float:
    """Return the seconds until the next slow poll.

    All of a process's slow polls fall on the same moments, so it wakes once for them all.
    """
    import trio

    return SLOW_POLL_SECONDS - trio.current_time() % SLOW_POLL_SECONDS


@attrs.frozen
class Listener:
    """The waiting end of a `Notifier`, for one task at a time."""

    _descriptor: int | None

    async def wait(self, seconds: float = math.inf) -> None:
        """Return at a notification since the last wait, at the slow poll, or after `seconds`."""
        import trio

        seconds = min(seconds, until_slow_poll())
        if self._descriptor is None:
            await trio.sleep(min(seconds, QUICK_POLL_SECONDS))
            return
        with trio.move_on_after(seconds):
            await trio.lowlevel.wait_readable(self._descriptor)
            with contextlib.suppress(BlockingIOError):
                os.read(self._descriptor, 65536)


@attrs.frozen
class Notifier:
    """Wakes the tasks that listen to one topic, in any process."""

    folder: Path
    topic: str

    def notify(self) -> None:
        """Wake every listener. This never blocks and never fails."""
        try:
            names = os.listdir(self.folder)  # noqa: PTH208 (quicker, and this follows each commit)
        except OSError:
            return
        for name in names:
            if name.startswith(f"{self.topic}."):
                _wake(self.folder / name)

    @contextlib.contextmanager
    def listening(self) -> Iterator[Listener]:
        """Listen during the block. Enter before looking at what may change, to miss nothing."""
        pipe = self.folder / f"{self.topic}.{secrets.token_hex(6)}"
        draft = pipe.with_name(f".{pipe.name}")
        descriptor = None
        with contextlib.ExitStack() as stack:
            stack.callback(_remove, draft, pipe)
            with contextlib.suppress(OSError):
                self.folder.mkdir(mode=0o700, exist_ok=True)
                os.mkfifo(draft, 0o600)
                opened = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
                stack.callback(os.close, opened)
                # Named only now, since `notify` removes a pipe that nobody has open.
                draft.rename(pipe)
                descriptor = opened
            yield Listener(descriptor)


def _wake(pipe: Path) -> None:
    """Write a byte to a listener's pipe, or remove that if its process has died."""
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            _remove(pipe)
        return
    with contextlib.suppress(OSError):  # a full pipe has woken its listener already
        os.write(descriptor, b"!")
    os.close(descriptor)


def _remove(*pipes: Path) -> None:
    for pipe in pipes:
        with contextlib.suppress(OSError):
            pipe.unlink()
