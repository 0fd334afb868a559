"""The sandbox's ways out. Refusals of private addresses are tested on the decision alone."""

import base64
import contextlib
import socket
import ssl
import subprocess
import threading
from ipaddress import ip_address

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import started
from shadowclone_hub.sandbox import (
    Policy,
    hosts,
    missing_ports,
    open_sandbox,
    parse_host,
    parse_port,
    proxy,
)
from shadowclone_hub.sandbox.hosts import Target
from tests.sandbox.machine import attempt, sh
from tests.support.probes import Site
from tests.support.programs import program

PRIVATE = (
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
    *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00::1", "fec0::1"),
    *("ff02::1", "::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::"),
)


@pytest.mark.parametrize("text", PRIVATE)
def test_a_private_address_needs_its_exact_name_or_itself(text):
    address = ip_address(text)
    public = [*map(ip_address, ("203.0.113.1", "2001:db8::1"))]
    for allowed in ([], ["*.example.com"], ["example.com", "10.9.9.9"]):
        assert hosts.reachable("a.example.com", [address, *public], allowed) == public
    for allowed in (["a.example.com"], [str(address)]):
        assert hosts.reachable("a.example.com", [address], allowed) == [address]


def test_a_wildcard_matches_below_its_name_only():
    names = ["a.example.com", "a.b.example.com", "exact.org", "example.com", "badexample.com"]
    names += ["a.example.com.evil.org", "a.exact.org", "10.0.0.1"]
    allowed = ["*.example.com", "exact.org", "*.0.1"]
    assert [name for name in names if hosts.is_allowed(name, allowed)] == names[:3]


def test_hosts_and_ports_as_people_type_them():
    typed = {
        " Example.COM. ": "example.com",
        "https://example.com:8443/a/b": "example.com",
        "\ufeff*.Example.com\r\n": "*.example.com",
        "bücher.de": "xn--bcher-kva.de",
        "[::1]:80": "::1",
        "0::1": "::1",
    }
    assert {text: parse_host(text) for text in typed} == typed
    for text in ("", "*", "*.", "a.*.com", "a b", "me@example.com", "*.10.0.0.1", "a" * 64, "-a"):
        with pytest.raises(OwnerError, match="is not a host"):
            parse_host(text)
    assert [parse_port(1024), parse_port(65535)] == [1024, 65535]
    for port in (1023, 65536):
        with pytest.raises(OwnerError, match="from 1024 to 65535"):
            parse_port(port)


@given(st.text() | st.text("aB.*:[]/%-_1ß\n"))
def test_a_parsed_host_is_plain_and_parses_to_itself(text):
    with contextlib.suppress(OwnerError):
        host = parse_host(text)
        assert set(host) <= set("abcdefghijklmnopqrstuvwxyz0123456789.*:-_")
        assert parse_host(host) == host


def test_the_owners_proxy_is_chosen_as_curl_would():
    def chosen(host, scheme="https", **environ):
        upstream = hosts.upstream_for(Target(host, 443), scheme, environ)
        return upstream and (str(upstream.target), upstream.tls)

    both = {"HTTPS_PROXY": "secure:3128", "all_proxy": "https://other"}
    assert chosen("a.org", **both) == ("secure:3128", False)
    assert chosen("a.org", "http", **both) == ("other:443", True)
    assert chosen("a.org") is chosen("localhost", **both) is chosen("127.0.0.2", **both) is None
    for entry in ("*", "a.org", "x, .A.org", "*.a.org", "b.a.org:443"):
        assert chosen("b.a.org", NO_PROXY=entry, **both) is None
    assert chosen("10.1.1.1", no_proxy="10.0.0.0/8", **both) is None
    assert chosen("ba.org", no_proxy="a.org,10.0.0.0/8", **both)
    for url in ("socks5://me:secret@host", "http://host:port"):
        with pytest.raises(OwnerError, match="not an http") as error:
            chosen("a.org", https_proxy=url)
        assert "secret" not in str(error.value)


