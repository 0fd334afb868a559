"""Hub, link and runners are killed at seeded moments, under races, chains, moves and questions."""

import collections
import contextlib
import json
import random
import signal
import threading
import time

import httpx2
import psutil
import pytest

from shadowclone_hub.clones.states import MOST_RESUMES
from tests.support.commands import Phone, join
from tests.support.own_node import OwnNode
from tests.support.puppet import prompts_of, set_up_puppet
from tests.support.waiting import until

SEED = 20_270_101
ROUNDS = 2
RUNNER_KILLS = 14
# An agent holds this lock of its folder, so a second one in the same workspace would show.
ALONE = "flock -n .git/agent sleep 0.2 || touch ~/two-agents"


def work(word):
    return f"run: {ALONE}; echo {word} >> ~/ran-$(basename $PWD); touch {word}"


def acknowledged(phone, operation, request_id, **arguments):
    """Repeated until it is answered, as the tools tell a model to."""

    def attempt():
        with contextlib.suppress(httpx2.TransportError):
            result = phone.attempt(operation, request_id=request_id, **arguments)
            assert result.get("error", {}).get("code") in (None, "offline", "unknown_outcome")
            return result.get("clones")

    return [clone["id"] for clone in until(attempt, request_id)]


@pytest.mark.slow
def test_nothing_runs_twice_and_a_stopped_clone_never_wakes(own_node, new_owner):
    chance = random.Random(SEED)
    laptop = OwnNode(new_owner("laptop"))
    laptop.owner.git(laptop.owner.user_home, "clone", "-q", own_node.repository)
    set_up_puppet(laptop.owner)
    laptop.register(laptop.owner.user_home / "project")
    own_node.configure(name="desk")
    for node in (own_node, laptop):
        node.configure(max_clones=3, park_minutes=0.001)
    set_up_puppet(own_node.owner, "--always=fail: The model is overloaded (529)", name="doomed")
    hub = own_node.owner.serve()
    url = own_node.owner.url
    join(laptop.owner, "laptop", own_node.owner, url)
    link = laptop.owner.spawn("link")
    words = {}
    kills = []
    calm = threading.Event()

    def kill_runners(chance):
        while len(kills) < RUNNER_KILLS and not calm.wait(chance.uniform(0.2, 1.0)):
            with contextlib.suppress(IndexError, psutil.Error):
                chance.choice(own_node.runners() + laptop.runners()).kill()
                kills.append(1)

    def hurry():
        """The moment to resume comes at once."""
        for node in (own_node, laptop):
            with node.db.transaction():
                for id in node.store.resuming():
                    node.set_time(id, "resume_at", node.clock())

    with Phone.of(own_node.owner, url) as phone:
        phone.wait_for_node("laptop")

        def start(word, lines="", **arguments):
            ids = acknowledged(phone, "start", word, task=work(word) + lines, **arguments)
            words.update(dict.fromkeys(ids, word))
            return ids

        killer = threading.Thread(target=kill_runners, args=[random.Random(SEED + 1)])
        killer.start()
        try:
            [doomed] = start("doomed", agent="doomed")
            stopped = []
            for n in range(ROUNDS):
                first, _ = start(f"race{n}", agents=["puppet", "puppet"])
                start(f"chain{n}", **{"from": first})
                start(f"move{n}", node="laptop", **{"from": first})
                start(f"ask{n}", "\nask: echo allowed >> ~/ran-$(basename $PWD)")
                stopped += start(f"stop{n}", "\nrun: sleep 1000", node="laptop")
                time.sleep(chance.uniform(0, 1))
                hub.end(signal.SIGKILL), link.end(signal.SIGKILL)
                hub = own_node.owner.serve(port=None)
                link = laptop.owner.spawn("link")
                acknowledged(phone, "stop", f"halt{n}", id=stopped[-1])
                hurry()
        finally:
            calm.set()
            killer.join()

        def ends_of(id):
            if id in stopped:  # the stop may have found it interrupted, and cancelled its resuming
                return "stopped", "interrupted"
            return ("failed",) if id == doomed else ("done",)

        def settled():
            hurry()
            clones = phone.call("list")["clones"]
            for clone in clones:
                for question in clone["questions"]:
                    phone.attempt("answer", id=clone["id"], question=question["id"], text="yes")
                gave_up = clone["state"] == "interrupted" and not clone["resume_at"]
                if gave_up and clone["id"] not in stopped:  # it was killed too often
                    phone.attempt("send", id=clone["id"], text="say: Go on.")
            at_rest = [c["state"] in ends_of(c["id"]) for c in clones]
            time.sleep(0.3)
            return all(at_rest) and not any(c["resume_at"] for c in clones) and clones

        clones = until(settled, "all to come to rest", 150)
    assert bool(kills)
    assert {clone["id"] for clone in clones} == set(words)
    assert len(words) == 1 + 6 * ROUNDS
    for clone in clones:
        id = clone["id"]
        node = laptop if clone["node"] == "laptop" else own_node
        ran = node.owner.user_home / f"ran-{id}"
        counts = collections.Counter(ran.read_text().split() if ran.exists() else ())
        assert counts <= collections.Counter([words[id], "allowed"])
        if clone["state"] == "done":
            layout = {file.name for file in node.workspace(id).iterdir()} - {".git"}
            assert layout == node.saved_files(clone)
            heard = map(json.loads, prompts_of(node.owner, id).read_text().splitlines())
            assert sum(work(words[id]) in prompt for prompt in heard) >= 1
        assert not (node.owner.user_home / "two-agents").exists()
    sends = len(own_node.store.latest_messages(doomed, 100))
    turns = len(prompts_of(own_node.owner, doomed).read_text().splitlines())
    assert turns <= (1 + sends) * (1 + MOST_RESUMES)
    until(lambda: not own_node.runners() + laptop.runners(), "every runner to leave")
    laptop.db.close()
