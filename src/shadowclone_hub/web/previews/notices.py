"""The pages that a browser gets in place of the app. Each says what to do."""

from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.previews import PreviewState, PreviewStatus
from shadowclone_hub.web.asgi import Reply
from shadowclone_hub.web.pages import page
from shadowclone_hub.web.previews import OWN_PATHS

CODE_HEADER = "Shadowclone-Preview"
ASK_AGAIN = "Ask for the preview again, in your chat or at a terminal."
_REFRESH_SECONDS = "2"
_TITLES: dict[str, tuple[int, str]] = {
    PreviewState.WAITING: (503, "The preview waits for your permission"),
    PreviewState.STARTING: (503, "The preview is starting"),
    PreviewState.FAILED: (502, "The preview has failed"),
}


def notice(
    status: int, code: str, title: str, text: str, hint: str = "", output: str = ""
) -> Reply:
    """Make a page. A header names its `code`, by which a program tells it from the app's own."""
    reply = page(status, "preview_notice", title=title, text=text, hint=hint, output=output)
    return reply.with_headers({CODE_HEADER: code})


def _refreshing(reply: Reply) -> Reply:
    return reply.with_headers({"Refresh": _REFRESH_SECONDS, "Retry-After": _REFRESH_SECONDS})


def about(status: PreviewStatus) -> Reply:
    """Make the page for a preview whose app cannot be reached."""
    http_status, title = _TITLES.get(status.state, (410, "The preview has ended"))
    text = status.reason or "Nothing listens on its port now."
    if status.is_live:
        hint = "This page looks again by itself."
        return _refreshing(notice(http_status, status.state, title, text, hint, status.output))
    return notice(http_status, status.state, title, text, ASK_AGAIN, status.output)


def offline(node: str) -> Reply:
    """Make the page for a preview whose node does not answer."""
    text = f"The node {node} does not answer. Wake it, or run shadowclone-hub doctor on it."
    hint = "This page looks again by itself."
    return _refreshing(notice(502, "offline", "The preview's node is offline", text, hint))


def bad_answer(cause: str) -> Reply:
    """Make the page for an app that gave no answer that can be passed on."""
    hint = "Reload this page. If it goes on, tell the clone."
    return notice(502, "bad_answer", "The app did not answer", one_line(cause, 300), hint)


def led_away(location: str) -> Reply:
    """Make the page for a redirect to a place that the clone may not reach. It is no link."""
    text = f"The app sends you to {one_line(location, 200)}, which its clone may not reach."
    hint = "Allow the host with shadowclone-hub repo add PATH --allow-host HOST. It needs https."
    return notice(403, "host_refused", "The app leads to another site", text, hint)


def busy(what: str) -> Reply:
    """Make the page for a request past a limit on connections."""
    return notice(503, "busy", "The preview is busy", what, "Close its other tabs, and reload.")


def too_large(most_bytes: int) -> Reply:
    """Make the page for a request whose body is over the limit."""
    text = f"The limit for what a preview is sent is {most_bytes >> 20} MiB."
    return notice(413, "too_large", "That is too large", text, "Send a smaller file.")


def too_slow(status: int, what: str) -> Reply:
    """Make the page for a request or an answer that did not come in time."""
    return notice(status, "timeout", "That took too long", what, "Reload this page.")


NO_COOKIE = notice(
    403,
    "no_cookie",
    "No preview is open in this browser",
    "A preview opens only in the browser that used its link, and only while the client that asked "
    "for it has access.",
    ASK_AGAIN,
)
BAD_TICKET = notice(
    403,
    "bad_ticket",
    "This link no longer works",
    "A preview's link works once, for 10 minutes, and must be opened whole.",
    ASK_AGAIN,
)
FOREIGN = notice(
    403,
    "foreign_origin",
    "This request came from another site",
    "A preview takes requests only from its own pages.",
    "Open it by the very address that your link has.",
)
NO_SERVICE_WORKER = notice(
    403,
    "service_worker",
    "A preview cannot install a service worker",
    "It would outlast this preview, and see the link of the next.",
    "Try that part of the app at your desk.",
)
BAD_REQUEST = notice(
    400,
    "bad_request",
    "A preview takes no such request",
    "It is no proxy, and its addresses begin with a slash.",
    "Open it in a browser.",
)
REPLACED = notice(
    200,
    "replaced",
    "A preview was opened in another tab",
    "A browser has one preview at a time.",
    "You can close this tab.",
)
OWN_PATH = notice(
    404,
    "own_path",
    "There is no page here",
    f"The hub keeps the addresses under {OWN_PATHS} for itself.",
    "Have the app use another.",
)
NO_DATABASE = notice(
    503,
    "unavailable",
    "The hub cannot use its database",
    "Its log says why.",
    "Run shadowclone-hub doctor on the hub's machine.",
)