@pytest.fixture
def names(monkeypatch):
    """Every name is the test's own loopback, so that no lookup leaves the machine."""
    real = socket.getaddrinfo
    asked = []

    def look_up(host, port, *options, **more):
        if isinstance(host, str) and not hosts.as_address(host):
            asked.append(host)
            if host.endswith(".invalid"):
                raise socket.gaierror
            host = "127.0.0.2"
        return real(host, port, *options, **more)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


@pytest.fixture
def site():
    with Site("127.0.0.2") as site:
        yield site


@contextlib.asynccontextmanager
async def served(ask=None, environ=(), allow_hosts=()):
    """The proxy alone. It yields a function from a request's bytes to the answer's."""

    async def exchange(data):
        async with await trio.testing.open_stream_to_socket_listener(listener) as stream:
            await stream.send_all(data.encode("latin-1"))
            answer = b""
            with contextlib.suppress(trio.BrokenResourceError):
                async for part in stream:
                    answer += part
            return answer.decode("latin-1")

    folders = dict.fromkeys(("workspace", "hidden", "storage", "cache"))
    policy = Policy(confined=True, environ=dict(environ), allow_hosts=allow_hosts, **folders)
    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with trio.open_nursery() as nursery:
        exchange.proxy = proxy.Proxy(policy, ask, nursery)
        exchange.listener = listener
        nursery.start_soon(exchange.proxy.serve_http, listener)
        yield exchange
        nursery.cancel_scope.cancel()


def get(host, more=""):
    return f"GET http://{host}/a?b HTTP/1.1\r\nHost: elsewhere\r\n{more}\r\n"


def connect(host):
    return f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\nGET /inner HTTP/1.0\r\n\r\n"


async def test_curl_reaches_a_wildcards_hosts_both_ways_and_no_others(machine, names, site):
    port = site.server_port
    policy = machine.policy(allow_hosts=["*.example.com", "127.0.0.2"])
    async with open_sandbox(policy) as command_sandbox:
        assert (
            await sh(command_sandbox, f"curl -s -d words http://A.example.com.:{port}/x") == "page"
        )
        assert (
            await sh(command_sandbox, f"curl -s --proxytunnel http://b.example.com:{port}/y")
            == "page"
        )
        assert "--allow-host example.com" in await sh(
            command_sandbox, f"curl -s http://example.com:{port}"
        )
        assert (
            "403" in (await attempt(command_sandbox, f"curl -sS https://example.com:{port}")).stderr
        )
    assert [(line, body) for line, _, body in site.requests] == [
        ("POST /x HTTP/1.1", b"words"),
        ("GET /y HTTP/1.1", b""),
    ]
    assert command_sandbox.refused == ["the host example.com (--allow-host example.com)"]
    assert names == ["a.example.com", "b.example.com"]


async def test_neither_a_wildcard_nor_an_answer_leads_a_name_to_loopback(names, site):
    async def yes(_):
        return True

    async with served(yes, allow_hosts=["*.example.com", "exact.org"]) as exchange:
        for name in ("a.example.com", "asked.org", "2130706434"):
            for request in (get, connect):
                assert "403 " in await exchange(request(f"{name}:{site.server_port}"))
        assert site.visits == 0
        assert "address is private" in exchange.proxy.refused[0]
        for name in ("exact.org", "127.0.0.2"):
            assert (await exchange(connect(f"{name}:{site.server_port}"))).endswith("page")


