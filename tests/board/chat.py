"""A chat in Chromium that shows the board, through the official host bridge."""

import atexit
import contextlib
import functools
import subprocess
from pathlib import Path

from tests.board.driver import Board
from tests.support.commands import Phone
from tests.support.hub import ServedHub
from tests.support.loopback import web_server
from tests.support.programs import program
from tests.support.waiting import until

HERE = Path(__file__).parent
VERSIONS = ("2025-11-25", "2026-07-28")
_STYLE = (
    "<style>body{margin:0} iframe{display:block;width:100%;border:0}"
    "iframe[data-mode=fullscreen]{position:fixed;inset:0;height:100%!important}</style>"
)
_HTML = {"Content-Type": "text/html; charset=utf-8"}
# What the specification has a host allow to a page that asks for nothing.
_POLICY = (
    "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; media-src 'self' data:; connect-src 'none'"
)


def _bundled_host():
    esbuild = program("esbuild")
    return subprocess.run(
        [esbuild, HERE / "host.js", "--bundle", "--format=iife", "--minify"],
        env={"PATH": str(program("node").parent), "NODE_PATH": str(esbuild.parents[1])},
        check=True,
        stdout=subprocess.PIPE,
    ).stdout


@functools.cache
def _chat_app():
    """The addresses of the chat and of its sandbox, which are served until the process ends."""
    script = _bundled_host()
    host = f'<!doctype html>{_STYLE}<body><script src="/host.js"></script>'.encode()
    relay = f"<!doctype html>{_STYLE}<style>iframe{{height:100vh}}</style><body>"
    relay += f"<script>{(HERE / 'relay.js').read_text()}</script>"
    headers = _HTML | {"Content-Security-Policy": _POLICY}

    def serve_host(request):
        is_script = request.path == "/host.js"
        return (
            (200, {"Content-Type": "text/javascript"}, script) if is_script else (200, _HTML, host)
        )

    servers = contextlib.ExitStack()
    atexit.register(servers.close)
    handlers = (serve_host, lambda _: (200, headers, relay.encode()))
    return [f"http://127.0.0.1:{servers.enter_context(web_server(each))}/" for each in handlers]


class ChatBoard(Board):
    """`main` is that of the newest board in the chat, and `outer` its frame."""

    def sign_in(self, hub, version=VERSIONS[-1]):
        if isinstance(hub, ServedHub):
            token = hub.sign_in().access_token
        else:
            with Phone.of(hub, hub.url) as phone:
                token = phone.client.access_token
        self.page.goto(_chat_app()[0])
        door = {"url": f"{hub.url}/mcp", "token": token, "modern": version == VERSIONS[-1]}
        assert self.page.evaluate("door => chat.connect(door)", door) == version

    def show(self, id=None):
        self.clear()
        call = {"operation": "get", "id": id} if id else {"operation": "list"}
        self.model_calls(**call, context={"displayMode": "fullscreen"})
        if id:
            self.tap("Open")

    def model_calls(self, operation="list", *, context=None, shared_origin=False, **arguments):
        """Add the board that a model's call brings up."""
        options = {
            "relay": _chat_app()[1] + "?shared" * shared_origin,
            "input": operation and {"operation": operation, **arguments},
            "context": {"availableDisplayModes": ["inline", "fullscreen"], **(context or {})},
        }
        self.page.evaluate("options => chat.show(options)", options)
        self.outer = self.page.locator("iframe").nth(self.page.locator("iframe").count() - 1)
        self.main = self.outer.content_frame.locator("iframe").content_frame.locator("main")

    def clear(self):
        self.page.evaluate("document.querySelectorAll('iframe').forEach(frame => frame.remove())")

    def seen(self, name):
        """The `callers`, `contexts` or `links` that came from the boards."""
        return self.page.evaluate("name => chat[name]", name)

    def links(self):
        return self.seen("links")

    def wait_until_model_is_told(self, words):
        until(lambda: words in "".join(self.seen("contexts")[-1:]), f"the model to hear {words!r}")
