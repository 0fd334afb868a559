"""Publishing to a topic on an ntfy server."""

import re
import secrets
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import urlsplit

import attrs
import httpx2
import trio

from shadowclone_hub.base.causes import first_cause
from shadowclone_hub.base.certificates import tls_context
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.text import one_line, trimmed
from shadowclone_hub.base.urls import is_loopback, origin_of
from shadowclone_hub.system.probe import read_fields

PUBLIC_SERVER = "https://ntfy.sh"

_ANSWER_SECONDS = 15
# ntfy takes a message of 4,096 bytes in a request of 8,192, and JSON can double a byte.
_MESSAGE_BYTES = 3000
_TOPIC_PATH = re.compile(r"((?:/[\w.~-]+)*/[\w-]{1,64})/*", re.ASCII)

# ntfy's own error codes.
_INVALID_PRIORITY = 40007
_DAILY_QUOTA_SPENT = 42908


class Rejected(OwnerError):
    """The server will not take this push, however often it is asked."""


class Unavailable(OwnerError):
    """The server may take this push later."""


class QuotaSpent(Unavailable):
    """The server takes no more pushes today."""


def _topic_url(typed: str) -> str:
    """Return the one spelling of a topic's URL, or raise `OwnerError`."""
    url = trimmed(typed)
    url = url if "://" in url else f"https://{url}"
    origin = origin_of(url)
    path = origin and _TOPIC_PATH.fullmatch(urlsplit(url).path)
    if not path or "?" in url:
        # What was typed is not repeated, since it may hold a password.
        raise OwnerError(
            "That is not an ntfy topic's URL. Give one like https://ntfy.example.com/my-topic: "
            "it ends in up to 64 letters, digits, - and _, and a token goes in --token."
        )
    return f"{origin}{path[1]}"


@attrs.frozen(repr=False)
class NtfyTopic:
    """A topic on an ntfy server, with the token that may write to it.

    Whoever knows an open topic's URL can read it, so errors name only its server.
    """

    url: str = attrs.field(converter=_topic_url)
    token: Secret | None = attrs.field(default=None)

    @token.validator
    def _check_token(self, _: object, token: Secret | None) -> None:
        if token and not re.fullmatch(r"[!-~]+", token.reveal()):
            raise OwnerError("That is not an ntfy access token. Give one like tk_abc123.")
        if token and self.is_unencrypted:
            raise OwnerError(f"{self.server} would get the token unencrypted. Use https.")

    @classmethod
    def random(cls) -> Self:
        """Make a topic on the public server that nobody can guess."""
        return cls(f"{PUBLIC_SERVER}/shadowclone-{secrets.token_hex(12)}")

    @property
    def server(self) -> str:
        """The URL without the topic's name."""
        return self.url.rpartition("/")[0]

    @property
    def name(self) -> str:
        """The last part of the URL."""
        return self.url.rpartition("/")[2]

    @property
    def is_unencrypted(self) -> bool:
        """Whether a push would cross a network as plain http."""
        return self.url.startswith("http:") and not is_loopback(urlsplit(self.url).hostname)


def _cut(message: str) -> str:
    """Cut a message to the size that ntfy takes."""
    encoded = message.encode(errors="replace")
    kept = encoded[:_MESSAGE_BYTES].decode(errors="ignore")  # drops half a character
    return kept if len(encoded) <= _MESSAGE_BYTES else f"{kept}…"


@attrs.frozen(kw_only=True)
class Push:
    """One notification. The fields have ntfy's names."""

    title: str
    message: str = attrs.field(converter=_cut)
    priority: int = 3  # from 1 to 5
    click: str | None = None
    # A second push with the same id takes the place of the first.
    sequence_id: str | None = None


async def send(topic: NtfyTopic, push: Push) -> None:
    """Publish a push. Raises `Rejected`, or `Unavailable` if it is worth another try."""
    status, answer = await _post(topic, attrs.asdict(push))
    if answer.get("event") != "message":
        raise _failure(topic, status, answer)


async def probe(topic: NtfyTopic) -> None:
    """Raise what would keep a push from arriving, a spent quota aside, and send nothing.

    ntfy checks the right to publish, then a message's fields, and only then counts it.
    """
    status, answer = await _post(topic, {"priority": 99})
    if answer.get("code") != _INVALID_PRIORITY:
        raise _failure(topic, status, answer)


async def _post(topic: NtfyTopic, fields: dict[str, object]) -> tuple[int, dict[str, Any]]:
    """Post to the topic's server, and return the answer's status and JSON fields."""
    headers = {"Authorization": f"Bearer {topic.token.reveal()}"} if topic.token else {}
    context = await tls_context()
    try:
        with trio.fail_after(_ANSWER_SECONDS):
            # A service has no proxy variables, so a command that tests pushes must not use them.
            async with (
                httpx2.AsyncClient(verify=context, timeout=None, trust_env=False) as client,
                client.stream(
                    "POST", topic.server + "/", json={"topic": topic.name} | fields, headers=headers
                ) as response,
            ):
                return response.status_code, await read_fields(response)
    except (httpx2.HTTPError, httpx2.InvalidURL, trio.TooSlowError, OSError) as error:
        cause = first_cause(error) or "no answer"
        raise Unavailable(
            f"{topic.server} is out of reach ({cause}). Check the network, and the URL that "
            "`shadowclone-hub notify` shows."
        ) from None


def _failure(topic: NtfyTopic, status: int, answer: dict[str, Any]) -> OwnerError:
    """Make the error that explains an answer which is not a success."""
    server = topic.server
    if answer.get("code") == _DAILY_QUOTA_SPENT:
        return QuotaSpent(
            f"{server} takes no more pushes today. Wait, or use an account with a higher limit: "
            "`shadowclone-hub notify --token TOKEN`."
        )
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return Unavailable(f"{server} has had too many requests from here. Wait a minute.")
    if status == HTTPStatus.REQUEST_TIMEOUT or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Unavailable(f"{server} failed with status {status}. Try again later.")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        problem = "refused the token" if topic.token else "needs a token"
        return Rejected(
            f"{server} {problem}. Give one that may write to the topic: "
            "`shadowclone-hub notify --token TOKEN`."
        )
    cause = one_line(str(answer.get("error", "not as ntfy does")))
    return Rejected(
        f"{server} answered {status} ({cause}). "
        "Set another topic with `shadowclone-hub notify --url URL`."
    )
