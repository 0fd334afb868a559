import pytest
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.system.ntfy import (
    NtfyTopic,
    Push,
    QuotaSpent,
    Rejected,
    Unavailable,
    probe,
    send,
)
from tests.support.ntfy import PRIVATE, TOKEN, Ntfy

HELLO = Push(title="Hello", message="A push.")


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("https://ntfy.example.com/Clones", "https://ntfy.example.com/Clones"),
        ("\ufeff HTTPS://Ntfy.Example.com:443/Clones/ \r\n", "https://ntfy.example.com/Clones"),
        ("ntfy.example.com/a_b-1", "https://ntfy.example.com/a_b-1"),
        ("http://[::1]:2586/ntfy/clones", "http://[::1]:2586/ntfy/clones"),
    ],
)
def test_a_topic_is_read_as_people_type_it(typed, url):
    assert NtfyTopic(typed).url == url


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "clones",
        "https://ntfy.example.com/",
        "https://ntfy.example.com/two words",
        "https://ntfy.example.com/" + "a" * 65,
        "https://me:hunter2@ntfy.example.com/clones",
        "https://ntfy.example.com/clones?auth=hunter2",
        "https://[/clones",
        "ftp://ntfy.example.com/clones",
    ],
)
def test_a_url_without_a_topic_is_refused_and_not_repeated(typed):
    with pytest.raises(OwnerError, match="not an ntfy topic's URL") as refusal:
        NtfyTopic(typed)
    assert "hunter2" not in str(refusal.value)


def test_a_token_never_travels_unencrypted_or_breaks_out_of_its_header():
    with pytest.raises(OwnerError, match="unencrypted"):
        NtfyTopic("http://ntfy.example.com/clones", Secret(TOKEN))
    with pytest.raises(OwnerError, match="not an ntfy access token"):
        NtfyTopic("https://ntfy.example.com/clones", Secret("tk_a\r\nX-Email: me"))


@pytest.mark.programs
@pytest.mark.parametrize("character", ["語", "😀", '"', "\\"])
async def test_a_long_message_is_cut_to_whole_characters_that_ntfy_takes(tmp_path, character):
    with Ntfy(tmp_path) as ntfy:
        await send(NtfyTopic(ntfy.url), Push(title="Größe 語", message="x" + character * 5000))
        [push] = ntfy.pushes()
    assert push["title"] == "Größe 語"
    assert set(push["message"].removeprefix("x").removesuffix("…")) == {character}
    assert 2900 < len(push["message"].encode()) <= 4096


def test_a_message_of_3000_bytes_is_whole():
    assert Push(title="", message="x" * 3000).message == "x" * 3000
    assert Push(title="", message="x" * 3001).message == "x" * 3000 + "…"


@pytest.mark.programs
@pytest.mark.parametrize("ask", [probe, lambda topic: send(topic, HELLO)], ids=["probe", "send"])
async def test_a_private_topic_takes_only_a_token_that_may_write_to_it(tmp_path, ask):
    with Ntfy(tmp_path, **PRIVATE) as ntfy:
        await ask(NtfyTopic(ntfy.url, Secret(TOKEN)))
        with pytest.raises(Rejected, match="needs a token"):
            await ask(NtfyTopic(ntfy.url))
        with pytest.raises(Rejected, match="refused the token"):
            await ask(NtfyTopic(ntfy.url, Secret("tk_wrong")))
        with pytest.raises(Rejected, match="refused the token"):
            await ask(NtfyTopic(f"{ntfy.server}/another", Secret(TOKEN)))


@pytest.mark.programs
async def test_a_probe_sends_nothing_and_spends_no_quota(tmp_path):
    with Ntfy(tmp_path, visitor_message_daily_limit=1) as ntfy:
        topic = NtfyTopic(ntfy.url)
        for _ in range(3):
            await probe(topic)
        await send(topic, HELLO)
        with pytest.raises(QuotaSpent):
            await send(topic, HELLO)
        assert len(ntfy.pushes()) == 1


@pytest.mark.programs
async def test_a_spent_burst_is_worth_another_try(tmp_path):
    limits = {"visitor_request_limit_burst": 1, "visitor_request_limit_replenish": "1h"}
    with Ntfy(tmp_path, **limits) as ntfy:
        await send(NtfyTopic(ntfy.url), HELLO)
        with pytest.raises(Unavailable, match="too many requests"):
            await send(NtfyTopic(ntfy.url), HELLO)


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>", Rejected),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b" " * 100_000 + b'{"event": "message"}', Rejected),
        (b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n", Rejected),
        (b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 2\r\n\r\n[]", Unavailable),
        (b"SSH-2.0-OpenSSH\r\n\r\n", Unavailable),
        (None, Unavailable),
    ],
    ids=["a page", "an endless answer", "a redirect", "a proxy's error", "not HTTP", "silence"],
)
async def test_another_kind_of_server_is_named_without_the_topic(
    nursery, mock_clock, answer, failure
):
    async def serve(stream):
        await stream.receive_some()
        if answer:
            await stream.send_all(answer)
        else:
            mock_clock.jump(15)
        await trio.sleep_forever()

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, serve, [listener])
    server = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    with pytest.raises(failure, match=server) as raised:
        await send(NtfyTopic(f"{server}/unguessable"), HELLO)
    assert "unguessable" not in str(raised.value)
