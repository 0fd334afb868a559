"""Seeded runs that throw drops, repeats and restarts at the protocol."""

import tempfile
from collections import Counter
from unittest import mock

import pytest
import trio
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from shadowclone_hub.tools.results import State, as_data
from tests.support.simulation import simulation

NODES = ("laptop", "server", "garage")
STEPS = 150


class Weather:
    """Each public method is one thing that can happen."""

    def __init__(self, sim, chance):
        self.sim, self.chance = sim, chance
        self.writes = {}  # arguments by request id
        self.answers = []  # (request id, what waits for its result)

    async def start(self):
        self._write(operation="start", task=f"Task {len(self.writes)}", node=self._machine()[0])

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

    async def lose_the_answer_to_a_start(self):
        name = self.chance.choice(NODES)
        self.sim.cables[name].node_end.carry = lambda _: []
        self._write(operation="start", task=f"Task {len(self.writes)}", node=name)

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
    Weather.send: 8,
    Weather.repeat: 8,
    Weather.change: 8,
    Weather.forget_a_clone: 1,
    Weather.cut: 4,
    Weather.go_silent: 1,
    Weather.lose_the_answer_to_a_start: 2,
    Weather.double_frames: 2,
    Weather.restart_a_node: 1,
    Weather.restart_the_hub: 1,
}


@settings(max_examples=6, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
@pytest.mark.slow
def test_each_write_runs_once_and_the_view_ends_as_the_nodes_are(chance):
    """Hypothesis also seeds the jitter and trio's scheduler, so a failure can be run again."""

    async def run(folder):
        async with simulation(folder) as sim:
            await _weather_through(sim, chance)

    seeded_ids = mock.patch("secrets.token_hex", lambda size: chance.randbytes(size).hex())
    with seeded_ids, tempfile.TemporaryDirectory() as folder:
        trio.run(run, folder, clock=MockClock(autojump_threshold=0))


async def _weather_through(sim, chance):
    for name in NODES:
        await sim.add_node(name)
    weather = Weather(sim, chance)

    for happening in chance.choices(list(ODDS), list(ODDS.values()), k=STEPS):
        await happening(weather)
        for _ in range(chance.randrange(8)):  # so that a fault can land inside a call
            await trio.lowlevel.checkpoint()
        await trio.sleep(chance.choice([0, 0, 0.05, 1, 4]))
    await trio.sleep(90)

    outcomes = {id: set() for id in weather.writes}
    for id, result in weather.answers:
        outcomes[id].add(_outcome(await result()))
    machines = sim.machines.values()
    runs = Counter(call.request_id for machine in machines for call in machine.effects)
    for id, told in outcomes.items():
        allowed = {1} if "ran" in told else {0, 1} if "unknown" in told else {0}
        assert runs[id] in allowed, (weather.writes[id], told)
    assert len(runs) > STEPS / 20, "too few writes got through to show anything"
    truth = [
        as_data(clone)[0] for machine in machines for clone in machine.report().clones.values()
    ]
    assert sorted(await sim.listed(), key=str) == sorted(truth, key=str)


def _outcome(result):
    if result is None or result.get("error", {}).get("code") == "unknown_outcome":
        return "unknown"
    return "refused" if "error" in result else "ran"
