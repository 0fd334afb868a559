"""What a clone may take of the machine, in every mode, so that the hub and its runner go on."""

import contextlib
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

import attrs

# Threads count as processes, here and in the kernel.
MOST_PROCESSES_IN_A_SANDBOX = 4096
_CLONES_SHARE = 0.75  # of each limit on processes
_OOM_HANDICAP = 500  # in thousandths of the memory
_HIGHEST_OOM_SCORE = 1000
_OOM_SCORE = Path("/proc/self/oom_score_adj")
_KERNEL_LIMITS = (Path("/proc/sys/kernel/pid_max"), Path("/proc/sys/kernel/threads-max"))
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


@attrs.frozen
class Caps:
    """The limits under which a clone's processes start."""

    # A clone starts no process while its user has this many. So it caps all clones together.
    processes: int
    oom_score: int | None  # None where the kernel has no such thing

    @property
    def processes_in_a_sandbox(self) -> int:
        """The cap for one sandbox. In a user namespace, the kernel counts its processes alone."""
        return min(MOST_PROCESSES_IN_A_SANDBOX, self.processes // 2)

    @property
    def launcher(self) -> list[str]:
        """The words to put before a command. `doctor` says if a cap does not hold.

        Not a `preexec_fn`, which can hang in a process that has threads.
        """
        steps = [f"ulimit -u {self.processes} || ulimit -p {self.processes}"]  # dash has only -p
        if self.oom_score is not None:
            steps.append(f"echo {self.oom_score} > {_OOM_SCORE}")
        return ["/bin/sh", "-c", f'{{ {"; ".join(steps)}; }} 2> /dev/null; exec "$@"', "sh"]


def current_caps() -> Caps:
    """Work out the caps for a clone that this process starts."""
    processes = min(_ceilings())
    if sys.platform != "linux":
        return Caps(processes, None)
    return Caps(processes, min(int(_OOM_SCORE.read_text()) + _OOM_HANDICAP, _HIGHEST_OOM_SCORE))


def memory_share(share: float) -> int:
    """Return a share of the machine's memory in bytes, rounded down to whole MiB."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(total * share) >> 20 << 20


def _ceilings() -> Iterator[int]:
    """Yield the clones' share of each limit on processes that holds here."""
    own_limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if own_limit == resource.RLIM_INFINITY:
        own_limit = sys.maxsize
    limits = [own_limit, *filter(None, map(_number_in, _KERNEL_LIMITS))]
    yield int(min(limits) * _CLONES_SHARE)
    # systemd gives a service far fewer than its user may have, and so does a container.
    found = {group: _number_in(group / "pids.max") for group in _own_groups()}
    groups = [(group, most) for group, most in found.items() if most]
    users = _tasks_of_this_user() if groups else 0
    for group, most in groups:
        elsewhere = max(users - (_number_in(group / "pids.current") or 0), 0)
        yield elsewhere + int(most * _CLONES_SHARE)


def _own_groups() -> Iterator[Path]:
    """Yield the control groups that may count this process, of either version."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "pids"):
            path = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / each for each in (path, *path.parents))


def _tasks_of_this_user() -> int:
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended
            found = (process / "task").stat()
            if found.st_uid == os.getuid():
                count += found.st_nlink - 2  # a hard link for each thread
    return count


def _number_in(file: Path) -> int | None:
    try:
        return int(file.read_text())
    except (OSError, ValueError):  # absent, or "max"
        return None
