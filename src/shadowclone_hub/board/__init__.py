"""The board: an MCP App, put together from the files in this folder as one page."""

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
    style, script = found.groups()
    return f"<style>\n{_read(style)}</style>" if style else f"<script>\n{_read(script)}</script>"


PAGE = re.sub(
    r'<link rel="stylesheet" href="(.+?)">|<script src="(.+?)"></script>',
    _inlined,
    _read("page.html"),
)
# Hosts cache a page by its URI.
URI = f"{URI_PREFIX}-{hashlib.sha256(PAGE.encode()).hexdigest()[:12]}.html"
