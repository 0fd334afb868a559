"""An owner's own node in the test's process. Its runners and agents are real processes."""

import json
import sys

import attrs
import trio

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.clock import parse_time, utc_now
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.clones.launcher import ForkServer
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.mcp.render import render
from shadowclone_hub.model.arguments import OPERATIONS, parse_call
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.structured import to_structured
from shadowclone_hub.node.janitor import tidy
from shadowclone_hub.node.local import LocalNode
from shadowclone_hub.node.triggers import fire
from tests.support.clock import FakeClock
from tests.support.owner import command_line
from tests.support.waiting import until

RESULT_LIMIT = 30_000
# Runners are forked as under `serve`, from one server for all the tests of this process.
_SERVERS_VARIABLES = {"LANG": "C.UTF-8", "PATH": "/usr/bin"}
_FORK_SERVER = ForkServer(_SERVERS_VARIABLES, room=500) if sys.platform == "linux" else None


class OwnNode:
    def __init__(self, owner):
        self.owner = owner
        self.clock = utc_now
        self.db = open_clones_database(owner.home)
        self.node = LocalNode(owner.home, self.db, lambda: self.clock(), owner.env)
        self.context = self.node.context
        self.context.launcher.fork_server = _FORK_SERVER
        self.store = self.context.store
        self.repository = None

    def register(self, path=None, **options):
        self.repository = path or self.repository or self.owner.repository()
        repository = Repository(name="project", path=str(self.repository), mode=Mode.ASK)
        self.context.registry.save_repository(attrs.evolve(repository, **options))
        return self.repository

    def configure(self, **settings):
        Settings(self.db, NodeSettings).change(**settings)

    def parse(self, operation, **arguments):
        return parse_call(OPERATIONS[operation].tool, {"operation": operation, **arguments})

    def attempt(self, operation, **arguments):
        """A tool's structured result, which is always held to its size."""
        try:
            outcome = trio.run(self.node.call, self.parse(operation, **arguments), "the test")
        except Refusal as refusal:
            outcome = refusal
        structured = to_structured(outcome)
        assert max(len(json.dumps(structured)), len(render(outcome))) < RESULT_LIMIT
        return structured

    def call(self, operation, **arguments):
        result = self.attempt(operation, **arguments)
        assert "error" not in result, result
        return result

    def refusal(self, operation, **arguments):
        return self.attempt(operation, **arguments)["error"]

    def confirmed(self, operation, **arguments):
        """Make a write that needs confirming, as an owner who agrees."""
        refusal = self.refusal(operation, **arguments)
        assert refusal["code"] == "needs_confirm", refusal
        return self.call(operation, **arguments, confirm=refusal["confirm"])

    def start(self, task, **arguments):
        return self.call("start", task=task, **arguments)["clone"]["id"]

    def clone(self, id):
        return self.call("get", id=id)["clone"]

    def listed(self, id):
        """A clone as `list` shows it."""
        return next(clone for clone in self.call("list")["clones"] if clone["id"] == id)

    def reaches(self, id, state):
        """Wait until the clone is not busy, and hold it to the state expected."""

        def settled():
            clone = self.call("get", id=id, wait=5)["clone"]
            return clone["state"] not in ("queued", "working") and clone

        clone = until(settled, f"{id} to become {state}")
        assert clone["state"] == state, f"{clone['reason']}\n{self.text(id, 'log')[-5000:]}"
        return clone

    def finish(self, task, state="done", **arguments):
        return self.reaches(self.start(task, **arguments), state)

    def resume(self, clone, text, state="done"):
        self.call("send", id=clone["id"], text=text)
        return self.reaches(clone["id"], state)

    def answer(self, clone, text, state="done"):
        self.call("answer", id=clone["id"], question=clone["questions"][0]["id"], text=text)
        return self.reaches(clone["id"], state)

    def text(self, id, view, **arguments):
        """Every page of the log or the diff."""
        pages = [self.call("get", id=id, view=view, **arguments)]
        while pages[-1]["cursor"]:
            pages.append(
                self.call("get", id=id, view=view, cursor=pages[-1]["cursor"], **arguments)
            )
        return "".join(page["text"] for page in pages)

    def git(self, *arguments, **options):
        return self.owner.git(self.repository, *arguments, **options)

    def saved(self, clone, path):
        """A file as the clone's branch has it in the owner's repository."""
        return self.git("show", f"{clone['branch']}:{path}")

    def saved_files(self, clone):
        return set(self.git("ls-tree", "-rz", "--name-only", clone["branch"]).split("\0")[:-1])

    def workspace(self, id):
        return self.owner.home.workspace(id)

    def wait_for_file(self, id, name):
        until((self.workspace(id) / name).exists, f"{name} in the workspace")

    def tidy(self):
        self.wait_for_runners()
        trio.run(tidy, self.context)

    def wait_for_runners(self):
        locks = list(self.owner.home.state.glob("locks/clone-*"))
        until(lambda: not any(map(is_held, locks)), "the runners to leave")

    def upkeep(self):
        """One round of what a running `serve` or `link` does: resuming, launching, following."""
        for trigger in self.node.triggers:
            trio.run(fire, trigger)
            trio.run(self.node.upkeep.reconcile)

    def set_time(self, id, column, time):
        """Move one of the times that only the state table writes."""
        self.db.run(
            f"UPDATE clones SET {column} = ?, revision = revision + 1 WHERE id = ?", time, id
        )

    def at(self, time):
        """Stop this node's clock at a time from a result. Runners keep the real one."""
        self.clock = FakeClock(parse_time(time))
        return self.clock

    def park(self, clone):
        self.configure(park_minutes=0)
        self.store.notifier(clone["id"]).notify()
        until(lambda: self.store.clone(clone["id"]).life.hold, "it to be parked")
        self.configure(park_minutes=30)
        until(lambda: not self.runners(clone["id"]), "its runner to leave")
        return self.clone(clone["id"])

    def kill_runner(self, id):
        for runner in self.runners(id):
            runner.kill()
        until(lambda: not is_held(self.context.home.clone_lock(id)), "its lock to be free")

    def runners(self, id=""):
        return [runner for runner in self.owner.runners() if id in command_line(runner)]

    def running(self, *words):
        """The owner's processes with all these words in their command line."""
        lines = {process: command_line(process) for process in self.owner.processes()}
        return [process for process, line in lines.items() if all(w in line for w in words)]
