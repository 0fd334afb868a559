"""The real ntfy server, on loopback."""

import contextlib
import json
import socket
import subprocess
import urllib.request

import psutil

from tests.support.programs import program
from tests.support.waiting import PATIENCE, until

TOKEN = "tk_" + "madeup" * 4 + "token"
# ntfy wants a password's hash for each user. Nobody signs in with this one.
_USER = "owner:$2a$10$" + "a" * 53 + ":user"
# Anyone may read the topic `clones`, and only TOKEN may write to it.
PRIVATE = {
    "auth_default_access": "read-only",
    "auth_users": _USER,
    "auth_access": "owner:clones:write",
    "auth_tokens": f"owner:{TOKEN}",
}


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Ntfy:
    """`with Ntfy(folder) as ntfy`. Keywords are settings of `ntfy serve`."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self._config = folder / "server.yml"
        self._config.write_text("")  # in place of the machine's own
        self._port = _free_port()
        self.server = f"http://127.0.0.1:{self._port}"
        self.url = f"{self.server}/clones"
        settings = {
            "listen_http": f"127.0.0.1:{self._port}",
            "cache_file": folder / "cache.db",
            "auth_file": folder / "auth.db",
            "visitor_request_limit_burst": 100_000,
            # The hub's requests count against 127.0.0.1, and those of `pushes` do not.
            "behind_proxy": "true",
            "visitor_request_limit_exempt_hosts": "127.0.0.2",
            "log_level": "error",
            **settings,
        }
        self._env = {f"NTFY_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self):
        command = [program("ntfy"), "serve", "--config", self._config]
        self._process = psutil.Popen(command, env=self._env, stdin=subprocess.DEVNULL)
        until(self._listens, "ntfy to listen")

    def stop(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait(PATIENCE)

    def pushes(self):
        """Every message of the topic so far, oldest first."""
        request = urllib.request.Request(
            f"{self.url}/json?poll=1", headers={"X-Forwarded-For": "127.0.0.2"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE) as response:
            return [json.loads(line) for line in response]

    def wait_for(self, words):
        """The first push with these words in its title."""
        return until(
            lambda: next((push for push in self.pushes() if words in push["title"]), None),
            f"a push titled {words!r}",
        )

    def _listens(self):
        assert self._process.poll() is None, "ntfy exited"
        return any(each.status == psutil.CONN_LISTEN for each in self._process.net_connections())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
