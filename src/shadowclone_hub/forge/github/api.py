"""GitHub's REST API, through the owner's `gh`.

Only `gh api` is used, with the repository spelled out. `gh pr` would choose among the remotes
by itself, and may write its choice into the owner's git config.
"""

import contextlib
import json
import math
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlencode

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import Malformed, parse_json, parsing, structure
from shadowclone_hub.base.programs import Command, Finished, ProgramFailed
from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github.hosts import is_github, variables_for
from shadowclone_hub.forge.unattended import Environ, failure_of, run_unattended
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal

T = TypeVar("T")

PAGE_SIZE = 100
MOST_PAGES = 10

_GH_SECONDS = 20
_QUIET = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "0", "GH_NO_UPDATE_NOTIFIER": "1"}
# Newer versions of gh print no coloured log without it, and older ones do not know it.
_ALLOW_ESCAPES = "--allow-escape-sequences"
_ANSWER = re.compile(r"HTTP/\S+ (\d{3})[^\n]*\n((?:[^\r\n]+\r?\n)*)\r?\n")
_NEXT_PAGE = re.compile(r'<[^<>?]*\?([\w=&%.-]+)>; rel="next"', re.ASCII)
_SHORTEST_WAIT = 60
_LONGEST_WAIT = 3600


class Declined(ProgramFailed):
    """GitHub answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status


class RateLimited(Refusal):
    """GitHub's rate limit is reached. It may ban a login that asks again within `seconds`."""

    def __init__(self, seconds: int) -> None:
        until = format_time(datetime.now(UTC) + timedelta(seconds=seconds))
        super().__init__(
            Code.LIMIT, f"GitHub's rate limit for this node's gh is reached. Try again at {until}."
        )
        self.seconds = seconds


@attrs.define
class RateLimitPause:
    """Remembers a rate limit, since GitHub may ban a login that asks again during one."""

    _until: float = -math.inf

    @property
    def is_over(self) -> bool:
        """Whether GitHub may be asked again."""
        return time.monotonic() >= self._until

    @contextlib.contextmanager
    def noting_limits(self) -> Iterator[None]:
        """Begin a pause if the block meets GitHub's rate limit."""
        try:
            yield
        except RateLimited as limit:
            self._until = time.monotonic() + limit.seconds
            raise


@attrs.frozen
class _HttpAnswer:
    headers: Mapping[str, str]
    body: str


