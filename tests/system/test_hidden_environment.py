"""macOS hides the environment of its own programs, and so the mark that spares a helper."""

import subprocess
import sys

from tests.support.waiting import PATIENCE

RUNNER = """
import os, sys, psutil, trio
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.system.awake import kept_awake

def names():
    return [child.name() for child in psutil.Process().children()]

async def main():
    sys.platform = "darwin"
    async with kept_awake(os.environ):
        sys.platform = "linux"
        await trio.lowlevel.open_process(["/bin/sleep", "60"], env={})
        while "cat" not in names():
            await trio.sleep(0.01)
        await end_processes("abcd1234")
        print(*names())

trio.run(main)
"""


def test_a_runner_ends_its_unmarked_children_but_not_caffeinate(tmp_path):
    (tmp_path / "caffeinate").write_text("#!/bin/sh\nexec /usr/bin/env -i /bin/cat\n")
    (tmp_path / "caffeinate").chmod(0o755)
    left = subprocess.check_output(
        [sys.executable, "-c", RUNNER], env={"PATH": str(tmp_path)}, text=True, timeout=PATIENCE
    )
    assert left.split() == ["cat"]
