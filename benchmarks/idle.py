"""What waiting costs, on a real hub and node. Exits 1 if a limit is missed. Linux only."""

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
WAITS = 30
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
    return Row(measure, median(delays) * 1000, 20, at_most=1)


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
    return Row(measure, median(delays) * 1000, 20, at_most=1)


def parked(node, phone, link):
    node.run("config", "set", "park-minutes", 0.001)
    ids = [phone.start(f"ask: echo {number}", node="laptop") for number in range(PARKED)]
    for id in ids:
        phone.reaches(id, "waiting")
    with contextlib.suppress(AssertionError):  # the row says how many are left
        until(lambda: len(node.processes()) == 1, "all to be parked")
    yield Row(
        f"Processes beside {PARKED} parked clones: link alone", len(node.processes()), 1, at_most=1
    )
    yield from wakeups({f"link with {PARKED} parked clones": link.process.pid})


def measure(folder):
    with (
        contextlib.closing(Owner(folder / "desk")) as hubs_owner,
        contextlib.closing(Owner(folder / "laptop")) as node,
    ):
        add_project(node)
        node.run("config", "set", "daily-clones", 2 * PARKED)
        hub = hubs_owner.serve()
        url = hubs_owner.url
        join(node, "laptop", hubs_owner, url)
        link = node.spawn("link")
        with Phone.of(hubs_owner, url) as phone:
            phone.wait_for_node("laptop")
            waiting = phone.reaches(phone.start("ask: true", node="laptop"), "waiting")
            runner = min(node.runners(), key=psutil.Process.create_time)
            pids = {"serve": hub.process.pid, "link": link.process.pid}
            yield from wakeups(pids | {"a waiting runner": runner.pid})
            phone.call("stop", id=waiting["id"])
            for operation in ("get", "list"):
                yield wait_delay(phone, operation)
            yield done_delay(phone)
            yield from parked(node, phone, link)


if __name__ == "__main__":
    main(measure)