@attrs.frozen
class Api:
    """The REST API of one GitHub. Each request raises `ProgramFailed` or `RateLimited`."""

    host: str
    environ: Environ = attrs.field(repr=False)

    async def missing_login(self) -> str | None:
        """Say what the owner must do before gh can be used, or return None if it can.

        This asks no server, since the host may not be a GitHub.
        """
        login = self._login
        if not is_github(self.host, self.environ):
            return f"the owner {login}, if that host is a GitHub"
        if not shutil.which("gh", path=self.environ.get("PATH", os.defpath)):
            return f"the owner installs gh and {login}"
        finished = await self._gh("auth", "token", "--hostname", self.host)
        return None if finished.answer("gh auth token") is not None else f"the owner {login}"

    async def get(self, model: type[T], path: str, **query: str) -> T:
        """Fetch one resource as a `model`."""
        answer = await self._request("GET", f"{path}?{urlencode(query)}".rstrip("?"))
        return self._read(model, answer)

    async def find(self, model: type[T], path: str) -> T | None:
        """Fetch one resource as a `model`, or return None if there is none."""
        try:
            return await self.get(model, path)
        except Declined as declined:
            if declined.status != 404:
                raise
        return None

    async def pages(self, model: type[T], path: str, under: str = "", **query: str) -> list[T]:
        """Fetch the first `MOST_PAGES` pages of a list. Some lists come `under` a field."""
        items: list[T] = []
        page = urlencode({**query, "per_page": PAGE_SIZE})
        for _ in range(MOST_PAGES):
            answer = await self._request("GET", f"{path}?{page}")
            items += self._read(list[model], answer, under)  # type: ignore[valid-type]
            # Only the query is taken from the link, so an answer cannot send gh elsewhere.
            link = _NEXT_PAGE.search(answer.headers.get("link", ""))
            if not link:
                break
            page = link[1]
        return items

    async def text(self, path: str) -> str:
        """Fetch a resource that is plain text, such as a log."""
        return (await self._request("GET", path)).body

    async def write(self, model: type[T], method: str, path: str, fields: dict[str, Any]) -> T:
        """Send `fields` as JSON, and return the answer as a `model`."""
        answer = await self._request(method, path, "--input", "-", stdin=json.dumps(fields))
        return self._read(model, answer)

    @property
    def _login(self) -> str:
        """The step by which the owner signs gh in, in words."""
        return f"runs `gh auth login --hostname {self.host}` on this node"

    def _read(self, model: type[T], answer: _HttpAnswer, under: str = "") -> T:
        try:
            data = parse_json(answer.body)
            if under:
                with parsing():
                    data = data[under]
            return structure(data, model)
        except Malformed:
            raise ProgramFailed(f"{self.host} did not answer as GitHub does") from None

    async def _request(self, method: str, path: str, *options: str, stdin: str = "") -> _HttpAnswer:
        arguments = ("api", "--hostname", self.host, "--include", "--method", method, path)
        finished = await self._gh(*arguments, *options, stdin=stdin)
        if not finished.ok and method == "GET" and _ALLOW_ESCAPES in finished.stderr:
            finished = await self._gh(*arguments, _ALLOW_ESCAPES)
        if finished.status is None:
            raise Declined(413, "The answer is too large")
        text = finished.text
        head = _ANSWER.match(text)
        if not head:
            raise failure_of(finished, self.environ)
        fields = (line.partition(":") for line in head[2].splitlines())
        headers = {name.lower(): value.strip() for name, _, value in fields}
        status = int(head[1])
        answer = _HttpAnswer(headers, text[head.end() :])
        if status >= 400:
            message = one_line(Masker(self.environ)(_message_of(answer.body)), 500)
            if seconds := _wait(status, headers, message):
                raise RateLimited(seconds)
            if status == 401:
                message += f". The owner {self._login}"
            raise Declined(status, message)
        if not finished.ok:  # the answer broke off
            raise failure_of(attrs.evolve(finished, stdout=b""), self.environ)
        return answer

    async def _gh(self, *arguments: str, stdin: str = "") -> Finished:
        if not is_github(self.host, self.environ):
            raise ProgramFailed(
                f"{self.host} is not known as a GitHub. If it is one, the owner {self._login}."
            )
        command = Command(["gh", *arguments], variables_for(self.host, self.environ) | _QUIET)
        return await run_unattended(command, _GH_SECONDS, stdin.encode())


def _message_of(body: str) -> str:
    """Word an error's body. A 422 says only "Validation Failed", with the cause in `errors`."""
    try:
        with parsing():
            error = parse_json(body)
            causes = map(_cause_of, error.get("errors") or ())
            return ": ".join([error["message"], *causes])
    except Malformed:
        return "GitHub gave no reason"


def _cause_of(error: Any) -> Any:
    """Word one item of an answer's `errors`, which is a string or an object."""
    if isinstance(error, str):
        return error
    return error.get("message") or f"{error.get('field')} is {error.get('code')}"


def _wait(status: int, headers: Mapping[str, str], message: str) -> int | None:
    """Return for how many seconds GitHub wants no request, if this error is a rate limit."""
    if status not in (403, 429):
        return None
    asked = headers.get("retry-after", "")
    reset = headers.get("x-ratelimit-reset", "")
    if asked.isdecimal():
        seconds = int(asked)
    elif headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        seconds = int(reset) - math.floor(datetime.now(UTC).timestamp())
    elif status == 429 or "rate limit" in message.lower():
        seconds = _SHORTEST_WAIT
    else:
        return None
    return min(max(seconds, _SHORTEST_WAIT), _LONGEST_WAIT)
