"""Moving a clone from one node to another through a real hub. Exits 1 if a limit is missed."""

import contextlib
import itertools
import os
import resource
import shutil
import statistics
import time
from pathlib import Path

import attrs
import psutil

from benchmarks.speed import Row, main
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State
from tests.support.commands import Phone, add_project, join
from tests.support.owner import Owner

# Files of 1 MB each.
SMALL = 18
USUAL = 80
LARGE = 180
ROUNDS = 5


@attrs.frozen
class Cost:
    seconds: float
    cpu_seconds: float


class Machines:
    """A hub, a laptop on which work is made, and a server to which it moves."""

    def __init__(self, stack, folder):
        hub_owner, self.laptop, server = (
            stack.enter_context(contextlib.closing(Owner(folder / name)))
            for name in ("desk", "laptop", "server")
        )
        self.project = add_project(self.laptop)
        server.git(server.user_home, "clone", "-q", self.project)
        add_project(server, server.user_home / "project")
        self._servers_store = Store(stack.enter_context(open_clones_database(server.home)))
        self.hub = hub_owner.serve()
        self.phone = stack.enter_context(Phone.of(hub_owner, hub_owner.url))
        self.programs = [self.hub]
        for name, node in (("laptop", self.laptop), ("server", server)):
            join(node, name, hub_owner, hub_owner.url)
            self.programs.append(node.spawn("link"))
            self.phone.wait_for_node(name)
        self.slowest_get = 0
        self._numbers = itertools.count()

    def make_work(self, megabytes):
        """Have a clone on the laptop write random files, and return its summary."""
        script = f"head -c {megabytes}000000 /dev/urandom | split -a 3 -b 1000000 - large-"
        id = self.phone.start(f"run: {script}{next(self._numbers)}", node="laptop")
        return self._until_done(id)

    def move(self, source, *, with_gets=False):
        """Time a `start` on the server with `from`, until the new clone is no longer queued."""
        os.sync()  # or this would pay for what was written before
        began = time.perf_counter()
        cpu_before = self._cpu_seconds()
        moved = self.phone.start("say: Here.", node="server", **{"from": source["id"]})
        # Read in its own records, since asking the hub would add to the time that is measured.
        while self._servers_store.orders(moved).state == State.QUEUED:
            if with_gets:
                asked = time.perf_counter()
                self.phone.clone(source["id"], view="log")
                self.slowest_get = max(self.slowest_get, time.perf_counter() - asked)
            time.sleep(0.05 if with_gets else 0.01)
        cost = Cost(time.perf_counter() - began, self._cpu_seconds() - cpu_before)
        self._until_done(moved)
        return cost

    def git_clone(self, source):
        """Time a `git clone` of the same work. It uses git's protocol, as between two machines."""
        copy = self.laptop.user_home / "copy"
        options = ("-q", "--no-local", "--single-branch", "--branch", source["branch"])
        os.sync()
        began = time.perf_counter()
        cpu_before = _cpu_seconds_of_children()
        self.laptop.git(self.laptop.user_home, "clone", *options, self.project, copy)
        cost = Cost(time.perf_counter() - began, _cpu_seconds_of_children() - cpu_before)
        shutil.rmtree(copy)
        return cost

    def highest_hub_memory(self):
        """Return the hub's highest resident set so far, in MB."""
        status = Path(f"/proc/{self.hub.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def _until_done(self, id):
        """Wait for a clone, and have its node reap its runner, so no move counts that time."""
        clone = self.phone.reaches(id, "done")
        time.sleep(1)
        self.phone.call("get", id=id, view="changes")
        return clone

    def _cpu_seconds(self):
        """Sum the time of the hub, both links, and the programs that they have waited for."""
        times = [psutil.Process(each.process.pid).cpu_times() for each in self.programs]
        return sum(t.user + t.system + t.children_user + t.children_system for t in times)


def _cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _median_ms(costs, field):
    return statistics.median(getattr(cost, field) for cost in costs) * 1000


def measure(folder):
    with contextlib.ExitStack() as stack:
        machines = Machines(stack, folder)
        small = machines.move(machines.make_work(SMALL), with_gets=True)
        small_memory = machines.highest_hub_memory()
        moves = []
        clones = []
        for _ in range(ROUNDS):
            source = machines.make_work(USUAL)
            clones.append(machines.git_clone(source))
            moves.append(machines.move(source))
        for field, what in (("seconds", "ms"), ("cpu_seconds", "CPU ms")):
            title = f"A move of {USUAL} MB beside a git clone, {what}"
            yield Row(title, _median_ms(moves, field), _median_ms(clones, field), at_most=2)
        large = machines.move(machines.make_work(LARGE), with_gets=True)
        large_memory = machines.highest_hub_memory()
    sizes = f"{LARGE} MB beside {SMALL}"
    yield Row(f"A move, ms, {sizes}", large.seconds * 1000, small.seconds * 1000, at_most=15)
    yield Row(f"The hub's highest memory, MB, {sizes}", large_memory, small_memory, at_most=1.05)
    slowest = machines.slowest_get * 1000
    yield Row("The slowest get from the source meanwhile, ms", slowest, 1000, at_most=1)


if __name__ == "__main__":
    main(measure)
