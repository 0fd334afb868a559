"""The page on the previews' origin at which a ticket becomes a cookie.

The ticket is in the URL's fragment, which no request carries, and only a button posts it. So a chat
that fetches the link to describe it spends nothing, and no proxy's log holds a ticket.

All previews share this origin, so a tab of an earlier one would get the new cookie too. The button
first has a service worker of ours send such tabs away.
"""

from urllib.parse import parse_qs

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.web.asgi import Reply, Scope, Visitor
from shadowclone_hub.web.pages import page_with_script, read_template
from shadowclone_hub.web.previews import ENTRY_PATH, WORKER_PATH, notices
from shadowclone_hub.web.previews.headers import OUR_COOKIE, cookies_in
from shadowclone_hub.web.previews.leave import holds_pages
from shadowclone_hub.web.previews.visits import Visits
from shadowclone_hub.web.write_queue import queued_write

_MOST_COOKIES = 4

ENTRY_PAGE = page_with_script(
    200,
    "preview_entry",
    read_template("preview_entry.js"),
    "worker-src 'self'",
    path=ENTRY_PATH,
    worker=WORKER_PATH,
)
WORKER = Reply(
    200,
    read_template("preview_worker.js").encode(),
    {"Content-Type": "text/javascript", "Service-Worker-Allowed": "/"},
)


async def enter(authority: Authority, visits: Visits, scope: Scope, form: bytes) -> Reply:
    """Spend the ticket in a posted form, and send the browser to the app with its cookie."""
    settings = Visitor.of(scope).settings
    passes = authority.preview_passes
    ticket = Secret(parse_qs(form.decode("latin-1")).get("ticket", [""])[0].strip())
    # Read first, so that a made-up ticket costs neither a thread nor the write lock.
    if passes.find(ticket, settings.issuer, is_cookie=False) is None:
        return notices.BAD_TICKET
    cookie = await queued_write(passes.redeem, ticket, settings.issuer, our_cookies(scope))
    if cookie is None:
        return notices.BAD_TICKET
    visits.browser_of(cookie).leave.is_given = holds_pages(scope)
    secure = "; Secure" if settings.preview_url else ""
    value = f"{_cookie_name(settings)}={cookie.reveal()}; Path=/; HttpOnly; SameSite=Lax{secure}"
    # Not "cookies", which would clear those of every other port and name in the domain.
    headers = {"Location": "/", "Set-Cookie": value, "Clear-Site-Data": '"cache", "storage"'}
    return Reply(303, headers=headers)


def our_cookies(scope: Scope) -> list[Secret]:
    """Return the values that a request has under our cookie's name. A page can add its own."""
    start = f"{_cookie_name(Visitor.of(scope).settings)}=".encode()
    found = [pair for pair in cookies_in(scope["headers"]) if pair.startswith(start)]
    return [Secret(pair.removeprefix(start).decode("latin-1")) for pair in found[-_MOST_COOKIES:]]


def _cookie_name(settings: HubSettings) -> str:
    """With this prefix, a browser lets no other name in the domain set the cookie."""
    return f"__Host-{OUR_COOKIE}" if settings.preview_url else OUR_COOKIE
