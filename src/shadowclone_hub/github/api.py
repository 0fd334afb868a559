"""Draft pull requests, through the owner's `gh`.

Only `gh api` is used, with the repository spelled out. `gh pr` would choose among the remotes
by itself, and may write its choice into the owner's git config.
"""

import json
import os
import re
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import attrs

from shadowclone_hub.base.data import MALFORMED, converter, parse_json
from shadowclone_hub.base.programs import Command
from shadowclone_hub.github.unattended import Failed, run_unattended

T = TypeVar("T")

_GH_SECONDS = 20
_PLAIN_OUTPUT = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "0"}
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git\+ssh)://(?:[^/]*@)?(?P<host>\w[\w.-]*)(?::\d+)?/"
    r"|(?:[^/@]+@)?(?P<scp_host>\w[\w.-]*):/?)"
    r"(?P<owner>\w[\w-]*)/(?P<name>[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)


@attrs.frozen
class PullRequest:
    number: int
    html_url: str
    body: str | None = None


@attrs.frozen
class _Settings:
    default_branch: str


@attrs.frozen
class _Branch:
    name: str


@attrs.frozen
class GitHub:
    """One repository there."""

    host: str
    owner: str
    name: str

    @classmethod
    def at(cls, remote_url: str) -> Self | None:
        """None if the URL has not the shape of a repository on GitHub."""
        if not (found := _REMOTE.fullmatch(remote_url)):
            return None
        host = (found["host"] or found["scp_host"]).lower()
        host = "github.com" if host.endswith(".github.com") else host
        return cls(host, found["owner"], found["name"])

    async def is_signed_in(self) -> bool:
        """Asks no server, since the host may not be a GitHub at all."""
        try:
            await _gh("auth", "token", "--hostname", self.host)
        except Failed:
            return False
        return True

    async def open_pull_request(self, branch: str) -> PullRequest | None:
        query = urlencode({"head": f"{self.owner}:{branch}", "state": "open"})
        return next(iter(await self._api(list[PullRequest], "GET", f"/pulls?{query}")), None)

    async def branch_or_default(self, name: str) -> str:
        try:
            return (await self._api(_Branch, "GET", f"/branches/{quote(name, safe='')}")).name
        except Failed as failure:
            if "HTTP 404" not in str(failure):
                raise
        return (await self._api(_Settings, "GET", "")).default_branch

    async def create_draft(self, *, head: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"head": head, "base": base, "title": title, "body": body, "draft": True}
        return await self._api(PullRequest, "POST", "/pulls", fields)

    async def set_body(self, pull_request: PullRequest, body: str) -> PullRequest:
        path = f"/pulls/{pull_request.number}"
        return await self._api(PullRequest, "PATCH", path, {"body": body})

    async def _api(
        self, model: type[T], method: str, path: str, fields: dict[str, Any] | None = None
    ) -> T:
        answer = await _gh(
            *("api", "--hostname", self.host, "--method", method),
            f"repos/{self.owner}/{self.name}{path}",
            *(("--input", "-") if fields else ()),
            stdin=json.dumps(fields).encode() if fields else b"",
        )
        try:
            return converter.structure(parse_json(answer), model)
        except MALFORMED:
            raise Failed(f"{self.host} did not answer as GitHub does") from None


async def _gh(*arguments: str, stdin: bytes = b"") -> str:
    command = Command(["gh", *arguments], os.environ | _PLAIN_OUTPUT)
    return await run_unattended(command, _GH_SECONDS, stdin)
