import pytest
import trio

from shadowclone_hub.system.probe import CLIENT_SECONDS, Unreachable, ask
from tests.support.loopback import web_server


@pytest.mark.parametrize(("size", "fields"), [(65536, {"a": 1}), (65537, {})])
async def test_an_answer_is_read_up_to_64_kib(size, fields):
    with web_server(lambda _: (200, {}, b'{"a": 1}'.ljust(size))) as port:
        assert (await ask(f"http://127.0.0.1:{port}")).fields == fields


@pytest.mark.parametrize("late", [False, True])
async def test_an_answer_counts_for_as_long_as_a_client_waits(nursery, mock_clock, late):
    async def serve(stream):
        await stream.receive_some()
        mock_clock.jump(CLIENT_SECONDS - (not late))
        if not late:
            await stream.send_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        await trio.sleep_forever()

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, serve, [listener])
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    if late:
        with pytest.raises(Unreachable, match="no answer in 10 s"):
            await ask(url)
    else:
        assert (await ask(url)).status == 204
