"""`serve` as a process: where it listens, that it is alone, and how it ends."""

import signal
import socket
import stat
from pathlib import Path

import psutil
import pytest
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.hub import create_hub
from shadowclone_hub.model.calls import SESSIONS_TOOL
from shadowclone_hub.serve import serve_hub
from tests.support.machine import FakeMachine
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import PATIENCE, until
from tests.support.wire import WiredHub, head, tool_call


def test_rule_1_a_hub_listens_on_loopback_only_and_is_alone_on_its_home(owner):
    hub = owner.serve()
    port = owner.json("status")["port"]
    listening = [
        each.laddr
        for each in psutil.Process(hub.process.pid).net_connections("inet")
        if each.status == psutil.CONN_LISTEN
    ]
    assert [host for host, _ in listening] == ["127.0.0.1"] * 2  # the second is for previews
    assert ("127.0.0.1", port) in listening

    second = owner.run("serve", "--port", 0, exits=1)
    assert "already running" in second.stderr
    assert len(second.stderr.splitlines()) == 1
    assert owner.json("status")["port"] == port

    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in owner.home.state.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


async def test_a_port_in_use_is_refused_and_not_saved(tmp_path):
    hub = create_hub(tmp_path, machine=FakeMachine())
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(OwnerError, match="--port N"),
    ):
        await serve_hub(hub, other.getsockname()[1])

    assert hub.authority.settings.read().port == 4517
    assert not is_held(hub.home.serve_lock)


async def test_a_stopped_hub_frees_its_port_and_its_locks(tmp_path):
    async with WiredHub(tmp_path).serving() as hub:
        assert is_held(hub.parts.home.listening_lock)

    assert not is_held(hub.parts.home.listening_lock)
    with pytest.raises(ConnectionRefusedError):
        await hub.connect()


async def test_upkeep_that_fails_is_logged_and_started_again(tmp_path, caplog):
    class Broken(FakeMachine):
        tries = 0

        async def tend(self):
            self.tries += 1
            if self.tries == 1:
                raise PermissionError("a lock file")
            tended.set()
            await trio.sleep_forever()

    tended = trio.Event()
    hub = create_hub(tmp_path, machine=Broken())
    async with trio.open_nursery() as nursery:
        await nursery.start(serve_hub, hub, 0)
        await tended.wait()
        assert is_held(hub.home.listening_lock)
        nursery.cancel_scope.cancel()

    assert "the upkeep of clones failed" in caplog.text
    assert "PermissionError: a lock file" in caplog.text


def test_a_signal_during_the_imports_exits_0_too(owner):
    hub = owner.spawn("serve", "--port", 0)
    until(lambda: "pydantic_core" in Path(f"/proc/{hub.process.pid}/maps").read_text())
    assert hub.end() == 0
    assert "Traceback" not in hub.output


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_answers_open_waits_and_exits_0(owner, how):
    owner.set_up("agent", "add", "silent", "--", "sleep", "600")
    repository = owner.repository()
    owner.set_up("repo", "add", repository, "--mode", "ask", "--agent", "silent")
    hub = owner.serve()
    with connect(owner.url) as http:
        client = sign_in(http, owner.pairing_code())
        clone = client.result("shadowclone_clone", operation="start", task="Wait")["clone"]
        headers, body = tool_call(
            SESSIONS_TOOL, {"operation": "get", "id": clone["id"], "wait": 50}
        )
        headers |= {"Authorization": f"Bearer {client.access_token}", "Content-Length": len(body)}
        with socket.create_connection(("127.0.0.1", http.base_url.port), PATIENCE) as wait:
            # The hub has read the wait once it has answered the request in front of it.
            wait.sendall(head("HEAD", "/mcp") + head("POST", "/mcp", headers) + body)
            assert wait.recv(65536).startswith(b"HTTP/1.1 401")
            assert client.has_access()

            assert hub.end(how) == 0
            assert wait.recv(65536).startswith(b"HTTP/1.1 503")
    assert "Traceback" not in hub.output
