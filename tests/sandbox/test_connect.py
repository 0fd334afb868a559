"""We can reach a server that a command has started, and through it nothing outside."""

import socket

import pytest

from shadowclone_hub.base.programs import started
from shadowclone_hub.sandbox import open_sandbox
from tests.sandbox.machine import sh
from tests.support.probes import Site


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


async def port_of(server):
    said = b""
    while b"\n" not in said:
        more = await server.stdout.receive_some()
        assert more, await server.stderr.receive_some()
        said += more
    return int(said.partition(b" port ")[2].split()[0])


@pytest.mark.parametrize("confined", [True, False], ids=["sandbox", "host"])
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"] if has_ipv6() else ["127.0.0.1"])
async def test_a_real_server_answers(machine, confined, address):
    page = "a long page " * 100_000
    machine.write({"page": page}, machine.workspace)
    argv = ["python3", "-u", "-m", "http.server", "0", "-b", address]
    async with (
        open_sandbox(machine.policy(confined=confined)) as sandbox,
        started(sandbox.command(argv)) as server,
        await sandbox.connect(await port_of(server)) as stream,
    ):
        await stream.send_all(b"GET /page HTTP/1.0\r\n\r\n")
        answer = b"".join([data async for data in stream])
    assert answer.partition(b"\r\n\r\n")[2] == page.encode()


async def test_no_server_of_the_host_is_reached(machine):
    with Site() as named, Site() as other:
        async with open_sandbox(machine.policy(ports=[named.server_port])) as sandbox:
            proxy_port = int(await sh(sandbox, "echo ${http_proxy##*:}"))
            for port in (named.server_port, other.server_port, proxy_port):
                with pytest.raises(OSError):  # noqa: PT011 (which one depends on IPv6)
                    await sandbox.connect(port)


async def test_a_sandbox_that_has_ended_refuses(machine):
    async with open_sandbox(machine.policy()) as sandbox:
        pass
    with pytest.raises(ConnectionRefusedError):
        await sandbox.connect(8000)
