"""The owner's leave to open an app that has secrets in a browser that cannot hold its pages.

Only `Connection-Allowlist` keeps a page from sending what it reads to any host, by leading its tab
there or by WebRTC. In a browser that lacks it, no byte of such an app arrives until the owner has
accepted that.
"""

import re
import secrets
from urllib.parse import parse_qs

import attrs

from shadowclone_hub.web.asgi import Reply, Scope, header
from shadowclone_hub.web.pages import page
from shadowclone_hub.web.previews import LEAVE_PATH, notices

_CHROMIUM = re.compile(r"Chrome/(\d{1,6})\.")  # on an iPhone, Chrome is WebKit and says CriOS
_FIRST_THAT_OBEYS = 152


@attrs.define
class Leave:
    """Whether one browser may have one app's pages, even if the app has secrets."""

    is_given: bool = False
    _proof: str = attrs.Factory(secrets.token_urlsafe)

    def question(self, scope: Scope) -> Reply:
        """Make the page that asks. A page of the app that is open already cannot read its proof."""
        is_a_tab = header(scope, b"sec-fetch-dest") in ("document", None)
        reply = page(403, "preview_leave", path=LEAVE_PATH, proof=self._proof if is_a_tab else "")
        return reply.with_headers({notices.CODE_HEADER: "has_secrets"})

    def take_answer(self, form: bytes) -> Reply:
        """Give the leave if that page's form was posted, and send the browser back to the app."""
        proof = parse_qs(form.decode("latin-1")).get("proof", [""])[0]
        self.is_given |= secrets.compare_digest(proof.encode(), self._proof.encode())
        return Reply(303, headers={"Location": "/"})


def holds_pages(scope: Scope) -> bool:
    """Say whether this request's sender obeys `Connection-Allowlist`, or runs no pages at all.

    Ask only at the entry, since some browsers let a page choose the header.
    """
    agent = header(scope, b"user-agent") or ""
    if chromium := _CHROMIUM.search(agent):
        return int(chromium[1]) >= _FIRST_THAT_OBEYS
    return not agent.startswith("Mozilla/") and header(scope, b"sec-fetch-dest") is None
