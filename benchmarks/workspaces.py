"""What a workspace costs beside `git worktree add`, and how the cost of a save grows."""

import argparse
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.owner import Owner
from tests.workspaces.clone import Project

MIB = 1024 * 1024
ROUNDS = 5
SAVED_FILE_MIB = 4


def build(project, files, history_mib):
    """Commit source files of about 2 KB, after a history of incompressible blobs."""
    chance = random.Random(0)
    argv = ["git", "-C", project.path, "-c", "core.compression=1", "fast-import", "--quiet"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env=project.owner.env) as importer:

        def commit(contents):
            importer.stdin.write(b"commit refs/heads/big\ncommitter A <a@example.com> 0 +0000\n")
            importer.stdin.write(b"data 0\ndeleteall\n")
            for path, data in contents:
                importer.stdin.write(b"M 644 inline %s\ndata %d\n%s\n" % (path, len(data), data))

        for _ in range(history_mib * 4):
            commit([(b"asset", chance.randbytes(MIB // 4))])
        commit(
            (b"src/%d/%d.txt" % divmod(number, 40), chance.randbytes(1000).hex("\n", 40).encode())
            for number in range(files)
        )
    project.git("switch", "-q", "big")


def disk_of(*folders):
    return sum(path.lstat().st_blocks * 512 for folder in folders for path in folder.rglob("*"))


def timed(action):
    """Run an action, and return the seconds that it took and its result."""
    os.sync()
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def worktree(project):
    """Return the seconds and bytes that `git worktree add` takes."""
    path = project.owner.folder / "worktree"
    seconds, _ = timed(lambda: project.git("worktree", "add", "-q", "--detach", path))
    size = disk_of(path, project.path / ".git/worktrees")
    project.git("worktree", "remove", "--force", path)
    return seconds, size


def workspace(project, *, keep=False):
    """Return the seconds and bytes that a workspace takes before its first turn, with no setup."""
    clone = project.plan()
    before = disk_of(project.owner.home.root)
    seconds, _ = timed(lambda: (clone.make(), clone.refresh()))
    size = disk_of(project.owner.home.root) - before
    if not keep:
        clone.remove()
    return seconds, size


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def cpu_of_a_save(project, files):
    """Return the CPU seconds that saving this many large files takes."""
    clone = project.start()
    for number in range(files):
        (clone.path / f"{number}.dat").write_bytes(os.urandom(SAVED_FILE_MIB * MIB))
    began = cpu_seconds()
    clone.save()
    spent = cpu_seconds() - began
    assert len(clone.saved_files()) == files + 1, clone.unsaved
    clone.remove()
    return spent


def measure(owner, options):
    """Print the measurements, and return each figure with its limit."""
    project = Project(owner, owner.repository(), confined=shutil.which("bwrap") is not None)
    build(project, options.files, options.history_mib)
    first_time, first_disk = workspace(project, keep=True)
    rounds = [(*worktree(project), *workspace(project)) for _ in range(ROUNDS)]
    git_time, git_disk, our_time, our_disk = map(statistics.median, zip(*rounds, strict=True))
    mode = "sandboxed" if project.confined else "not sandboxed"
    print(f"{options.files:,} files and {options.history_mib:,} MiB of history, {mode}")
    print(f"  git worktree add: {git_time:.2f} s, {git_disk / MIB:.1f} MiB")
    print(f"  the first one:    {first_time:.2f} s, {first_disk / MIB:.1f} MiB")
    print(f"  a later one:      {our_time:.2f} s, {our_disk / MIB:.1f} MiB")

    # Not sandboxed, since the CPU time of a sandbox's processes may not be passed up to ours.
    small = Project(owner, owner.repository("small"))
    few = options.saved_files
    little = statistics.median(cpu_of_a_save(small, few) for _ in range(3))
    much = statistics.median(cpu_of_a_save(small, few * 10) for _ in range(3))
    size = few * SAVED_FILE_MIB
    print(f"Saving {size} MiB and {size * 10} MiB: {little:.2f} s and {much:.2f} s of CPU")
    return {
        "disk, as a multiple of git's": (our_disk / git_disk, 1.3),
        "seconds": (our_time, 1.5 * git_time + 0.3),
        "CPU for 10 times the data, as a multiple": (much / little, 12),
    }


def main():
    """Measure, and exit with 1 if a figure is past its limit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--history-mib", type=int, default=1024)
    parser.add_argument("--saved-files", type=int, default=4, help="in the smaller save")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = measure(Owner(Path(folder).resolve()), options)
    for name, (value, most) in results.items():
        print(f"{'ok  ' if value <= most else 'MISS'} {name}: {value:.2f} (at most {most:.2f})")
    sys.exit(any(value > most for value, most in results.values()))


if __name__ == "__main__":
    main()
