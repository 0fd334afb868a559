"""A second clone on one commit, which copies its setup, beside a worktree and `npm ci`.

The figures are the CPU time of whole process trees. A clone's runs until its agent is at work.
"""

import contextlib
import io
import json
import os
import random
import resource
import statistics
import subprocess
import tarfile
import tempfile
import time
import uuid

import psutil

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.processes import adopt_orphans
from tests.support.own_node import OwnNode
from tests.support.owner import Owner
from tests.support.programs import program
from tests.support.puppet import HOLD, set_up_puppet

ROUNDS = 3
PACKAGES = 300
FILES_IN_A_PACKAGE = 100
SETUP = "npm ci --offline --no-audit --no-fund"


def pack(path, name, chance):
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0"})}
    for number in range(1, FILES_IN_A_PACKAGE):
        files[f"lib/{number % 8}/{number}.js"] = f"// {chance.randbytes(400).hex()}\n" * 4
    with tarfile.open(path, "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def project(owner):
    """Its packages are tarballs outside it, so that no network is timed."""
    packages = owner.user_home / "packages"
    packages.mkdir()
    wanted = {f"p{n}": packages / f"p{n}.tgz" for n in range(PACKAGES)}
    chance = random.Random(0)
    for name, path in wanted.items():
        pack(path, name, chance)
    files = {f"src/{n}.js": f"export const n = {n}\n" for n in range(100)}
    repository = owner.repository(files=files | {".gitignore": "node_modules/\n"})
    manifest = {"name": "app", "dependencies": {n: f"file:{p}" for n, p in wanted.items()}}
    (repository / "package.json").write_text(json.dumps(manifest))
    shell(owner, "npm install --package-lock-only --offline --no-audit", repository)
    lock = json.loads((repository / "package-lock.json").read_text())
    for path, package in lock["packages"].items():
        if path:
            package["resolved"] = f"file:{wanted[path.removeprefix('node_modules/')]}"
    owner.commit(repository, {"package-lock.json": json.dumps(lock)})
    return repository, packages


def shell(owner, script, folder):
    subprocess.run(script, shell=True, check=True, env=owner.env, cwd=folder, capture_output=True)


def used_by_ended():
    """The CPU time of this process, and of its descendants that have ended."""
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


def used_by_living():
    seconds = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # with its children that have ended
    return seconds


def measure(owner):
    owner.env["PATH"] += f"{os.pathsep}{program('npm').parent}"
    repository, packages = project(owner)
    set_up_puppet(owner)
    node = OwnNode(owner)
    options = {"mode": Mode.SANDBOXED, "setup": SETUP, "readable": (str(packages),)}

    def by_hand():
        began = used_by_ended()
        tree = owner.folder / uuid.uuid4().hex
        shell(owner, f"git worktree add --detach {tree} && cd {tree} && {SETUP}", repository)
        return used_by_ended() - began

    def clone():
        """Give the CPU time from `start` until the agent has its task."""
        began = used_by_ended()
        id = node.start(HOLD, request_id=uuid.uuid4().hex)
        while not (node.workspace(id) / "holding").exists():
            assert not node.store.clone(id).has_ended, node.text(id, "log")
            time.sleep(0.2)
        seconds = used_by_ended() - began + used_by_living()
        assert (node.workspace(id) / "node_modules/p0/lib").is_dir()
        (node.workspace(id) / "go").touch()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        return seconds

    by_hand()  # fills npm's cache
    node.register(repository, **options)
    clone()  # and the package cache
    rows = {"a clone that runs it": clone()}
    node.register(repository, reuse_setup=True, **options)
    rows["one that also keeps it"] = clone()
    rounds = [(by_hand(), clone()) for _ in range(ROUNDS)]
    yardstick, rows["one that copies it"] = map(statistics.median, zip(*rounds, strict=True))
    print(f"{'a worktree and npm ci':24}{yardstick:6.2f} s")
    for name, seconds in rows.items():
        print(f"{name:24}{seconds:6.2f} s{seconds / yardstick:6.2f}x")


def main():
    adopt_orphans()  # so that a runner's time is counted as a child's
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Owner(folder)) as owner:
        measure(owner)


if __name__ == "__main__":
    main()
