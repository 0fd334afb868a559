"""The servers that `speed` measures, each a process of its own, and the load on them."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import attrs
import psutil

from shadowclone_hub.agents.kind import BUILT_IN
from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.records import Clone, Life, Request, Work
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.calls import SESSIONS_TOOL
from shadowclone_hub.model.results import Base, State
from shadowclone_hub.workspaces import Ledger
from tests.support.programs import ROOT, program
from tests.support.sign_in import connect, sign_in
from tests.support.wire import tool_call

CLONES = 20
REFRESHES = 100
LOG_BYTES = 2_000_000
CLONE_ID = "clone000"


@attrs.frozen
class Run:
    calls: int
    per_second: float
    cpu_seconds: float

    @property
    def cpu_microseconds_a_call(self):
        return self.cpu_seconds / self.calls * 1e6


@attrs.frozen
class Server:
    url: str
    token: str
    process: psutil.Process

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    def call(self, arguments, version=None):
        headers, body = self._request(arguments, version)
        with connect(self.url) as http:
            result = http.post("/mcp", headers=headers, content=body).json()["result"]
        assert not result["isError"], result
        return result

    def load(self, arguments, version, connections, seconds):
        """Repeat one call with wrk, as fast as it is answered."""
        self.call(arguments, version)  # wrk sees only the status, and a refusal's is 200
        headers, body = self._request(arguments, version)
        command = [program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}", f"{self.url}/mcp"]
        command += ["--timeout=60", *(f"-H{name}: {value}" for name, value in headers.items())]
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            print(f'wrk.method = "POST"; wrk.body = [[{body.decode()}]]', file=script, flush=True)
            before = self._cpu_seconds()
            report = subprocess.check_output([*command, "-s", script.name], text=True)
        assert not re.search("Non-2xx|Socket errors", report), report
        calls, rate = re.search(r"(\d+) requests in.*Requests/sec: *(\S+)", report, re.S).groups()
        return Run(int(calls), float(rate), self._cpu_seconds() - before)

    def _request(self, arguments, version):
        headers, body = tool_call(SESSIONS_TOOL, arguments, version)
        accept = "application/json, text/event-stream"
        return {**headers, "Authorization": f"Bearer {self.token}", "Accept": accept}, body

    def _cpu_seconds(self):
        times = self.process.cpu_times()
        return times.user + times.system


def start_hub(owner, scale=1):
    """A real `serve`, with `scale` times the usual clones, tokens and log."""
    owner.run("repo", "add", owner.repository(), "--mode", "ask")
    with open_clones_database(owner.home) as db, db.transaction():
        for number in range(CLONES * scale):
            _add_ended_clone(Store(db), number, Registry(db, owner.env).repository(None))
    log = Log(owner.home.logs / CLONE_ID)
    for _ in range(LOG_BYTES * scale // 10_000):
        log.write("output", "tests/test_checkout.py::test_a_discount_applies_once PASSED\n" * 155)
    running = owner.serve()
    url = owner.url
    with connect(url) as http:
        client = sign_in(http, owner.json("pair")["code"])
        for _ in range(REFRESHES * scale):
            client.keep(client.refresh())
    running.end()  # so that it begins as fresh as the peer
    return Server(url, client.access_token, psutil.Process(owner.serve(port=None).process.pid))


@contextlib.contextmanager
def peer_of(hub, arguments):
    """The SDK's server, giving the answer that `hub` gives to a call."""
    answer = hub.call(arguments)
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as tmp:
        answer_file = Path(tmp, "answer.json")
        answer_file.write_text(json.dumps(answer))
        module = f"{__package__}.speed_peer"
        descriptor = listener.fileno()
        command = [sys.executable, "-m", module, str(descriptor), hub.token, answer_file]
        with subprocess.Popen(command, cwd=ROOT, pass_fds=[descriptor]) as process:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                peer = Server(url, hub.token, psutil.Process(process.pid))
                assert peer.call(arguments) == answer
                yield peer
            finally:
                process.kill()


def _add_ended_clone(store, number, repository):
    id = f"clone{number:03}"
    ended = utc_now() - timedelta(minutes=number)
    request = Request(
        repository=repository,
        agent=BUILT_IN[0],
        title=f"Fix the discount that applies twice at checkout ({number})",
        task="A discount code applies twice when the basket is reloaded. Fix it. " * 8,
        created_at=ended,
    )
    work = Work(
        base=Base(ref="main", commit="9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ledger=Ledger(branch=f"shadowclone/{id}"),
    )
    clone = Clone(id=id, request=request, life=Life(state=State.DONE, updated_at=ended), work=work)
    store.add(clone, request.task)
    with store.turns.editing(clone) as turn:
        turn.report = "The basket applied the code on each load. It now does so once. " * 12
