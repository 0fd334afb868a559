"""The CPU time of this process with all its descendants, on Linux.

Call `adopt_orphans` first, so that the time of a process whose parent has ended is counted too.
"""

import contextlib
import resource
import time

import psutil

from shadowclone_hub.clones.launcher import FORK_SERVER_MODULE

# The one descendant that stays, and whose children the runners are.
_fork_servers = []


def used():
    """Return the seconds that this process and its descendants have used so far."""
    ended = _used_by_ended()
    return ended + _used_by(psutil.Process().children(recursive=True))


def used_at_rest():
    """Return the same more cheaply, when nothing else has run since `wait_for_all`."""
    return _used_by_ended() + _used_by(_fork_servers)


def cost_of(action, *arguments):
    """Return the seconds that an action takes, which leaves no process running."""
    began = used_at_rest()
    action(*arguments)
    return used_at_rest() - began


def wait_for_all(node):
    """Wait until every descendant has ended, but for the fork server."""
    while True:
        children = psutil.Process().children()
        _fork_servers[:] = filter(_is_fork_server, children)
        others = [child for child in children if child not in _fork_servers]
        others += [runner for server in _fork_servers for runner in server.children()]
        if others:
            psutil.wait_procs(others)
        elif node.store.active():  # its runner is not forked yet
            time.sleep(0.05)
        else:
            return


def _is_fork_server(process):
    with contextlib.suppress(psutil.Error):
        return FORK_SERVER_MODULE in process.cmdline()
    return False


def _used_by_ended():
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


def _used_by(processes):
    seconds = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            times = process.cpu_times()
            # This is `clock_getcpuclockid`, since /proc counts in steps of 10 ms.
            seconds += time.clock_gettime(~process.pid << 3 | 2)
            seconds += times.children_user + times.children_system
    return seconds