async def test_a_host_is_asked_once_and_the_question_outlives_its_command(machine, site):
    asked = []
    answer = trio.Event()

    async def ask(host):
        asked.append(host)
        await answer.wait()
        return host == "127.0.0.2"

    async with open_sandbox(machine.policy(), ask) as command_sandbox:
        async with started(command_sandbox.command(["curl", site.url])):
            while not asked:
                await trio.sleep(0.02)
            assert not command_sandbox.gave_up_on("127.0.0.2")
        while not command_sandbox.gave_up_on("127.0.0.2"):
            await trio.sleep(0.02)
        answer.set()
        assert await sh(command_sandbox, f"curl -s {site.url} {site.url}") == "pagepage"
        assert (await sh(command_sandbox, "curl -s http://no.invalid http://NO.invalid")).count(
            "allow no"
        ) == 2
    assert asked == ["127.0.0.2", "no.invalid"]
    assert site.visits == 2


async def test_a_named_port_carries_any_protocol_and_others_are_named(machine, nursery):
    async def shout(stream):
        words = b"".join([part async for part in stream])  # until the client's half close
        await stream.send_all(words.upper())

    listeners = [(await trio.open_tcp_listeners(0, host="127.0.0.1"))[0] for _ in range(3)]
    named, other, silent = (listener.socket.getsockname()[1] for listener in listeners)
    await listeners.pop().aclose()
    nursery.start_soon(trio.serve_listeners, shout, listeners)
    talk = (
        "import socket, sys; s = socket.create_connection(('localhost', sys.argv[1])); "
        "s.sendall(b'x' * 2**20); s.shutdown(1); print(s.makefile().read().count('X'))"
    )
    policy = machine.policy(ports=[named, silent])
    async with open_sandbox(policy) as command_sandbox:
        assert await sh(command_sandbox, f'python3 -c "{talk}" {named}') == str(2**20)
        urls = " ".join(f"localhost:{port}" for port in (other, silent))
        failure = (await attempt(command_sandbox, f"curl -sS {urls}")).stderr
    assert missing_ports(policy, failure) == [f"port {other} (--port {other})"]
    assert missing_ports(machine.policy(), f"ECONNREFUSED 127.0.0.1:{silent}") == []
    assert command_sandbox.refused == [
        f"port {silent}, on which nothing listens (start its server)"
    ]


async def test_the_owners_proxy_gets_one_request_and_the_sandbox_never_its_password(
    machine, names, nursery
):
    heard = []

    async def upstream(stream):
        heard.append((await stream.receive_some()).decode())
        if "refused.invalid" in heard[-1]:
            await stream.send_all(b"HTTP/1.1 407 No\r\n\r\n")
        elif heard[-1].startswith("CONNECT"):
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\nfirst ")
            await stream.send_all(await stream.receive_some())
        else:
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\nplain")

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    nursery.start_soon(trio.serve_listeners, upstream, [listener])
    url = f"http://me:p%40ss@127.0.0.1:{listener.socket.getsockname()[1]}"
    machine.environ |= {"http_proxy": url, "HTTPS_PROXY": url, "ALL_PROXY": url}
    async with served(None, machine.environ, ["*.invalid", "*.org"]) as exchange:
        assert (await exchange(get("a.invalid") + get("smuggled.org"))).endswith("plain")
        assert "first GET /inner" in await exchange(connect("a.invalid:443"))
        assert "answered 407" in await exchange(connect("refused.invalid:443"))
        assert "private address" in await exchange(connect("inside.org:443"))
    assert heard[0].startswith("GET http://a.invalid/a?b HTTP/1.1\r\nHost: a.invalid\r\n")
    assert [base64.b64encode(b"me:p@ss").decode() in each for each in heard] == [True] * 3
    assert "smuggled" not in "".join(heard)
    assert "p%40ss" not in await machine.turn("env")


