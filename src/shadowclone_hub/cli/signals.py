"""Apart from `running`, so that it takes effect before the slow imports."""

import functools
import signal
import sys

import click


def exit_on_signal() -> None:
    """Until trio takes over, SIGTERM and Ctrl-C end the current command with status 0."""
    for number in (signal.SIGINT, signal.SIGTERM):
        earlier = signal.signal(number, lambda *_: sys.exit(0))
        click.get_current_context().call_on_close(functools.partial(signal.signal, number, earlier))
