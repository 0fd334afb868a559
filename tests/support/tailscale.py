"""Tailscale for one owner. The real one needs an account, so a stand-in program answers."""

import json
import shlex
import socket
import sys
from pathlib import Path

from tests.support.in_process import write_program

NAME = "desk.example.ts.net"
URL = f"https://{NAME}"


class StandInTailscale:
    def __init__(self, owner):
        self._file = owner.folder / "tailscale.json"
        self._file.write_text("{}")
        self.set(name=NAME, daemon=True, backend="Running", operator=True, config=None)
        self.set(funnel="enabled")  # or "waits" for approval, or "exits" with nothing done
        command = [sys.executable, "-IS", Path(__file__).with_name("tailscale_program.py")]
        write_program(
            owner, "tailscale", f'exec {shlex.join(map(str, [*command, self._file]))} "$@"'
        )

    def set(self, **changes):
        draft = self._file.with_suffix(".draft")  # since a running hub reads it too
        draft.write_text(json.dumps(json.loads(self._file.read_text()) | changes))
        draft.replace(self._file)

    def approve(self):
        self._file.with_name("approved").touch()

    @property
    def config(self):
        return json.loads(self._file.read_text())["config"]


def serving(mounts, *, public):
    """The configuration in which each path leads to a loopback port."""
    handlers = {path: {"Proxy": f"http://127.0.0.1:{port}"} for path, port in mounts.items()}
    config = {"TCP": {"443": {"HTTPS": True}}, "Web": {f"{NAME}:443": {"Handlers": handlers}}}
    return config | ({"AllowFunnel": {f"{NAME}:443": True}} if public else {})


def keep_names_unresolved(monkeypatch):
    """No made-up name gets to a real resolver. Gives the list of those that were asked for."""
    asked = []
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if name == "127.0.0.1":
            return resolve(host, *arguments, **options)
        asked.append(name)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked
