"""The CPU time of this process with all its descendants, on Linux.

Call `adopt_orphans` first, so that a runner's time is counted as a child's.
"""

import contextlib
import os
import resource
import time

import psutil


def used():
    """Return the seconds that this process and its descendants have used so far."""
    ended = used_by_ended()
    return ended + _used_by_living()


def used_by_ended():
    """Return the seconds of this process, and of its descendants that have ended."""
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


def cost_of(action, *arguments):
    """Return the seconds that an action takes, which leaves no process running."""
    began = used_by_ended()
    action(*arguments)
    return used_by_ended() - began


def wait_for_all():
    """Wait until every descendant has ended."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _used_by_living():
    seconds = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            times = process.cpu_times()
            # This is `clock_getcpuclockid`, since /proc counts in steps of 10 ms.
            seconds += time.clock_gettime(~process.pid << 3 | 2)
            seconds += times.children_user + times.children_system
    return seconds
