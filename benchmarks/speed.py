"""The hub's speed and memory, beside the MCP SDK's own server. Exits 1 if a limit is missed.

The two sides of each row take turns, so that a busy moment costs both alike.
"""

import contextlib
import itertools
import sys
import tempfile
from pathlib import Path
from statistics import median

import attrs

from benchmarks.speed_servers import peer_of, start_hub
from tests.support.owner import Owner
from tests.support.wire import MODERN

ROUNDS = 7
# The least share of the peer's rate that the hub must reach, by MCP version.
LEAST_RATES = {"2025-11-25": 1.1, MODERN: 0.7}
LIST = {"operation": "list"}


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


def in_turns(measure, *sides, rounds=ROUNDS):
    """Each side's results over all rounds."""
    return zip(*([measure(side) for side in sides] for _ in range(rounds)), strict=True)


def cost(runs):
    return median(run.cpu_microseconds_a_call for run in runs)


def idle_memory(hub, peer):
    yield Row("Idle memory, MB, beside the peer", hub.megabytes, peer.megabytes, at_most=1.45)


def throughput(hub, peer):
    for version, connections in itertools.product(LEAST_RATES, (1, 32)):
        load = (LIST, version, connections, 1)
        sides = list(in_turns(lambda server, load=load: server.load(*load), hub, peer))
        rates = (1e6 / cost(runs) for runs in sides)
        title = f"list a second of CPU, MCP {version}, {connections} at once"
        yield Row(title, *rates, at_least=LEAST_RATES[version])


def measure(folder):
    with contextlib.closing(Owner(folder)) as owner:
        hub = start_hub(owner)
        with peer_of(hub, LIST) as peer:
            yield from idle_memory(hub, peer)
            yield from throughput(hub, peer)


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
