"""Many simulated nodes in one process: the real link client, each in front of a fake machine.

python -m benchmarks.fleet_crowd HUB_URL TOKENS_FILE
"""

import contextlib
import functools
import json
import logging
import resource
import sys
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.dialler import keep_linked
from shadowclone_hub.link.frames import Socket
from shadowclone_hub.link.link_file import Membership
from shadowclone_hub.link.websocket import dial_hub
from shadowclone_hub.model.results import Question
from tests.support.machine import FullMachine

STATES = ("waiting", "working", "working", *["done"] * 7)
ONE_HUNG_IN = 10
_QUESTION = Question(
    id="qabc123", kind="permission", text="npm run test -- checkout", options=("allow", "deny")
)


@attrs.frozen
class Hung:
    """Sends its snapshot and then hears nothing, not even that the hub has gone."""

    _socket: Socket

    async def send(self, text):
        await self._socket.send(text)

    async def receive(self):
        await trio.sleep_forever()


@contextlib.asynccontextmanager
async def dial_hung(membership):
    async with dial_hub(membership) as socket:
        yield Hung(socket)


def machine_with_clones(name):
    machine = FullMachine(name)
    for state in STATES:
        id = machine.put(title="Fix the discount that applies twice at checkout").id
        questions = [_QUESTION] * (state == "waiting")
        machine.put(id, state=state, branch=f"shadowclone/{id}", questions=questions)
    return machine


async def run(url, tokens):
    async with trio.open_nursery() as nursery:
        for number, (name, token) in enumerate(tokens.items()):
            dial = dial_hub if number % ONE_HUNG_IN else dial_hung
            membership = Membership(url, name, Secret(token))
            nursery.start_soon(
                keep_linked, machine_with_clones(name), functools.partial(dial, membership)
            )


def main(url, tokens_file):
    logging.disable(logging.WARNING)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4096), most_files))
    trio.run(run, url, json.loads(Path(tokens_file).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
