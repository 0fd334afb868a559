"""A real hub in this process: a SQLite file and a loopback port, a fake machine and clock.

It runs trio in a thread of its own, so plain tests and trio tests can both use it.
"""

import concurrent.futures
import contextlib
import threading

import trio

from shadowclone_hub.auth.pairing import CodeKind
from shadowclone_hub.base.home import Home
from shadowclone_hub.hub import create_hub
from shadowclone_hub.serve import serve_hub
from tests.support.clock import FakeClock
from tests.support.machine import FakeMachine
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import PATIENCE


class ServedHub:
    """`with ServedHub(folder) as hub`. Leaving raises whatever ended the hub early."""

    def __init__(self, folder, *, machine=None, clock=None):
        self.home = folder if isinstance(folder, Home) else Home(folder)
        self.clock = clock or FakeClock()
        self.machine = machine or FakeMachine(clock=self.clock)
        self.port = 0
        self._connections = {}
        self._stop = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        for connection in self._connections.values():
            connection.close()

    def start(self):
        """Open the home anew and serve it, on the same port as before."""
        self.parts = create_hub(self.home, machine=self.machine, clock=self.clock)
        self.authority = self.parts.authority
        started = concurrent.futures.Future()
        self._ended = concurrent.futures.Future()
        threading.Thread(target=self._run, args=[started], daemon=True).start()
        self.port, self._trio_token, self._stop = started.result(PATIENCE)

    def stop(self):
        if self._stop:
            with contextlib.suppress(trio.RunFinishedError):
                self._trio_token.run_sync_soon(self._stop)
            self._stop = None
            self._ended.result(PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def http(self):
        return self.http_from(None)

    def http_from(self, source):
        """An HTTP client whose requests look as if a proxy had passed them on from `source`."""
        if source not in self._connections:
            self._connections[source] = connect(self.url, source=source)
        return self._connections[source]

    def configure(self, **settings):
        """Change `HubSettings`, as a command would."""
        self.authority.settings.change(**settings)

    def pairing_code(self, kind="client"):
        return self.authority.pairing.issue(CodeKind(kind)).code.reveal()

    def sign_in(self, **metadata):
        return sign_in(self.http, self.pairing_code(), **metadata)

    def join(self, name):
        """The token of a newly joined node."""
        answer = self.http.post(
            "/nodes/pair", json={"code": self.pairing_code("node"), "name": name}
        )
        assert answer.status_code == 201, answer.text
        return answer.json()["token"]

    def _run(self, started):
        async def serve():
            async with trio.open_nursery() as nursery:
                port = await nursery.start(serve_hub, self.parts, self.port)
                token = trio.lowlevel.current_trio_token()
                started.set_result((port, token, nursery.cancel_scope.cancel))

        try:
            self._ended.set_result(trio.run(serve))
        except BaseException as error:
            (self._ended if started.done() else started).set_exception(error)
