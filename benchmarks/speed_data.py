"""Whether the hub slows with more data, or grows with more calls. Exits 1 if a limit is missed."""

import contextlib
import itertools

from benchmarks.speed import LIST, Row, cost, in_turns, main
from benchmarks.speed_servers import CLONE_ID, start_hub
from tests.support.owner import Owner
from tests.support.wire import MODERN

READS = {
    "list": LIST,
    "get": {"operation": "get", "id": CLONE_ID},
    "get of the log": {"operation": "get", "id": CLONE_ID, "view": "log", "cursor": "latest"},
}
MANY_CALLS = 100_000


def growth(large, usual):
    for name, arguments in READS.items():
        load = (arguments, MODERN, 1, 1)
        sides = in_turns(lambda hub, load=load: hub.load(*load), large, usual, rounds=3)
        yield Row(f"{name}, µs of CPU, beside a tenth of the data", *map(cost, sides), at_most=2)


def memory_over_time(hub):
    """The earlier rows have warmed it up."""
    before = hub.megabytes
    calls = 0
    # Mostly the quickest kind of call, or this row would take longer than all the others.
    kinds = [(LIST, "2025-11-25", 32, 5), (LIST, MODERN, 32, 5), (READS["get"], MODERN, 32, 1)]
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
        yield from growth(start_hub(busy_owner, scale=10), hub)
        yield from memory_over_time(hub)


if __name__ == "__main__":
    main(measure)
