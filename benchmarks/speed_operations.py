"""How long each operation takes through each interface, on a real repository. Linux only.

python -m benchmarks.speed_operations [REPOSITORY]

The repository, by default this project's, is cloned and not changed. The first table has the CPU
time of the client, the hub, the node and all that they run, until nothing is left to do. The second
has the time until the answer, and for work that goes on, until the clone is done.
"""

import base64
import collections
import contextlib
import functools
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import attrs

from benchmarks import cpu
from benchmarks.speed_clients import Stdio, Terminal
from shadowclone_hub.clones.processes import adopt_orphans
from tests.board.app import AppBoard
from tests.board.driver import phone_page
from tests.support.browser import chromium
from tests.support.commands import Phone, add_project, join
from tests.support.owner import Owner
from tests.support.previews import PYTHON, READABLE
from tests.support.programs import ROOT

READS = 3
ATTACHMENT = b"A line of a log that the owner sends along.\n" * 2000
BY_HAND = "git by hand"
_QUIET_SECONDS = 0.05
_TURN = "git add -A && git commit -qm Turn"
# What the owner would type in a worktree for each row, in the order of a clone's life.
YARDSTICKS = {
    "start": f"git worktree add -qb work ../work && cd ../work && seq 200 > new.txt && {_TURN}",
    "get": "git rev-list --left-right --count trunk...HEAD",
    "get diff": "git diff trunk",
    "get turns": "git log --shortstat trunk..",
    "get file": "git show HEAD:new.txt",
    "send": f"echo more >> new.txt && {_TURN}",
    "run": "wc new.txt && git status --porcelain",
    "undo": "git reset -q --hard HEAD~",
    "attach, and its send": f"echo more >> new.txt && {_TURN}",
    "answer": "git status --porcelain",
    "publish": "git push -q origin work",
    "merge": "git -C ../project merge -q --no-ff --no-edit work",
    "archive": "git -C ../project worktree remove ../work",
}


@attrs.define
class Cell:
    """Seconds."""

    answer: float = 0
    done: float | None = None
    cpu: float | None = 0

    def cost(self):
        return "" if self.cpu is None else f"{self.cpu * 1000:.0f}"

    def waits(self):
        waits = [self.answer] if self.done is None else [self.answer, self.done]
        return " / ".join(f"{seconds * 1000:.0f}" for seconds in waits)


class Stopwatch:
    def __init__(self, owners):
        self._owners = owners
        self.cells = collections.defaultdict(dict)
        self.settle()

    def time(self, row, column, action, *, then=None, times=1):
        """Time an action and the wait that follows it, and return the action's result."""
        cell = self.cells[row][column] = Cell()
        others = self._at_rest
        own = time.process_time()
        began = time.perf_counter()
        for _ in range(times):
            result = action()
        cell.answer = (time.perf_counter() - began) / times
        if then:
            then(result)
            cell.done = time.perf_counter() - began
        own = time.process_time() - own
        self.settle()
        cell.cpu = (own + self._at_rest - others) / times
        return result

    def settle(self):
        """Wait until no runner lives and no process works. What came before then counts no more."""
        self._at_rest = _cpu_of_others()
        while True:
            time.sleep(_QUIET_SECONDS)
            before = self._at_rest
            self._at_rest = _cpu_of_others()
            is_quiet = abs(self._at_rest - before) < _QUIET_SECONDS / 50
            if is_quiet and not any(owner.runners() for owner in self._owners):
                return

    def show(self, title, columns, figure):
        print(f"\n{title:24}", *(f"{column:>13}" for column in columns))
        for row, cells in self.cells.items():
            figures = (figure(cells[column]) if column in cells else "" for column in columns)
            print(f"{row:24}", *(f"{each:>13}" for each in figures))


def _cpu_of_others():
    own = time.process_time()
    return cpu.used() - own


