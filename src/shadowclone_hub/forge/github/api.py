"""GitHub's API, through the owner's `gh`.

Only `gh api` is used, with the repository spelled out. `gh pr` would choose among the remotes
by itself, and may write its choice into the owner's git config.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlencode

import attrs

from shadowclone_hub.base.data import Malformed, parse_json, parsing, structure
from shadowclone_hub.base.programs import Command, Finished, ProgramFailed
from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github import hosts
from shadowclone_hub.forge.github.errors import (
    Declined,
    QueryFailed,
    RateLimited,
    message_of,
    seconds_to_wait,
)
from shadowclone_hub.forge.github.models import QueryAnswer
from shadowclone_hub.forge.unattended import Environ, failure_of, run_unattended
from shadowclone_hub.model.masking import Masker

T = TypeVar("T")

PAGE_SIZE = 100
MOST_PAGES = 10

_GH_SECONDS = 20
_MOST_KEPT_ANSWERS = 256
_MOST_KEPT_CHARACTERS = 16_000_000
_NOT_MODIFIED = 304
# An older gh may give an Enterprise token from its environment to wherever it is redirected.
_CAREFUL_GH = (2, 40)
_QUIET = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "0", "GH_NO_UPDATE_NOTIFIER": "1"}
# Newer versions of gh print no coloured log without it, and older ones do not know it.
_ALLOW_ESCAPES = "--allow-escape-sequences"
_ANSWER = re.compile(r"HTTP/\S+ (\d{3})[^\n]*\n((?:[^\r\n]+\r?\n)*)\r?\n")
_NEXT_PAGE = re.compile(r'<[^<>?]*\?([\w=&%.-]+)>; rel="next"', re.ASCII)


@attrs.frozen
class _HttpAnswer:
    headers: Mapping[str, str]
    body: str


# The last answer for each host and path. GitHub is always asked whether one still holds, which
# costs no quota if it does.
_kept: dict[tuple[str, str], _HttpAnswer] = {}


def _keep(key: tuple[str, str], answer: _HttpAnswer) -> None:
    """Keep an answer, and drop the least recently used ones that no longer fit."""
    _kept.pop(key, None)
    _kept[key] = answer
    size = sum(len(each.body) for each in _kept.values())
    while len(_kept) > _MOST_KEPT_ANSWERS or size > _MOST_KEPT_CHARACTERS:
        size -= len(_kept.pop(next(iter(_kept))).body)


@attrs.frozen
class Api:
    """The API of one GitHub. Each request raises `ProgramFailed` or `RateLimited`."""

    host: str
    environ: Environ = attrs.field(repr=False)

    async def missing_login(self) -> str | None:
        """Say what the owner must do before gh can be used, or return None if it can.

        This asks no server, since the host may not be a GitHub.
        """
        login = self._login
        if not hosts.is_github(self.host, self.environ):
            return f"the owner {login}, if that host is a GitHub"
        if not shutil.which("gh", path=self.environ.get("PATH", os.defpath)):
            return f"the owner installs gh and {login}"
        if hosts.has_login(self.host, self.environ):  # a gh before 2.17 cannot be asked
            return None
        finished = await self._gh("auth", "token", "--hostname", self.host)
        return None if finished.answer("gh auth token") is not None else f"the owner {login}"

    async def get(self, model: type[T], path: str, **query: str) -> T:
        """Fetch one resource as a `model`."""
        answer = await self._get(f"{path}?{urlencode(query)}".rstrip("?"))
        return self._read(model, answer)

    async def get_with_time(self, model: type[T], path: str) -> tuple[T, datetime | None]:
        """Fetch one resource, with the time on GitHub's own clock."""
        answer = await self._get(path)
        try:
            now = parsedate_to_datetime(answer.headers.get("date", ""))
        except ValueError:
            now = None
        return self._read(model, answer), now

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
            answer = await self._get(f"{path}?{page}")
            found = self._read(list[model], answer, under)  # type: ignore[valid-type]
            items += found
            # Only the query is taken from the link, so an answer cannot send gh elsewhere.
            link = _NEXT_PAGE.search(answer.headers.get("link", ""))
            if not link:
                if len(found) == PAGE_SIZE:  # it would look the same with a page after it
                    _kept.pop((self.host, f"{path}?{page}"), None)
                break
            page = link[1]
        return items

    async def readable_pages(
        self, model: type[T], path: str, under: str = "", **query: str
    ) -> list[T] | None:
        """Fetch a list as `pages` does, or return None if this login or this server lacks it."""
        try:
            return await self.pages(model, path, under, **query)
        except Declined as declined:
            if declined.status not in (403, 404):
                raise
        return None

    async def download(self, path: str) -> str:
        """Fetch plain text, such as a log, for which GitHub redirects to another host."""
        safe = hosts.without_enterprise_tokens(self.environ)
        would_leak = safe != hosts.variables_for(self.host, self.environ) and await self._is_old()
        if not would_leak:
            return (await self._request("GET", path)).body
        if not hosts.has_stored_login(self.host, safe):
            raise Declined(401, "This old gh would send GH_ENTERPRISE_TOKEN to another host")
        return (await Api(self.host, safe)._request("GET", path)).body

    async def graphql(self, model: type[T], query: str, **variables: str) -> T:
        """Run a query or a mutation, and return its `data` as a `model`."""
        sent = json.dumps({"query": query, "variables": variables})
        answer = await self._request("POST", "graphql", "--input", "-", stdin=sent)
        errors = self._read(QueryAnswer, answer).errors
        if not errors:
            return self._read(model, answer, "data")
        message = self._fit("; ".join(error.message for error in errors))
        codes = {error.code for error in errors}
        if codes & {"RATE_LIMITED", "RATE_LIMIT"}:
            raise RateLimited(seconds_to_wait(429, answer.headers, message) or 0)
        raise QueryFailed(message, codes)

    async def write(self, model: type[T], method: str, path: str, fields: dict[str, Any]) -> T:
        """Send `fields` as JSON, and return the answer as a `model`."""
        answer = await self._request(method, path, "--input", "-", stdin=json.dumps(fields))
        return self._read(model, answer)

    @property
    def _login(self) -> str:
        """The step by which the owner signs gh in, in words."""
        return f"runs `gh auth login --hostname {self.host}` on this node"

    async def _is_old(self) -> bool:
        version = re.search(r"(\d+)\.(\d+)", (await self._gh("--version")).text)
        return not version or (int(version[1]), int(version[2])) < _CAREFUL_GH

    def _fit(self, message: str) -> str:
        return one_line(Masker(self.environ)(message), 500)

    def _read(self, model: type[T], answer: _HttpAnswer, under: str = "") -> T:
        try:
            data = parse_json(answer.body)
            if under:
                with parsing():
                    data = data[under]
            return structure(data, model)
        except Malformed:
            raise ProgramFailed(f"{self.host} did not answer as GitHub does") from None

    async def _get(self, path: str) -> _HttpAnswer:
        answer = await self._request("GET", path, kept=_kept.get((self.host, path)))
        if "etag" in answer.headers:
            _keep((self.host, path), answer)
        return answer

    async def _request(
        self,
        method: str,
        path: str,
        *options: str,
        stdin: str = "",
        kept: _HttpAnswer | None = None,
    ) -> _HttpAnswer:
        if kept:
            options += ("--header", f"If-None-Match: {kept.headers['etag']}")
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
        if kept and status == _NOT_MODIFIED:
            return _HttpAnswer({**kept.headers, "date": headers.get("date", "")}, kept.body)
        if status >= 400:
            message = self._fit(message_of(answer.body))
            if seconds := seconds_to_wait(status, headers, message):
                raise RateLimited(seconds)
            if status == 401:
                message += f". The owner {self._login}"
            raise Declined(status, message)
        # Unless gh failed for the errors in a GraphQL answer, the answer broke off.
        if not finished.ok and path != "graphql":
            raise failure_of(attrs.evolve(finished, stdout=b""), self.environ)
        return answer

    async def _gh(self, *arguments: str, stdin: str = "") -> Finished:
        if not hosts.is_github(self.host, self.environ):
            raise ProgramFailed(
                f"{self.host} is not known as a GitHub. If it is one, the owner {self._login}."
            )
        variables = hosts.variables_for(self.host, self.environ) | _QUIET
        command = Command(["gh", *arguments], variables)
        return await run_unattended(command, _GH_SECONDS, stdin.encode())
