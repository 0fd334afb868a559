"""Moving a clone from one node to another through a real hub. Exits 1 if a limit is missed."""

import contextlib
import os
import time
from pathlib import Path

from benchmarks.speed import Row, main
from tests.support.commands import Phone, add_project, join
from tests.support.owner import Owner

SMALL, LARGE = 18, 180  # MiB


def move(phone, source_owner, project, hub, mebibytes):
    """The seconds, the hub's highest resident set so far, and the slowest call meanwhile."""
    files = {f"large-{number}": os.urandom(1024 * 1024) for number in range(mebibytes)}
    source_owner.git(project, "checkout", "-qb", f"with-{mebibytes}", "main")
    source_owner.commit(project, files)
    source = phone.reaches(phone.start(f"run: echo {mebibytes} > size", node="laptop"), "done")[
        "id"
    ]
    began, slowest = time.perf_counter(), 0
    moved = phone.start("say: Here.", node="server", **{"from": source})
    while phone.call("list", search=moved)["clones"][0]["state"] == "queued":
        asked = time.perf_counter()
        phone.clone(source, view="log")
        slowest = max(slowest, time.perf_counter() - asked)
        time.sleep(0.1)
    seconds = time.perf_counter() - began
    phone.reaches(moved, "done")
    status = Path(f"/proc/{hub.process.pid}/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6, slowest


def measure(folder):
    with contextlib.ExitStack() as stack:
        own_node, laptop, server = (
            stack.enter_context(contextlib.closing(Owner(folder / name)))
            for name in ("desk", "laptop", "server")
        )
        project = add_project(laptop)
        server.git(server.user_home, "clone", "-q", project)
        add_project(server, server.user_home / "project")
        hub, url = own_node.serve(), own_node.url
        phone = stack.enter_context(Phone.of(own_node, url))
        for name, node in (("laptop", laptop), ("server", server)):
            join(node, name, own_node, url)
            node.spawn("link")
            phone.wait_for_node(name)
        small, large = (move(phone, laptop, project, hub, size) for size in (SMALL, LARGE))
    sizes = f"{LARGE} MiB beside {SMALL}"
    yield Row(f"A move, ms, {sizes}", large[0] * 1000, small[0] * 1000, at_most=15)
    yield Row(f"The hub's highest memory, MB, {sizes}", large[1], small[1], at_most=1.05)
    yield Row("The slowest get from the source meanwhile, ms", large[2] * 1000, 1000, at_most=1)


if __name__ == "__main__":
    main(measure)
