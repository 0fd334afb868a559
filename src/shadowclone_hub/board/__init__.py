"""The board: a page that shows the clones, and lets the owner act on them by tapping.

`page_for` joins this folder's files into one page, with no build step. What shows the page is its
host, and host.d.ts says all that the board asks of one. chat_host.js is the host in a chat, and the
files app_*.js are the host at /board.

Each screen is a function of state.js, and main.js lists them. polling.js keeps the screen's clones
fresh, views.js reads the views that it asks for, and writes.js makes a write and says how it ended.
All three go through hub.js. drawing.js decides when to draw, and navigation.js which screen.
"""

import functools
import hashlib
import string
from importlib import resources

import attrs

URI_PREFIX = "ui://shadowclone-hub/board"
MEDIA_TYPE = "text/html;profile=mcp-app"
# With no `csp`, a host gives the page no network.
META = {"ui": {"prefersBorder": True, "availableDisplayModes": ["inline", "fullscreen"]}}
IS_OFF = "The board is off. The owner can run `shadowclone-hub config set board on`."

# A chat may add a script or a style of its own to the page, so no hash can name them.
_CHAT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
_STYLES = ("base.css", "controls.css", "screens.css", "code.css")
# These share one scope, after the host's script. Only the last starts anything as it loads.
_SCRIPTS = (
    *("vendor/preact.min.js", "vendor/markdown-it.min.js", "dom.js", "icons.js", "words.js"),
    *("state.js", "hub.js", "polling.js", "views.js", "writes.js", "drawing.js", "navigation.js"),
    *("markdown.js", "parts.js", "sheets.js", "actions.js", "questions.js", "photos.js"),
    *("composer.js", "standing.js", "overview.js", "patch.js", "changes.js", "files.js"),
    *("turns.js", "clone.js", "rows.js", "list.js", "morning.js", "schedules.js", "sessions.js"),
    *("race.js", "start.js", "main.js"),
)


def _read_files() -> dict[str, bytes]:
    """Read the page's parts, so that an upgrade under a running hub does not change its board."""
    folder = resources.files(__name__)
    vendored = {f"vendor/{file.name}": file for file in folder.joinpath("vendor").iterdir()}
    files = {file.name: file for file in folder.iterdir()} | vendored
    names = sorted(name for name in files if name.endswith((".html", ".css", ".js")))
    return {name: files[name].read_bytes() for name in names}


_FILES = _read_files()


@attrs.frozen
class Page:
    """The board for one host, with the script and the style in it, for a policy to name."""

    html: str
    script: str
    style: str


def page_for(*host_scripts: str, head: str = "") -> Page:
    """Join the board with the files of this folder that define `host`, and with tags for `head`."""
    style = "\n".join(map(_read, _STYLES))
    script = "\n".join(map(_read, ("unreachable.js", *host_scripts, *_SCRIPTS)))
    html = string.Template(_read("page.html")).substitute(head=head, style=style, script=script)
    return Page(html, script, style)


def _read(name: str) -> str:
    return _FILES[name].decode()


def chat_page() -> str:
    """Join the board for a chat. It is not kept, since a chat keeps it and seldom asks again."""
    head = f'<meta http-equiv="Content-Security-Policy" content="{_CHAT_POLICY}">'
    return page_for("chat_host.js", head=head).html


@functools.cache
def chat_uri() -> str:
    """Return the URI by which a chat caches the page, which changes whenever the page does."""
    return f"{URI_PREFIX}-{hashlib.sha256(chat_page().encode()).hexdigest()[:12]}.html"
