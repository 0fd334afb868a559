"""How long each operation takes through each interface, on a real repository. Linux only.

python -m benchmarks.speed_operations [REPOSITORY]

The repository, by default this project's, is cloned and not changed. A cell has the milliseconds
until the answer, and then the interface's own: those of CPU in the client, the hub and the node,
without their git and their runners.
"""

import collections
import contextlib
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from shadowclone_hub.model.arguments import OPERATIONS
from tests.board.app import AppBoard
from tests.board.driver import phone_page
from tests.support.browser import chromium
from tests.support.commands import Phone, add_project, join
from tests.support.owner import Owner
from tests.support.previews import PYTHON, READABLE
from tests.support.programs import ROOT
from tests.support.waiting import until

READS = 3
_HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


class Stdio:
    """A client of `mcp`."""

    def __init__(self, process):
        self.process = process
        self._ids = itertools.count()
        self._ask("initialize", _HELLO)
        self._send(method="notifications/initialized")

    def call(self, operation, **arguments):
        params = {"name": OPERATIONS[operation].tool, "arguments": {"operation": operation}}
        params["arguments"] |= arguments
        result = self._ask("tools/call", params)
        assert not result["isError"], result
        return result["structuredContent"]

    def _ask(self, method, params):
        self._send(id=next(self._ids), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)


class Terminal:
    """Makes each call by its command, with --json."""

    def __init__(self, owner):
        self._owner = owner

    def call(self, operation, **arguments):
        view = arguments.pop("view", None)
        by_view = {None: "show", "log": "logs", "file": "cat"}
        words = ["clone", by_view.get(view, view) if operation == "get" else operation]
        if operation == "schedule":
            words = ["schedule", "add"]
        for name in ("id", "question", "task", "text", "command", "path"):
            words += [arguments.pop(name)] if name in arguments else []
        words += [f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()]
        return self._owner.json(*words)


class Stopwatch:
    """Keeps the best time of each row in each column."""

    def __init__(self, processes):
        self._processes = processes
        self.cells = collections.defaultdict(dict)

    @contextlib.contextmanager
    def timing(self, row, column):
        cpu_before = self._cpu_seconds()
        began = time.perf_counter()
        yield
        seconds = (time.perf_counter() - began, self._cpu_seconds() - cpu_before)
        best = self.cells[row].get(column, seconds)
        self.cells[row][column] = tuple(map(min, best, seconds))

    def _cpu_seconds(self):
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        seconds = sum(usage.ru_utime + usage.ru_stime for usage in both)
        for process in self._processes:
            seconds += time.clock_gettime(~process.pid << 3 | 2)  # Linux's clock of a process
        return seconds


def one_life(stopwatch, column, client, phone, node):
    """Take a clone through every operation that needs no GitHub."""

    def timed(row, operation, **arguments):
        if OPERATIONS[operation].tool != OPERATIONS["get"].tool:
            arguments["request_id"] = uuid.uuid4().hex
        with stopwatch.timing(row, column):
            return client.call(operation, **arguments)

    def until_done(operation, **arguments):
        with stopwatch.timing(f"{operation}, until done", column):
            timed(operation, operation, id=id, **arguments)
            return phone.reaches(id, "done")

    name = f"{uuid.uuid4().hex}.txt"
    with stopwatch.timing("start, until done", column):
        id = timed("start", "start", task=f"run: seq 200 > {name}", node=node)["clone"]["id"]
        phone.reaches(id, "done")
    for _ in range(READS if column != "terminal" else 1):
        timed("list", "list")
        timed("list since", "list", since="12h")
        timed("get", "get", id=id)
        for view in ("diff", "log", "turns"):
            timed(f"get {view}", "get", id=id, view=view)
        timed("get file", "get", id=id, view="file", path=name)
        timed("sessions", "sessions")
    until_done("send", text=f"run: echo more >> {name}")
    until_done("run", command=f"wc {name}")
    until_done("undo")
    assert timed("preview", "preview", id=id)["url"]
    timed("stop", "stop", id=id)
    until_done("merge")
    until(lambda: phone.clone(id)["merged"], "the merge")
    timed("archive", "archive", id=id)
    made = timed("schedule", "schedule", task=f"say: {name}", when="0 3 1 1 *", node=node)
    phone.call("stop", id=made["schedule"]["id"])


def first_paint(stopwatch, folder, owner):
    """Open /board in a browser that is signed in, until it shows a clone."""
    with chromium(folder) as browser, phone_page(browser) as page:
        board = AppBoard(page)
        board.sign_in(owner)
        for _ in range(READS):
            page.goto("about:blank")
            with stopwatch.timing("the board's first paint", "HTTP"):
                board.show()
                board.main.get_by_text("On the board").first.wait_for()


def set_up(owner, repository):
    project = owner.user_home / "project"
    owner.git(owner.user_home, "-c", "safe.directory=*", "clone", "-q", repository, project)
    add_project(owner, project, "sandboxed")
    serving = f"{PYTHON} -m http.server $PORT --bind 127.0.0.1"
    options = ["--merge", "--setup", "true", "--check", "true", "--preview", serving]
    options += [f"--readable={folder}" for folder in READABLE]
    owner.set_up("repo", "add", project, "--name", "project", *options)


def measure(stack, folder, repository):
    desk, laptop = (
        stack.enter_context(contextlib.closing(Owner(folder / name))) for name in ("desk", "laptop")
    )
    for owner in (desk, laptop):
        set_up(owner, repository)
    desk.set_up("config", "set", "name", "desk")
    hub = desk.serve()
    join(laptop, "laptop", desk, desk.url)
    link = laptop.spawn("link")
    phone = stack.enter_context(Phone.of(desk, desk.url))
    phone.wait_for_node("laptop")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    mcp = stack.enter_context(subprocess.Popen([*desk.command, "mcp"], env=desk.env, **pipes))
    stopwatch = Stopwatch([hub.process, link.process, mcp])
    columns = {
        "HTTP": (phone, "desk"),
        "stdio": (Stdio(mcp), "desk"),
        "terminal": (Terminal(desk), "desk"),
        "joined node": (phone, "laptop"),
    }
    for node in ("desk", "laptop"):  # a repository's first clone also makes its store
        phone.reaches(phone.start("say: Hello.", title="On the board", node=node), "done")
    for column, (client, node) in columns.items():
        one_life(stopwatch, column, client, phone, node)
    first_paint(stopwatch, folder, desk)
    print(f"{'ms / ms of CPU':24}", *(f"{column:>14}" for column in columns))
    for row, cells in stopwatch.cells.items():
        figures = (f"{wall * 1000:.0f} / {cpu * 1000:.0f}" for wall, cpu in cells.values())
        print(f"{row:24}", *(f"{each:>14}" for each in figures))


def main(repository=ROOT):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        measure(stack, Path(folder), Path(repository).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
