"""A chat in Chromium that shows the board, through the official host bridge."""

import contextlib
import subprocess
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.loopback import web_server
from tests.support.programs import program
from tests.support.waiting import PATIENCE, until

HERE = Path(__file__).parent
VERSIONS = ("2025-11-25", "2026-07-28")
READS = ("list", "get")
_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_STYLE = "<style>body{margin:0} iframe{display:block;width:100%;border:0}</style>"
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


@contextlib.contextmanager
def chat_app(home):
    """Gives a function that opens a `Chat`."""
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

    expect.set_options(timeout=PATIENCE * 1000)
    with (
        web_server(serve_host) as host_port,
        web_server(lambda _: (200, headers, relay.encode())) as relay_port,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=program("chromium-headless-shell"),
            args=[_ONLY_LOOPBACK, "--no-proxy-server"],
            env={"HOME": str(home), "PATH": "/usr/bin:/bin"},
        )

        @contextlib.contextmanager
        def open_chat(url, token, version=VERSIONS[-1], *, width=390, scale=1):
            phone = {"viewport": {"width": width, "height": 1400}, "device_scale_factor": scale}
            with browser.new_context(**phone, has_touch=True, reduced_motion="reduce") as context:
                context.set_default_timeout(PATIENCE * 1000)
                chat = Chat(context.new_page(), f"http://127.0.0.1:{relay_port}/")
                chat.page.goto(f"http://127.0.0.1:{host_port}/")
                hub = {"url": f"{url}/mcp", "token": token, "modern": version == VERSIONS[-1]}
                assert chat.page.evaluate("hub => chat.connect(hub)", hub) == version
                yield chat
                assert chat.errors == []

        yield open_chat


class Chat:
    def __init__(self, page, relay):
        self.page = page
        self.errors = []
        self._relay = relay
        page.on("pageerror", lambda error: self.errors.append(error))

    def show(self, operation="list", *, context=None, shared_origin=False, **arguments):
        """The board that a model's call brings up."""
        options = {
            "relay": self._relay + "?shared" * shared_origin,
            "input": operation and {"operation": operation, **arguments},
            "context": {"availableDisplayModes": ["inline", "fullscreen"], **(context or {})},
        }
        self.page.evaluate("options => chat.show(options)", options)
        outer = self.page.locator("iframe").nth(self.page.locator("iframe").count() - 1)
        return Board(outer)

    def clear(self):
        self.page.evaluate("document.querySelectorAll('iframe').forEach(frame => frame.remove())")

    def seen(self, name):
        """The `calls`, `contexts` or `links` that came from the boards."""
        return self.page.evaluate("name => chat[name]", name)

    def writes(self):
        return [call for call in self.seen("calls") if call["operation"] not in READS]

    def wait_until_model_is_told(self, words):
        until(lambda: words in "".join(self.seen("contexts")[-1:]), f"the model to hear {words!r}")


class Board:
    def __init__(self, outer):
        self.outer = outer
        self.main = outer.content_frame.locator("iframe").content_frame.locator("main")

    def button(self, name):
        return self.main.get_by_role("button", name=name, exact=True)

    def tap(self, name):
        self.button(name).tap()

    def open(self, words):
        """Tap the row that holds these words."""
        self.main.locator("button.row", has_text=words).first.tap()

    def tab(self, name):
        self.main.get_by_role("tab", name=name).tap()

    def type(self, label, text):
        self.main.get_by_label(label).fill(text)

    def pick(self, name, data, media_type="image/png"):
        file = {"name": name, "mimeType": media_type, "buffer": data}
        self.main.locator("input[type=file]").set_input_files(file)

    def shows(self, words):
        expect(self.main).to_contain_text(words)
