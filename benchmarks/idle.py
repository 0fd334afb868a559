"""What waiting costs, on a real hub and node. Exits 1 if a limit is missed. Linux only."""

import concurrent.futures
import contextlib
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.speed import Row, main
from shadowclone_hub.base.clock import parse_time
from tests.support.commands import Phone, add_project, join
from tests.support.owner import Owner
from tests.support.waiting import until

IDLE_SECONDS = 60
WAITS = 20
WAIT_MILLISECONDS = 50
PARKED = 50
# After this, trio's spare threads have left.
_SETTLE_SECONDS = 12


def wakeups(processes):
    """How often a second any thread of each process goes back to sleep."""

    def counts(pid):
        found = {}
        for status in Path(f"/proc/{pid}/task").glob("*/status"):
            with contextlib.suppress(OSError):
                found[status] = int(
                    status.read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
                )
        return found

    time.sleep(_SETTLE_SECONDS)
    first = {name: counts(pid) for name, pid in processes.items()}
    last = {name: dict(found) for name, found in first.items()}
    for _ in range(IDLE_SECONDS):  # often enough to see each thread that comes and goes
        time.sleep(1)
        for name, pid in processes.items():
            last[name] |= counts(pid)
    for name in processes:
        a_minute = (sum(last[name].values()) - sum(first[name].values())) * 60 / IDLE_SECONDS
        yield Row(f"Wake-ups a minute of {name}", a_minute, 60, at_most=1)


def wait_delay(phone, operation):
    """From the time at which the runner stamps a question to the client's answer."""
    task = "run: sleep 0.4\nask: true\n" * WAITS
    delays = []
    id = phone.start(task, node="laptop", request_id=operation)
    which = {"id": id} if operation == "get" else {"search": id}
    for _ in range(WAITS):
        result = phone.call(operation, wait=50, **which)
        now = time.time()
        clone = result.get("clone") or result["clones"][0]
        delays.append(now - parse_time(clone["updated_at"]).timestamp())
        phone.allow(clone)
        until(lambda clone=clone: clone["questions"] != phone.clone(id)["questions"])
    phone.reaches(id, "done")
    measure = f"From a change to the end of a {operation}'s wait, ms, median of {WAITS}"
    return Row(measure, median(delays) * 1000, WAIT_MILLISECONDS, at_most=1)


def done_delay(phone):
    """The same for the end of a turn that changed a file."""
    id = phone.start("say: Ready.", node="laptop")
    delays = []
    phone.reaches(id, "done")
    for number in range(WAITS):
        phone.call("send", id=id, text=f"run: echo {number} > a")
        clone = phone.call("get", id=id, wait=50)["clone"]
        delays.append(time.time() - parse_time(clone["updated_at"]).timestamp())
        assert clone["state"] == "done"
    measure = f"From `done` to the end of a get's wait, ms, median of {WAITS}"
    return Row(measure, median(delays) * 1000, WAIT_MILLISECONDS, at_most=1)


def parked(node, phone):
    node.run("config", "set", "park-minutes", 0.001)
    ids = [phone.start(f"ask: echo {number}", node="parking") for number in range(PARKED)]
    for id in ids:
        phone.reaches(id, "waiting")
    with contextlib.suppress(AssertionError):  # the row says how many are left
        until(lambda: len(node.processes()) == 1, "all to be parked")
    measure = f"Processes beside {PARKED} parked clones: link alone"
    return Row(measure, len(node.processes()), 1, at_most=1)


class Hub:
    """A real hub with a signed-in client, and the nodes that are added to it."""

    def __init__(self, stack, folder):
        self._stack = stack
        self._folder = folder
        self._owner = self._new_owner("desk")
        self.pid = self._owner.serve().process.pid
        self.phone = stack.enter_context(Phone.of(self._owner, self._owner.url))

    def add_node(self, name):
        """Return the node's owner, and the id of its `link` process."""
        node = self._new_owner(name)
        add_project(node)
        node.set_up("config", "set", "daily-clones", 2 * PARKED)
        join(node, name, self._owner, self._owner.url)
        link = node.spawn("link")
        self.phone.wait_for_node(name)
        return node, link.process.pid

    def _new_owner(self, name):
        return self._stack.enter_context(contextlib.closing(Owner(self._folder / name)))


def measure(folder):
    """Wake-ups are counted on one hub while waits are timed on another, to save a minute."""
    with contextlib.ExitStack() as stack:
        idle = Hub(stack, folder / "idle")
        node, link = idle.add_node("laptop")
        idle.phone.reaches(idle.phone.start("ask: true", node="laptop"), "waiting")
        runner = min(node.runners(), key=psutil.Process.create_time)
        busy = Hub(stack, folder / "busy")
        parking, parking_link = busy.add_node("parking")
        yield parked(parking, busy.phone)
        pids = {
            "serve": idle.pid,
            "link": link,
            "a waiting runner": runner.pid,
            f"link with {PARKED} parked clones": parking_link,
        }
        counter = stack.enter_context(concurrent.futures.ThreadPoolExecutor())
        counted = counter.submit(list, wakeups(pids))
        busy.add_node("laptop")
        for operation in ("get", "list"):
            yield wait_delay(busy.phone, operation)
        yield done_delay(busy.phone)
        yield from counted.result()


if __name__ == "__main__":
    main(measure)
