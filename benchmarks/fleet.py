"""A real `serve` with 1,000 linked nodes, beside one with 20. Exits 1 if a limit is missed.

Each node has 10 clones, and every tenth is hung: the hub drops it, and it dials again.
"""

import contextlib
import json
import random
import re
import subprocess
import sys
import time
from statistics import median

import psutil
import trio

from benchmarks.speed import LIST, Row, in_turns, main
from benchmarks.speed_servers import Server
from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.pairing import CodeKind
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.fleet.link import PING_ANSWER_SECONDS, PING_EVERY_SECONDS
from shadowclone_hub.model.calls import SESSIONS_TOOL
from tests.support.machine import FullMachine
from tests.support.nodes import eventually, run_node
from tests.support.owner import Owner
from tests.support.programs import ROOT
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until
from tests.support.wire import MODERN

FEW = 20
MANY = 1000
WAITS = 40
FILTERS = {
    "": {},
    " since 12 hours": {"since": "12h"},
    " by state": {"state": "done"},
    " by repository": {"repository": "project"},
    " by words that all hold": {"search": "discount checkout"},
    " by a word that none holds": {"search": "checkout absent"},
    " with a wait for nothing": {"search": "absent", "wait": 50},
}


class CrowdedHub(contextlib.ExitStack):
    def __init__(self, folder, nodes):
        super().__init__()
        self.nodes = nodes
        self._owner = self.enter_context(contextlib.closing(Owner(folder)))
        tokens_file = folder / "tokens.json"
        tokens_file.write_text(json.dumps(self.join(f"node-{n}" for n in range(nodes))))
        self._running = self._owner.serve()
        self.url = self._owner.url
        http = self.enter_context(connect(self.url))
        self.client = sign_in(http, self._owner.json("pair")["code"])
        command = [sys.executable, "-m", "benchmarks.fleet_crowd", self.url, tokens_file]
        self.callback(self.enter_context(subprocess.Popen(command, cwd=ROOT)).kill)

    @property
    def server(self):
        return Server(self.url, self.client.access_token, psutil.Process(self._running.process.pid))

    def join(self, names):
        with open_hub_database(self._owner.home) as db, db.transaction():
            nodes = Authority(db).nodes
            pairing = Authority(db).pairing
            return {
                name: nodes.join(pairing.issue(CodeKind.NODE).code, name, "", "127.0.0.1").reveal()
                for name in names
            }

    def wait_for_all(self):
        """Until this `serve` has taken a snapshot from each node, the hung ones included."""

        def all_came():
            time.sleep(0.25)
            return len(set(re.findall(r"node-\d+ is online", self._running.output))) == self.nodes

        until(all_came, "every node", seconds=150)

    def restart(self):
        assert self._running.end() == 0
        self._running = self._owner.serve(port=None)


def list_times(many, few):
    for name, narrowed in FILTERS.items():
        load = (LIST | narrowed, MODERN, 1, 1)
        sides = in_turns(lambda hub, load=load: hub.server.load(*load).per_second, many, few)
        # On a busy machine, a whole turn may pass with no answer.
        crowded, usual = (1e6 / median(rates) for rates in sides)
        if "absent" in narrowed.get("search", ""):  # it reads every clone
            yield Row(f"list{name}, µs, {MANY:,} nodes", crowded, 100_000, at_most=1)
        else:
            yield Row(f"list{name}, µs, {MANY:,} nodes beside {FEW}", crowded, usual, at_most=2)


def memory(many, few):
    kilobytes = (many.server.megabytes - few.server.megabytes) * 1000 / (MANY - FEW)
    return Row("The hub's memory for one more node, KB", kilobytes, 150, at_most=1)


def idle_share(hub):
    """Over a whole minute, since the hub stores each node's `last_seen` once in each."""
    process = hub.server.process
    return Row("The idle hub's CPU, thousandths of a core", process.cpu_percent(60) * 10, 1000)


async def wait_delay(hub):
    """From a change on one more node to the client's answer."""
    machine = FullMachine("probe")
    delays = []
    id = machine.put().id

    async def is_seen_working():
        result = await hub.client.call_async(SESSIONS_TOOL, operation="list", node="probe")
        return [clone["state"] for clone in result["structuredContent"]["clones"]] == ["working"]

    async def finish_soon():
        await trio.sleep(random.uniform(0.2, 0.4))
        machine.put(id, state="done")
        delays.append(-trio.current_time())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_node, hub.url, hub.join(["probe"])["probe"], machine)
        for _ in range(WAITS):
            machine.put(id, state="working")
            await eventually(is_seen_working)
            nursery.start_soon(finish_soon)
            result = await hub.client.call_async(SESSIONS_TOOL, operation="get", id=id, wait=50)
            delays[-1] += trio.current_time()
            assert result["structuredContent"]["clone"]["state"] == "done"
        nursery.cancel_scope.cancel()
    measure = f"From a change to the end of a wait, ms, median of {WAITS}"
    return Row(measure, median(delays) * 1000, 50, at_most=1)


def comeback(hub):
    began = time.monotonic()
    hub.restart()
    hub.wait_for_all()
    measure = f"From SIGTERM until all {MANY:,} have linked again, s"
    return Row(measure, time.monotonic() - began, 90, at_most=1)


def measure(folder):
    with CrowdedHub(folder / "few", FEW) as few, CrowdedHub(folder / "many", MANY) as many:
        few.wait_for_all()
        many.wait_for_all()
        time.sleep(PING_EVERY_SECONDS + PING_ANSWER_SECONDS)  # until the hung are dropped
        yield from list_times(many, few)
        yield idle_share(many)
        yield memory(many, few)
        yield trio.run(wait_delay, many)
        yield comeback(many)


if __name__ == "__main__":
    main(measure)
