"""`serve` and runners are killed at seeded random moments, under a stream of writes."""

import contextlib
import json
import random
import signal
import threading
import time

import httpx2
import psutil
import pytest

from shadowclone_hub.model.results import UNFINISHED
from tests.support.puppet import prompts_of
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

SEED = 20_260_101
CLONES = 10
MESSAGES = 20
HUB_KILLS = 3


def work(word):
    return f"run: echo {word} >> done; sleep 0.1; touch {word}"


class Phone:
    """Repeats each call until it is acknowledged, as the tools tell a model to."""

    def __init__(self, client):
        self.client = client
        self.words = {}

    def write(self, word, **arguments):
        def acknowledged():
            with contextlib.suppress(httpx2.TransportError):
                return self.client.result("shadowclone_clone", request_id=word, **arguments)

        id = until(acknowledged)["clone"]["id"]
        self.words.setdefault(id, []).append(word)

    def clones(self):
        return self.client.result("shadowclone_sessions", operation="list")["clones"]

    def settled(self):
        return not any(clone["state"] in UNFINISHED for clone in self.clones())


@pytest.mark.slow
def test_every_write_takes_effect_once_and_every_file_is_saved(own_node):
    owner = own_node.owner
    chance = random.Random(SEED)
    own_node.configure(max_clones=4, resume=False)
    hubs = [owner.serve()]
    calm = threading.Event()
    kills = []

    def kill_runners(chance):
        while not calm.wait(chance.uniform(0.1, 1.2)):
            with contextlib.suppress(IndexError, psutil.Error):
                chance.choice(own_node.runners()).kill()
                kills.append(1)

    def kill_hub(delay):
        time.sleep(delay)
        hubs[-1].end(signal.SIGKILL)
        hubs.append(owner.serve(port=None))

    with connect(owner.url) as http:
        phone = Phone(sign_in(http, owner.pairing_code()))
        threads = [threading.Thread(target=kill_runners, args=[random.Random(SEED + 1)])]
        threads[0].start()
        try:
            for number in range(CLONES + MESSAGES):
                if number % ((CLONES + MESSAGES) // HUB_KILLS) == 5:
                    until(lambda: not any(thread.is_alive() for thread in threads[1:]))
                    threads.append(
                        threading.Thread(target=kill_hub, args=[chance.uniform(0, 0.05)])
                    )
                    threads[-1].start()
                word = f"w{number:02}"
                if number < CLONES:
                    phone.write(word, operation="start", task=work(word))
                else:
                    id = chance.choice(list(phone.words))
                    phone.write(word, operation="send", id=id, text=work(word))
                time.sleep(chance.uniform(0, 0.3))
        finally:
            calm.set()
            for thread in threads:
                thread.join()

        until(phone.settled, "no clone to stay working")
        assert kills
        assert {clone["id"] for clone in phone.clones()} == set(phone.words)
        assert len(phone.words) == CLONES
        for clone in phone.clones():
            assert clone["state"] in ("done", "interrupted"), clone["reason"]
            if files := {path.name for path in own_node.workspace(clone["id"]).glob("w*")}:
                assert files <= own_node.saved_files(clone)

        # An interrupted clone reads what is left for it when it is told to go on.
        for id in list(phone.words):
            phone.write(f"last-{id}", operation="send", id=id, text=work(f"last-{id}"))
        until(phone.settled, "every clone to finish")
        for clone in phone.clones():
            lines = prompts_of(owner, clone["id"]).read_text().splitlines()
            heard = [line for prompt in map(json.loads, lines) for line in prompt.split("\n\n")]
            assert clone["state"] == "done"
            assert heard == list(map(work, phone.words[clone["id"]]))
            done = own_node.saved(clone, "done").split()
            assert len(done) == len(set(done))
    hub = psutil.Process(hubs[-1].process.pid)
    until(lambda: {*owner.processes()} == {hub, *own_node.running("fork_server")}, "all to end")
