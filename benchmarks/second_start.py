"""A second clone on one commit, which copies its setup, beside a worktree and `npm ci`.

The figures are the CPU time of whole process trees. A clone's runs until its agent is at work.
"""

import contextlib
import io
import json
import os
import random
import statistics
import tarfile
import tempfile
import uuid

from benchmarks.cpu import cost_of, used, wait_for_all
from benchmarks.turns import HOLD, shell, until_held
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.processes import adopt_orphans
from tests.support.own_node import OwnNode
from tests.support.owner import Owner
from tests.support.programs import program
from tests.support.puppet import set_up_puppet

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


def measure(owner):
    owner.env["PATH"] += f"{os.pathsep}{program('npm').parent}"
    owner.env["npm_config_update_notifier"] = "false"
    repository, packages = project(owner)
    set_up_puppet(owner)
    node = OwnNode(owner)
    options = {"mode": Mode.SANDBOXED, "setup": SETUP, "readable": (str(packages),)}

    def by_hand():
        tree = owner.folder / uuid.uuid4().hex
        script = f"git worktree add -q --detach {tree} && cd {tree} && {SETUP}"
        return cost_of(shell, owner, script, repository)

    def clone():
        """Give the CPU time from `start` until the agent has its task."""
        began = used()
        id = node.start(f"run: {HOLD}", request_id=uuid.uuid4().hex)
        with until_held(node, id):
            seconds = used() - began
            assert (node.workspace(id) / "node_modules/p0/lib").is_dir()
        wait_for_all(node)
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
