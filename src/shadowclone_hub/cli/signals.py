"""Ending on a signal during start-up. It is apart from `running`, whose imports are slow."""

import functools
import signal
import sys

import click


def exit_on_signal() -> None:
    """Make SIGTERM and Ctrl-C end the current command with status 0, until trio takes over."""
    for number in (signal.SIGINT, signal.SIGTERM):
        earlier = signal.signal(number, lambda *_: sys.exit(0))
        click.get_current_context().call_on_close(functools.partial(signal.signal, number, earlier))
