"""Seeded runs that throw drops, repeats and restarts at the protocol.

The clones are fakes, but each node remembers its requests as a real one does, in `clones.db`.
"""

import contextlib
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
import trio
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.link.streams import MESSAGE_BYTES
from shadowclone_hub.model.results import State
from shadowclone_hub.node.operations.repeats import Repeats
from tests.support.simulation import Cable, simulation

NODES = ("laptop", "server", "garage")
STEPS = 150
BUNDLE = bytes(range(256)) * (MESSAGE_BYTES // 256) + b"and a second message"


class Weather:
    """Each public method is one thing that can happen."""

    def __init__(self, sim, chance):
        self.sim = sim
        self.chance = chance
        self.writes = {}  # arguments by request id
        self.answers = []  # (request id, what waits for its result)
        self.unnamed = []  # the tasks of the starts that had neither a node nor a request id

    async def start(self):
        self._start(node=self._machine()[0])

    async def start_twice_with_no_id(self):
        """As a model does whose answer was lost. Meanwhile another node has most room."""
        self.unnamed.append(task := f"Unnamed {len(self.unnamed)}")
        for _ in range(2):
            self._machine()[1].set_status(free_slots=self.chance.randrange(9))
            await trio.sleep(self.chance.choice([0, 0.05, 4]))
            self.sim.begin("start", task=task, repository="site")
            await self.chance.choice([self.cut, self.change, self.restart_the_hub])()

    async def move(self):
        source = {"from": f"{self._machine()[0]:0<8}", "node": self._machine()[0]}
        self._start(**source)

    async def send(self):
        name, machine = self._machine()
        if ids := list(machine.report().clones):
            node = self.chance.choice([name, None])
            self._write(operation="send", id=self.chance.choice(ids), text="More", node=node)

    async def repeat(self):
        if self.writes:
            id = self.chance.choice(list(self.writes)[-5:])
            arguments = self.writes[id]
            if arguments["operation"] == "start":
                arguments = arguments | {"node": self.chance.choice([None, *NODES])}
            self.answers.append((id, self.sim.begin(**arguments, request_id=id)))

    async def change(self):
        machine = self._machine()[1]
        id = self.chance.choice([None, *machine.report().clones])
        machine.put(id, state=self.chance.choice(list(State)))

    async def forget_a_clone(self):
        machine = self._machine()[1]
        machine.put("shortone")
        await trio.sleep(0.2)
        machine.remove("shortone")

    async def cut(self):
        self._cable().cut()

    async def go_silent(self):
        self._cable().silence()

    async def cut_a_stream(self):
        await self._move_and_spoil(Cable.cut)

    async def silence_a_stream(self):
        await self._move_and_spoil(Cable.silence)

    async def lose_the_answer_to_a_start(self):
        name = self.chance.choice(NODES)
        self.sim.cables[name].node_end.carry = lambda _: []
        self._start(node=name)

    async def double_frames(self):
        cable = self._cable()
        for end in (cable.node_end, cable.hub_end):
            # What is lost on a connection is lost for good, so a dead direction stays dead.
            end.carry = lambda text, carry=end.carry: carry(text)[:1] * 2

    async def restart_a_node(self):
        name = self.chance.choice(NODES)
        await self.sim.stop_node(name)
        await trio.sleep(self.chance.choice([0, 5, 20]))
        self.sim.start_node(name)

    async def restart_the_hub(self):
        await self.sim.stop_hub(crash=self.chance.random() < 0.7)
        await trio.sleep(self.chance.choice([0, 3]))
        await self.sim.start_hub()

    async def _move_and_spoil(self, spoil):
        await self.move()
        await trio.sleep(self.chance.choice([0.01, 0.5, 1.5]))
        for cable in self.sim.channels[self.chance.choice(NODES)]:
            spoil(cable)

    def _start(self, **more):
        self._write(
            operation="start", task=f"Task {len(self.writes)}", repository="project", **more
        )

    def _write(self, **arguments):
        id = f"request-{len(self.writes)}"
        self.writes[id] = arguments
        self.answers.append((id, self.sim.begin(**arguments, request_id=id)))

    def _machine(self):
        return self.chance.choice(list(self.sim.machines.items()))

    def _cable(self):
        return self.sim.cables[self.chance.choice(NODES)]


ODDS = {
    Weather.start: 8,
    Weather.start_twice_with_no_id: 2,
    Weather.move: 3,
    Weather.send: 8,
    Weather.repeat: 8,
    Weather.change: 8,
    Weather.forget_a_clone: 1,
    Weather.cut: 4,
    Weather.go_silent: 1,
    Weather.cut_a_stream: 2,
    Weather.silence_a_stream: 1,
    Weather.lose_the_answer_to_a_start: 2,
    Weather.double_frames: 2,
    Weather.restart_a_node: 1,
    Weather.restart_the_hub: 1,
}


@settings(max_examples=6, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
@pytest.mark.slow
def test_each_write_runs_once_and_the_roster_ends_as_the_nodes_are(chance):
    """Hypothesis also seeds the jitter and trio's scheduler, so a failure can be run again."""

    async def run(folder):
        with contextlib.ExitStack() as databases:
            async with simulation(folder) as sim:
                for name in NODES:
                    await sim.add_node(name, repositories=("project", "site"))
                for name, machine in sim.machines.items():
                    db = databases.enter_context(open_clones_database(Home(Path(folder, name))))
                    db.run("PRAGMA foreign_keys = OFF")  # a fake clone has no row
                    db.run("PRAGMA synchronous = OFF")
                    machine.seconds_per_read = 1
                    machine.repeats = Repeats(db, sim.clock)
                    machine.bundles[machine.put(f"{name:0<8}", state="done").id] = BUNDLE
                await _weather_through(sim, chance)

    seeded_ids = mock.patch("secrets.token_hex", lambda size: chance.randbytes(size).hex())
    with seeded_ids, tempfile.TemporaryDirectory() as folder:
        trio.run(run, folder, clock=MockClock(autojump_threshold=0))


async def _weather_through(sim, chance):
    weather = Weather(sim, chance)

    for happening in chance.choices(list(ODDS), list(ODDS.values()), k=STEPS):
        await happening(weather)
        for _ in range(chance.randrange(8)):  # so that a fault can land inside a call
            await trio.lowlevel.checkpoint()
        await trio.sleep(chance.choice([0, 0, 0.05, 1, 4]))
    for name, machine in sim.machines.items():
        machine.put(f"{name:0<8}", state="done")  # which its forks may be waiting for
    await trio.sleep(200)

    outcomes = {id: set() for id in weather.writes}
    for id, result in weather.answers:
        outcomes[id].add(_outcome(await result()))
    machines = sim.machines.values()
    runs = Counter(call.request_id for machine in machines for call in machine.effects)
    for id, told in outcomes.items():
        allowed = {1} if "ran" in told else {0, 1} if "unknown" in told else {0}
        assert runs[id] in allowed, (weather.writes[id], told)
    assert len(runs) > STEPS / 20, "too few writes got through to show anything"
    tasks = Counter(getattr(call, "task", None) for each in machines for call in each.effects)
    assert {tasks[task] for task in weather.unnamed} <= {0, 1}
    assert all(each.bundle_of(id) == BUNDLE for each in machines for id in each.origins)
    truth = [clone.data for machine in machines for clone in machine.report().clones.values()]
    assert sorted(await sim.listed(), key=str) == sorted(truth, key=str)


def _outcome(result):
    if result is None or result.get("error", {}).get("code") == "unknown_outcome":
        return "unknown"
    return "refused" if "error" in result else "ran"
