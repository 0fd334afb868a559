"""GET /board: the board as a page of its own, and what a phone needs to install it.

These files hold nothing of the owner's. The page signs in, and calls /mcp, as any client does.
"""

import functools
import json
from collections.abc import Callable
from importlib.resources import files

from quart import Blueprint, Response, abort, request

from shadowclone_hub import board
from shadowclone_hub.web.asgi import Reply
from shadowclone_hub.web.pages import hash_source, is_browser, page
from shadowclone_hub.web.requests import respond, visitor

_ICON_SIZES = (192, 512)
# With credentials, the manifest leaves no connection for a refresh to reuse. See app_http.js.
_HEAD = """\
<meta name="robots" content="noindex">
    <meta name="theme-color" content="#ffffff" media="(prefers-color-scheme: light)">
    <meta name="theme-color" content="#17161f" media="(prefers-color-scheme: dark)">
    <link rel="manifest" href="/board/manifest.webmanifest" crossorigin="use-credentials">
    <link rel="icon" href="/board/icon-192.png">
    <link rel="apple-touch-icon" href="/board/icon-192.png">"""
_SCRIPTS = ("app_store.js", "app_http.js", "app_tokens.js", "app_sign_in.js", "app_host.js")
_MANIFEST = {
    "id": "/board",
    "name": "Shadowclone",
    "short_name": "Shadowclone",
    "description": "Start, review and answer the coding agents on your machines.",
    "start_url": "/board",
    # With the consent page. An iPhone opens any other page apart from the app and its storage.
    "scope": "/",
    "display": "standalone",
    "background_color": "#ffffff",
    "theme_color": "#ffffff",
    "icons": [
        {
            "src": f"/board/icon-{size}.png",
            "sizes": f"{size}x{size}",
            "type": "image/png",
            "purpose": purpose,
        }
        for size in _ICON_SIZES
        for purpose in ("any", "maskable")
    ],
}


def board_routes() -> Blueprint:
    """Make the routes of /board and its files."""
    routes = Blueprint("board", __name__)
    makers: dict[str, Callable[[], Reply]] = {"": _page, "manifest.webmanifest": _manifest}
    makers |= {f"icon-{size}.png": functools.partial(_icon, size) for size in _ICON_SIZES}

    @routes.get("/board")
    @routes.get("/board/<name>")
    async def serve(name: str = "") -> Response:
        """Give the page or one of its files, while the board is on."""
        if name not in makers:
            abort(404)
        return respond(makers[name]() if visitor().settings.board else _off())

    return routes


@functools.cache
def _page() -> Reply:
    app = board.page_for(*_SCRIPTS, head=_HEAD)
    headers = {
        "Content-Type": "text/html; charset=utf-8",
        "Content-Security-Policy": (
            f"default-src 'none'; script-src {hash_source(app.script)}; "
            f"style-src {hash_source(app.style)}; img-src 'self' data:; "
            "base-uri 'none'; form-action 'none'; "
            "connect-src 'self'; manifest-src 'self'; frame-ancestors 'none'"
        ),
        "X-Frame-Options": "DENY",
        # A preview is on the same site. These keep it out of the board's window and process.
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
    }
    return Reply(200, app.html.encode(), headers)


def _manifest() -> Reply:
    return Reply(200, json.dumps(_MANIFEST).encode(), {"Content-Type": "application/manifest+json"})


def _icon(size: int) -> Reply:
    picture = files(board).joinpath(f"icon-{size}.png").read_bytes()
    return Reply(200, picture, {"Content-Type": "image/png"})


def _off() -> Reply:
    if is_browser(request.scope):
        return page(404, "notice", title="The board is off", command="config set board on")
    return Reply.error(404, "not_found", board.IS_OFF)
