"""Passes one HTTP request to an app, and its answer back. Neither body is ever held whole."""

import h11
import trio

from shadowclone_hub.link.streams import MESSAGE_BYTES
from shadowclone_hub.web.asgi import Reply, header
from shadowclone_hub.web.previews import notices
from shadowclone_hub.web.previews.headers import Headers, for_the_browser, is_chunked
from shadowclone_hub.web.previews.reach import Reach
from shadowclone_hub.web.previews.visits import Visit

MOST_BODY_BYTES = 100 * 1024 * 1024
BODY_PAUSE_SECONDS = 30
# A dev server may compile a page before it answers, and a stream of events may rest.
ANSWER_PAUSE_SECONDS = 300
_MOST_HEAD_BYTES = 64 * 1024


async def pass_request(visit: Visit, app: trio.abc.Stream, port: int, reach: Reach) -> Reply | None:
    """Carry a request and its answer, or return the page for what went wrong."""
    if int(header(visit.scope, b"content-length") or 0) > MOST_BODY_BYTES:
        return notices.too_large(MOST_BODY_BYTES)
    parser = h11.Connection(h11.CLIENT, _MOST_HEAD_BYTES - 1)  # the most that may be unfinished
    headers = [(b"host", b"localhost:%d" % port), *visit.headers_for_the_app(port)]
    headers.append((b"connection", b"close"))
    if is_chunked(visit.scope["headers"]):
        headers.append((b"transfer-encoding", b"chunked"))
    request = h11.Request(method=visit.scope["method"], target=visit.target, headers=headers)
    await app.send_all(parser.send(request))
    failure = None

    async def upload() -> None:
        nonlocal failure
        if refusal := await _send_body(visit, parser, app):
            failure = refusal
            nursery.cancel_scope.cancel()

    # Both at once, since an app may answer before it has read all.
    async with trio.open_nursery() as nursery:
        nursery.start_soon(upload)
        failure = await _pass_answer(visit, parser, app, port, reach)
        nursery.cancel_scope.cancel()
    return failure


async def _send_body(visit: Visit, parser: h11.Connection, app: trio.abc.Stream) -> Reply | None:
    size = 0
    while True:
        with trio.move_on_after(BODY_PAUSE_SECONDS) as pause:
            message = await visit.receive()
        if pause.cancelled_caught or message["type"] != "http.request":
            return notices.too_slow(408, f"The request paused for {BODY_PAUSE_SECONDS} s.")
        size += len(message["body"])
        if size > MOST_BODY_BYTES:
            return notices.too_large(MOST_BODY_BYTES)
        data = parser.send(h11.Data(message["body"])) if message["body"] else b""
        if not message["more_body"]:
            data += parser.send(h11.EndOfMessage())
        try:
            await app.send_all(data)
        except trio.BrokenResourceError:
            return None  # what the app has answered by then still counts
        if not message["more_body"]:
            return None


async def _pass_answer(
    visit: Visit, parser: h11.Connection, app: trio.abc.Stream, port: int, reach: Reach
) -> Reply | None:
    """Pass on the app's answer. One that breaks off is left unfinished, so the browser knows."""
    try:
        while True:
            match event := parser.next_event():
                case h11.Response(status_code=status) if status < 600:
                    cookies = visit.browser.app_cookies
                    headers = for_the_browser(list(event.headers), reach, port, cookies)
                    if status // 100 == 3 and (place := _refused_place(headers, reach)):
                        return notices.led_away(place)
                    start = {"type": "http.response.start", "status": status, "headers": headers}
                    await visit.send(start)
                case h11.Data(data=data):
                    await visit.send(
                        {"type": "http.response.body", "body": data, "more_body": True}
                    )
                case h11.EndOfMessage():
                    await visit.send({"type": "http.response.body"})
                    return None
                case h11.InformationalResponse():
                    pass
                case h11.NEED_DATA:
                    with trio.fail_after(ANSWER_PAUSE_SECONDS):
                        parser.receive_data(bytes(await app.receive_some(_room(parser))))
                case _:
                    return notices.bad_answer("What it sent is no answer to this request.")
    except h11.RemoteProtocolError:
        return notices.bad_answer("It hung up, or what it sent is not HTTP.")
    except trio.TooSlowError:
        return notices.too_slow(504, f"The app sent nothing for {ANSWER_PAUSE_SECONDS} s.")


def _room(parser: h11.Connection) -> int:
    """Say how many bytes to read next. h11 does not measure a head that it is given whole."""
    if parser.their_state is h11.SEND_RESPONSE:
        return _MOST_HEAD_BYTES - len(parser.trailing_data[0])
    return MESSAGE_BYTES


def _refused_place(headers: Headers, reach: Reach) -> str | None:
    places = (value.decode("latin-1") for name, value in headers if name == b"location")
    return next((place for place in places if not reach.allows_redirect(place)), None)