async def test_the_owners_proxy_may_speak_tls(tmp_path, monkeypatch, names, nursery):
    pem = tmp_path / "proxy.pem"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=p -addext subjectAltName=DNS:proxy.test"
    argv = [program("openssl"), *make.split(), "-keyout", pem, "-out", pem]
    subprocess.run(argv, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    async def upstream(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            await stream.send_all(await stream.receive_some())

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.2")
    nursery.start_soon(trio.serve_listeners, upstream, [trio.SSLListener(listener, context)])
    environ = {"https_proxy": f"https://proxy.test:{listener.socket.getsockname()[1]}"}
    async with served(None, environ, ["a.invalid"]) as exchange:
        assert "certificate verify failed" in await exchange(connect("a.invalid:443"))
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert "GET /inner" in await exchange(connect("a.invalid:443"))


async def test_a_host_that_cannot_be_reached_says_why(names):
    async with served(allow_hosts=["a.invalid"]) as exchange:
        assert "502 The sandbox cannot reach a.invalid:80: its name" in await exchange(
            get("a.invalid")
        )


async def test_slow_lookups_have_a_limit_and_take_no_thread_from_other_work(monkeypatch):
    real = socket.getaddrinfo
    begun = []
    answered = threading.Event()

    def hang(host, *options, **more):
        if host == "127.0.0.1":
            return real(host, *options, **more)
        begun.append(host)
        answered.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", hang)
    monkeypatch.setattr(proxy, "MOST_LOOKUPS", 2)
    monkeypatch.setattr(proxy, "CONNECT_SECONDS", 0.05)
    async with served(allow_hosts=["*.invalid"]) as exchange:
        try:
            while len(begun) < 2:
                assert "no answer" in await exchange(get("slow.invalid"))
            assert "no answer" in await exchange(get("third.invalid"))
            assert trio.to_thread.current_default_thread_limiter().borrowed_tokens == 0
        finally:
            answered.set()
        assert begun == ["slow.invalid"] * 2
        monkeypatch.setattr(proxy, "CONNECT_SECONDS", 600)
        assert "does not resolve" in await exchange(get("third.invalid"))


async def test_the_limits_on_hosts_and_on_a_requests_head():
    asked = []

    async def no(host):
        asked.append(host)
        return False

    async with served(no) as exchange:
        for number in range(proxy.MOST_HOSTS + 2):
            assert "403" in await exchange(get(f"{number}.invalid"))
        assert len(asked) == len(exchange.proxy.refused) - 1 == proxy.MOST_HOSTS
        assert "more hosts" in exchange.proxy.refused[-1]
        for excess, refused in ((-100, "403"), (5000, "431")):
            padding = f"Padding: {'x' * (proxy.MOST_HEAD_BYTES + excess)}\r\n"
            assert refused in await exchange(get("0.invalid", padding))


async def test_connections_past_the_limit_wait_until_silent_ones_time_out(monkeypatch, mock_clock):
    monkeypatch.setattr(proxy, "MOST_CONNECTIONS", 3)
    async with served() as exchange, contextlib.AsyncExitStack() as stack:

        async def stay_silent():
            stream = await trio.testing.open_stream_to_socket_listener(exchange.listener)
            await stack.enter_async_context(stream)

        await stay_silent(), await stay_silent()
        assert "403" in await exchange(get("a.invalid"))
        await stay_silent()
        mock_clock.autojump_threshold = 0.3
        assert "403" in await exchange(get("a.invalid"))
        assert trio.current_time() >= proxy.HEAD_SECONDS


_WORDS = st.sampled_from(
    [
        *("GET ", "CONNECT ", "http://", "https://", "a.invalid", "[::1]", "@", ":", "80", "99999"),
        *("/", "#", "%0d", "\xff", "\0", " HTTP/1.1\r\n", "Host: a\r\n", "Content-Length: -1\r\n"),
    ]
)


@given(st.lists(_WORDS | st.text(st.characters(codec="latin-1"), max_size=4), max_size=8), _WORDS)
async def test_whatever_a_command_sends_it_gets_a_clean_refusal(words, method):
    async with served() as exchange:
        answer = await exchange(f"{method}{''.join(words)} HTTP/1.1\r\nHost: a\r\n\r\n")
    status, *lines = answer.split("\r\n")
    assert status.startswith(("HTTP/1.1 400 ", "HTTP/1.1 403 "))
    assert status.isprintable()
    assert len(lines) == 5