@attrs.define
class Life:
    """One clone, which goes through every operation that needs no GitHub."""

    stopwatch: Stopwatch
    column: str
    client: Phone | Stdio | Terminal
    phone: Phone  # which waits, and does what is not timed
    node: str
    attachment: Path
    id: str = ""

    def live(self):
        name = f"{uuid.uuid4().hex}.txt"
        more = f"run: echo more >> {name}"
        self.id = self._work("start", task=f"run: seq 200 > {name}", node=self.node)["clone"]["id"]
        id = self.id
        self._read("list", "list")
        self._read("list since", "list", since="12h")
        self._read("get", "get", id=id)
        for view in ("diff", "log", "turns"):
            self._read(f"get {view}", "get", id=id, view=view)
        self._read("get file", "get", id=id, view="file", path=name)
        self._read("sessions", "sessions")
        self._work("send", id=id, text=more)
        self._work("run", id=id, command=f"wc {name}")
        self._work("undo", id=id)
        self._time("attach, and its send", lambda: self._send_a_file(more), then=self._until_done)
        self._work("answer", id=id, question=self._a_plan(), text="approve")
        assert self._write("preview", id=id)["url"]
        self._write("stop", id=id)
        # The kernel forgets the time of what it kills in a sandbox, so the sum can even fall.
        self.stopwatch.cells["stop"][self.column].cpu = None
        self._write("publish", id=id)
        self._work("merge", id=id)
        assert self.phone.clone(id)["merged"]
        self.stopwatch.settle()
        self._write("archive", id=id)
        made = self._write("schedule", task=f"say: {name}", when="0 3 1 1 *", node=self.node)
        self.phone.call("stop", id=made["schedule"]["id"])
        self.stopwatch.settle()

    def _read(self, row, operation, **arguments):
        times = 1 if isinstance(self.client, Terminal) else READS
        self._time(row, lambda: self.client.call(operation, **arguments), times=times)

    def _write(self, operation, then=None, **arguments):
        return self._time(operation, lambda: self._call(operation, **arguments), then=then)

    def _work(self, operation, **arguments):
        return self._write(operation, self._until_done, **arguments)

    def _time(self, row, action, **options):
        return self.stopwatch.time(row, self.column, action, **options)

    def _call(self, operation, **arguments):
        return self.client.call(operation, request_id=uuid.uuid4().hex, **arguments)

    def _until_done(self, written):
        self.phone.reaches(written["clone"]["id"], "done")

    def _send_a_file(self, text):
        if isinstance(self.client, Terminal):
            return self._call("send", id=self.id, text=text, attach=self.attachment)
        data = base64.b64encode(ATTACHMENT).decode()
        self._call("attach", id=self.id, name=self.attachment.name, data=data, size=len(ATTACHMENT))
        return self._call("send", id=self.id, text=text)

    def _a_plan(self):
        """Have the clone wait with a plan, and return that question's id."""
        self.phone.call("send", id=self.id, text="say: A plan.", kind="plan")
        [question] = self.phone.reaches(self.id, "waiting")["questions"]
        self.stopwatch.settle()
        return question["id"]


def by_hand(stopwatch, owner, project):
    owner.git(project, "branch", "trunk")
    stopwatch.settle()
    for row, script in YARDSTICKS.items():
        folder = project if row == "start" else project.with_name("work")
        options = {"shell": True, "check": True, "capture_output": True, "env": owner.env}
        stopwatch.time(
            row, BY_HAND, functools.partial(subprocess.run, script, cwd=folder, **options)
        )


def first_paint(stopwatch, folder, owner):
    """Open /board in a browser that is signed in, until it shows a clone."""
    with chromium(folder) as browser, phone_page(browser) as page:
        board = AppBoard(page)
        board.sign_in(owner)

        def paint():
            board.show()
            board.main.get_by_text("On the board").first.wait_for()

        page.goto("about:blank")
        stopwatch.settle()
        stopwatch.time("the board's first paint", "HTTP", paint)


def check_out(owner, repository):
    """Give the owner a checkout, and an origin of its own to push to."""
    home = owner.user_home
    owner.git(home, "-c", "safe.directory=*", "clone", "-q", "--bare", repository, "origin.git")
    owner.git(home, "clone", "-q", "origin.git", "project")
    return home / "project"


def register(owner, project):
    add_project(owner, project, "sandboxed")
    serving = f"{PYTHON} -m http.server $PORT --bind 127.0.0.1"
    options = ["--merge", "--publish", "--setup", "true", "--check", "true", "--preview", serving]
    options += [f"--readable={folder}" for folder in READABLE]
    owner.set_up("repo", "add", project, "--name", "project", *options)


def measure(stack, folder, repository):
    desk, laptop, plain = (
        stack.enter_context(contextlib.closing(Owner(folder / name)))
        for name in ("desk", "laptop", "plain")
    )
    for owner in (desk, laptop):
        register(owner, check_out(owner, repository))
    unregistered = check_out(plain, repository)
    attachment = folder / "notes.log"
    attachment.write_bytes(ATTACHMENT)
    desk.set_up("config", "set", "name", "desk")
    desk.serve()
    join(laptop, "laptop", desk, desk.url)
    laptop.spawn("link")
    phone = stack.enter_context(Phone.of(desk, desk.url))
    phone.wait_for_node("laptop")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    mcp = stack.enter_context(subprocess.Popen([*desk.command, "mcp"], env=desk.env, **pipes))
    columns = {
        "HTTP": (phone, "desk"),
        "stdio": (Stdio(mcp), "desk"),
        "terminal": (Terminal(desk), "desk"),
        "joined node": (phone, "laptop"),
    }
    for node in ("desk", "laptop"):  # a repository's first clone also makes its store
        phone.reaches(phone.start("say: Hello.", title="On the board", node=node), "done")
    stopwatch = Stopwatch([desk, laptop])
    for column, (client, node) in columns.items():
        Life(stopwatch, column, client, phone, node, attachment).live()
    by_hand(stopwatch, plain, unregistered)
    first_paint(stopwatch, folder, desk)
    stopwatch.show("ms of CPU", [*columns, BY_HAND], Cell.cost)
    stopwatch.show("ms to answer / to done", [*columns, BY_HAND], Cell.waits)


def main(repository=ROOT):
    adopt_orphans()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        measure(stack, Path(folder), Path(repository).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
