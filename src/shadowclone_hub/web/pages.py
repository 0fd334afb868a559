"""The pages that a person sees. They set no cookie, fetch nothing and are never framed."""

import base64
import hashlib
import math
from collections.abc import Mapping
from http import HTTPStatus
from importlib.resources import files
from typing import Any

import attrs
import jinja2
from markupsafe import Markup

from shadowclone_hub.base.text import counted
from shadowclone_hub.web.asgi import VISITOR, Reply, Visitor, header

HOW_TO_CONNECT = "Add this URL as a custom connector in Claude, or as a server in any MCP client."


def hash_source(text: str) -> str:
    """Name an inline script or style as a Content-Security-Policy does."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def read_template(name: str) -> str:
    """Return a file of templates/ as it is."""
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


_STYLE = read_template("style.css")
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    # No form-action: Chrome applies it to every hop, and Claude's callback redirects onwards.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {hash_source(_STYLE)}; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals["style"] = Markup(_STYLE)


def page(status: int, template: str, **values: object) -> Reply:
    """Render a template, with the headers that every page has."""
    html = _templates.get_template(f"{template}.html").render(values)
    return Reply(status, html.encode(), _HEADERS)


def page_with_script(
    status: int, template: str, script: str, *more_policy: str, **values: object
) -> Reply:
    """Render a template with the one script that it may run, and any further directives."""
    reply = page(status, template, script=Markup(script), **values)
    directives = (_HEADERS["Content-Security-Policy"], f"script-src {hash_source(script)}")
    return reply.with_headers({"Content-Security-Policy": "; ".join((*directives, *more_policy))})


def is_browser(scope: Mapping[str, Any]) -> bool:
    """Tell whether a person is looking at the answer.

    Some HTTP libraries ask for HTML too, so only a page load or the form's post counts.
    """
    navigates = scope.get("method") in ("GET", "HEAD") or scope["path"] == "/authorize"
    return navigates and "text/html" in (header(scope, b"accept") or "")


def for_visitor(scope: Mapping[str, Any], reply: Reply) -> Reply:
    """Turn a JSON error into a page, if a person is looking. Its status and headers stay."""
    if reply.problem is None or not is_browser(scope):
        return reply
    notice = page(reply.status, "notice", **_error_notice(scope, reply))
    return attrs.evolve(notice, headers={**reply.headers, **notice.headers})


def wait_in_words(seconds: float) -> str:
    """Say when to try again, in seconds or minutes."""
    if seconds < 60:
        return f"Try again in {counted(math.ceil(seconds), 'second')}."
    return f"Try again in {counted(math.ceil(seconds / 60), 'minute')}."


def _error_notice(scope: Mapping[str, Any], reply: Reply) -> dict[str, str | None]:
    """Choose the title and text of an error's page."""
    visitor = scope.get(VISITOR)
    if isinstance(visitor, Visitor) and reply.status in (401, 404, 405):
        is_connector = scope["path"] == "/mcp"
        return {
            "title": "This address is for your app" if is_connector else "There is no page here",
            "text": HOW_TO_CONNECT,
            "url": visitor.settings.connector_url,
        }
    wait = reply.headers.get("Retry-After")
    return {
        "title": HTTPStatus(reply.status).phrase.capitalize(),
        "text": f"{reply.problem} {wait_in_words(int(wait))}" if wait else reply.problem,
        "command": "doctor" if reply.status >= 500 else None,
    }
