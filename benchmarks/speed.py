"""The hub's speed and memory, beside the MCP SDK's own server. Exits 1 if a limit is missed.

The two sides of each row take turns, so that a busy moment costs both alike.
"""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import attrs

from benchmarks.speed_servers import CLONE_ID, peer_of, start_hub
from tests.support.owner import Owner
from tests.support.wire import MODERN

ROUNDS = 7
VERSIONS = ("2025-11-25", MODERN)
LIST = {"operation": "list"}
READS = {
    "list": LIST,
    "get": {"operation": "get", "id": CLONE_ID},
    "get of the log": {"operation": "get", "id": CLONE_ID, "view": "log", "cursor": "latest"},
}
MANY_CALLS = 100_000


@attrs.frozen
class Row:
    measure: str
    hub: float
    yardstick: float
    at_least: float = 0
    at_most: float = float("inf")

    @property
    def ratio(self):
        return self.hub / self.yardstick

    @property
    def passed(self):
        return self.at_least <= self.ratio <= self.at_most

    def __str__(self):
        limit = f"≥ {self.at_least}" if self.at_least else f"≤ {self.at_most}"
        figures = f"{self.hub:8,.0f} {self.yardstick:10,.0f} {self.ratio:6.2f}"
        verdict = "" if self.passed else " MISSED"
        return f"{self.measure:58} {figures}  {limit.removesuffix('≤ inf')}{verdict}"


def in_turns(measure, *sides):
    """Each side's results over all rounds."""
    return zip(*([measure(side) for side in sides] for _ in range(ROUNDS)), strict=True)


def cost(runs):
    return median(run.cpu_microseconds_a_call for run in runs)


def idle_memory(hub, peer):
    yield Row("Idle memory, MB, beside the peer", hub.megabytes, peer.megabytes, at_most=1.45)


def throughput(hub, peer):
    for version, connections in itertools.product(VERSIONS, (1, 32)):
        load = (LIST, version, connections, 1)
        sides = list(in_turns(lambda server, load=load: server.load(*load), hub, peer))
        rates = (1e6 / cost(runs) for runs in sides)
        yield Row(
            f"list a second of CPU, MCP {version}, {connections} at once", *rates, at_least=0.25
        )


def status(owner):
    def milliseconds(command):
        began = time.perf_counter()
        subprocess.run(command, env=owner.env, check=True, capture_output=True)
        return (time.perf_counter() - began) * 1000

    times = in_turns(milliseconds, [*owner.command, "status"], [sys.executable, "-c", "import mcp"])
    yield Row("status, ms, beside `import mcp`", *map(median, times), at_most=0.5)


def growth(large, usual):
    for name, arguments in READS.items():
        load = (arguments, MODERN, 1, 1)
        sides = in_turns(lambda hub, load=load: hub.load(*load), large, usual)
        yield Row(f"{name}, µs of CPU, beside a tenth of the data", *map(cost, sides), at_most=2)


def memory_over_time(hub):
    """The earlier rows have warmed it up."""
    before = hub.megabytes
    calls = 0
    # Mostly the quickest kind of call, or this row would take longer than all the others.
    kinds = [(LIST, VERSIONS[0], 32, 2), (LIST, MODERN, 32, 10), (READS["get"], MODERN, 32, 2)]
    for load in itertools.cycle(kinds):
        calls += hub.load(*load).calls
        if calls >= MANY_CALLS:
            break
    yield Row(
        f"Memory, MB, after {calls:,} calls beside before", hub.megabytes, before, at_most=1.05
    )


def measure(folder):
    with (
        contextlib.closing(Owner(folder / "usual")) as owner,
        contextlib.closing(Owner(folder / "large")) as busy_owner,
    ):
        hub = start_hub(owner)
        with peer_of(hub, LIST) as peer:
            yield from idle_memory(hub, peer)
            yield from throughput(hub, peer)
        yield from status(owner)
        yield from growth(start_hub(busy_owner, scale=10), hub)
        yield from memory_over_time(hub)


def main(measure):
    print(f"{'':58} {'hub':>8} {'yardstick':>10} {'ratio':>6}  limit")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for row in measure(Path(folder)):
            print(row, flush=True)
            passed &= row.passed
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main(measure)
