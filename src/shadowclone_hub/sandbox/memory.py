"""A cap on a clone's memory: a control group of its own, from the user's systemd."""

import shutil
import sys

from shadowclone_hub.base.programs import Command, quick_output
from shadowclone_hub.sandbox.caps import CGROUPS, OWN_CGROUPS, memory_share
from shadowclone_hub.sandbox.policy import Variables

_READ_BACK = """
import pathlib, sys
group = pathlib.Path(sys.argv[2]).read_text().partition("0::")[2].strip()
print(pathlib.Path(sys.argv[1] + group, "memory.max").read_text())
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


def scope(environ: Variables) -> list[str]:
    """Return the words that run a command under the cap, or none if a trial does not show it.

    systemd also accepts a cap that it cannot keep.
    """
    program = shutil.which("systemd-run", path=environ.get("PATH", ""))
    if not (program and environ.get("XDG_RUNTIME_DIR")):
        return []
    words = [program, "--user", "--scope", "--quiet", "--collect"]
    words += [f"--property=MemoryMax={most_memory()}"]
    words += [f"--property=MemorySwapMax={memory_share(1 / 4)}"]
    # Or systemd ends the runner too when the kernel kills one of the clone's processes.
    words += ["--property=Delegate=yes", "--"]
    trial = [*words, sys.executable, "-IS", "-c", _READ_BACK, str(CGROUPS), str(OWN_CGROUPS)]
    return words if quick_output(Command(trial, environ)).strip() == str(most_memory()) else []
