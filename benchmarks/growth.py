"""How the cost of a `start` and of the sweep grows with ten times the branches, clones or saves.

The figures are the CPU time of whole process trees.
"""

import contextlib
import statistics
import sys
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path

import attrs
import trio

from benchmarks.cpu import cost_of, wait_for_all
from benchmarks.turns import shell
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.clones.processes import adopt_orphans
from shadowclone_hub.node.janitor import tidy
from shadowclone_hub.node.operations.settling import settle
from tests.support.own_node import OwnNode
from tests.support.owner import Owner
from tests.support.puppet import set_up_puppet

MOST_GROWTH = 12
FEW = {"branches": 2000, "clones": 100, "saves": 6}


def add_branches(node, names):
    """Make branches with a commit and a reflog each, which is what the rules of trust read."""
    head = node.git("rev-parse", "HEAD")
    commit = "commit refs/heads/{}\ncommitter A <a@example.com> {} +0000\ndata 0\nfrom {}\n"
    stream = "".join(commit.format(name, 1_700_000_000 + n, head) for n, name in enumerate(names))
    shell(node.owner, "git fast-import --quiet && git pack-refs --all", node.repository, stream)


def add_clones(node, model, count):
    """Add ended clones like `model`, each with a branch, and a symlink to the same store."""
    ids = [f"c{number:07}" for number in range(count)]
    add_branches(node, [f"shadowclone/{id}" for id in ids])
    listing = node.git("for-each-ref", "--format=%(refname:short) %(objectname)")
    tips = dict(map(str.split, listing.splitlines()))
    home = node.owner.home
    request = attrs.evolve(model.request, created_at=utc_now() - timedelta(days=2))
    with node.db.transaction():
        for id in ids:
            branch = f"shadowclone/{id}"
            ledger = attrs.evolve(model.work.ledger, branch=branch, saved=tips[branch])
            work = attrs.evolve(model.work, ledger=ledger, layout=None, set_up=False)
            node.store.add(attrs.evolve(model, id=id, request=request, work=work), request.task)
            home.store(id).symlink_to(home.store(model.id).readlink())


def add_saves(node, id, count):
    for number in range(count):
        (node.workspace(id) / "a").write_text(f"Edit {number}")
        trio.run(settle, node.context, id)


def first_turn(node):
    id = node.start("run: echo 1 > a", request_id=uuid.uuid4().hex)
    wait_for_all(node)
    clone = node.store.clone(id)
    assert clone.state == "done", node.text(id, "log")
    return clone


def costs(folder, kind, count):
    """Return the CPU time of a start with its first save, and of a sweep that frees them all."""
    with contextlib.closing(Owner(folder)) as owner:
        set_up_puppet(owner)
        node = OwnNode(owner)
        node.register(mode=Mode.SANDBOXED)
        if kind == "branches":
            add_branches(node, [f"b{number}" for number in range(count)])
        model = first_turn(node)
        if kind == "clones":
            add_clones(node, model, count)
        if kind == "saves":
            add_saves(node, model.id, count)
        start = statistics.median(cost_of(first_turn, node) for _ in range(3))
        node.clock = lambda: utc_now() + timedelta(days=8)
        sweep = cost_of(trio.run, tidy, node.context)
        assert not any(owner.home.store_users.iterdir())
        return {"a start": start, "the sweep": sweep}


def main():
    """Measure, and exit with 1 if a cost grows faster than its limit."""
    adopt_orphans()
    worst = 0
    for kind, count in FEW.items():
        with tempfile.TemporaryDirectory() as folder:
            few = costs(Path(folder, "few"), kind, count)
            many = costs(Path(folder, "many"), kind, count * 10)
        for name in few:
            growth = many[name] / few[name]
            worst = max(worst, growth)
            print(
                f"{name} with {count:,} and {count * 10:,} {kind}: {few[name]:.2f} s and "
                f"{many[name]:.2f} s, {growth:.1f}x (at most {MOST_GROWTH})"
            )
    sys.exit(worst > MOST_GROWTH)


if __name__ == "__main__":
    main()
