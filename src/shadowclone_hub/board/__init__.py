"""The board: an MCP App that shows the clones, and lets the owner act on them by tapping.

This module joins the folder's files into one page, with no build step. In the page, host.js talks
to the chat app, and hub.js makes the two tools' calls through it. state.js keeps what is known
fresh. screens.js and clone.js describe each screen from that state, with the pieces in pages.js,
questions.js and parts.js. dom.js draws a screen, with every word as text. actions.js makes the
writes, and main.js starts it all.
"""

import hashlib
import re
from importlib import resources

URI_PREFIX = "ui://shadowclone-hub/board"
MEDIA_TYPE = "text/html;profile=mcp-app"
# With no `csp`, a host gives the page no network.
META = {"ui": {"prefersBorder": True, "availableDisplayModes": ["inline", "fullscreen"]}}


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _inlined(found: re.Match[str]) -> str:
    """Replace a tag that names a stylesheet or a script by that file's content."""
    style, script = found.groups()
    return f"<style>\n{_read(style)}</style>" if style else f"<script>\n{_read(script)}</script>"


PAGE = re.sub(
    r'<link rel="stylesheet" href="(.+?)">|<script src="(.+?)"></script>',
    _inlined,
    _read("page.html"),
)
# Hosts cache a page by its URI.
URI = f"{URI_PREFIX}-{hashlib.sha256(PAGE.encode()).hexdigest()[:12]}.html"
