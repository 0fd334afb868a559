"""The pages that a person sees. No script, no cookie, nothing fetched, never framed."""

import base64
import hashlib
from importlib.resources import files

import jinja2
from markupsafe import Markup

from shadowclone_hub.web.asgi import Reply

_STYLE = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    # No form-action: Chrome applies it to every hop, and Claude's callback redirects onwards.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals["style"] = Markup(_STYLE)


def page(status: int, template: str, **values: object) -> Reply:
    html = _templates.get_template(f"{template}.html").render(values)
    return Reply(status, html.encode(), _HEADERS)
