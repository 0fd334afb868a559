"""A cap on a clone's memory: a control group of its own, from the user's systemd."""

import os
import shutil
import sys

from shadowclone_hub.base.programs import Command, quick_output
from shadowclone_hub.sandbox.caps import CGROUPS, OWN_CGROUPS, memory_share
from shadowclone_hub.sandbox.policy import Variables

# It runs in a new scope. If that has the cap, it says so, and takes in the given processes.
_TRIAL = """
import sys
groups, own_groups, cap, *pids = sys.argv[1:]
group = groups + open(own_groups).read().partition("0::")[2].strip()
if open(group + "/memory.max").read().strip() == cap:
    print("capped")
    try:
        for pid in pids:
            open(group + "/cgroup.procs", "wb", buffering=0).write(pid.encode())
    except OSError:
        print("refused")
"""


def most_memory() -> int:
    """Return the cap on one clone's memory, in bytes."""
    return memory_share(3 / 4)


def with_memory_cap(argv: list[str], environ: Variables) -> list[str]:
    """Put a runner's command under the cap, if this machine can keep one. This blocks.

    The runner keeps its pid and its descriptors.
    """
    if any("$" in word for word in argv):  # which some versions of systemd-run would expand
        return argv
    return [*scope(environ), *argv]


def join_memory_cap(environ: Variables) -> bool:
    """Move this process under the cap. False if there is one that only a new program can get.

    That is so outside the user's own systemd, as in a login over SSH.
    """
    return "refused" not in _try(_scope_words(environ), environ, str(os.getpid()))


def scope(environ: Variables) -> list[str]:
    """Return the words that run a command under the cap, or none if a trial does not show it.

    systemd also accepts a cap that it cannot keep.
    """
    words = _scope_words(environ)
    return words if "capped" in _try(words, environ) else []


def _scope_words(environ: Variables) -> list[str]:
    program = shutil.which("systemd-run", path=environ.get("PATH", ""))
    if not (program and environ.get("XDG_RUNTIME_DIR")):
        return []
    words = [program, "--user", "--scope", "--quiet", "--collect"]
    words += [f"--property=MemoryMax={most_memory()}"]
    words += [f"--property=MemorySwapMax={memory_share(1 / 4)}"]
    # Or systemd ends the runner too when the kernel kills one of the clone's processes.
    return [*words, "--property=Delegate=yes", "--"]


def _try(words: list[str], environ: Variables, *pids: str) -> list[str]:
    """Run the trial in a scope, and return the words that it prints."""
    if not words:
        return []
    arguments = [str(CGROUPS), str(OWN_CGROUPS), str(most_memory()), *pids]
    trial = Command([*words, sys.executable, "-IS", "-c", _TRIAL, *arguments], environ)
    return quick_output(trial).split()
