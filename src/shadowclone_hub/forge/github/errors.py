"""What GitHub's errors mean, and the pause that its rate limit asks for."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

import attrs

from shadowclone_hub.base.clock import format_time, utc_now
from shadowclone_hub.base.data import Malformed, parse_json, parsing
from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.model.refusal import Code, Refusal

_SHORTEST_WAIT = 60
_LONGEST_WAIT = 3600
_NUMBER = re.compile(r"[0-9]{1,100}")


class Declined(ProgramFailed):
    """GitHub answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status


class QueryFailed(ProgramFailed):
    """GraphQL answered with errors, which it sends with the status 200."""

    def __init__(self, message: str, codes: set[str]) -> None:
        super().__init__(message)
        self.codes = codes


class RateLimited(Refusal):
    """GitHub's rate limit is reached. It may ban a login that asks again within `seconds`."""

    def __init__(self, seconds: int) -> None:
        until = format_time(utc_now() + timedelta(seconds=seconds))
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


def message_of(body: str) -> str:
    """Word an error's body. A 422 says only "Validation Failed", with the cause in `errors`."""
    try:
        with parsing():
            error = parse_json(body)
            error = error.get("details") or error  # where a merge has its message
            causes = map(_cause_of, error.get("errors") or ())
            return ": ".join([error["message"], *causes])
    except Malformed:
        return "GitHub gave no reason"


def _cause_of(error: Any) -> Any:
    """Word one item of an answer's `errors`, which is a string or an object."""
    if isinstance(error, str):
        return error
    return error.get("message") or f"{error.get('field')} is {error.get('code')}"


def seconds_to_wait(status: int, headers: Mapping[str, str], message: str) -> int | None:
    """Return for how many seconds GitHub wants no request, if this error is a rate limit."""
    if status not in (403, 429):
        return None
    asked = headers.get("retry-after", "")
    reset = headers.get("x-ratelimit-reset", "")
    if _NUMBER.fullmatch(asked):
        seconds = int(asked)
    elif headers.get("x-ratelimit-remaining") == "0" and _NUMBER.fullmatch(reset):
        seconds = int(reset) - math.floor(utc_now().timestamp())
    elif status == 429 or "rate limit" in message.lower():
        seconds = _SHORTEST_WAIT
    else:
        return None
    return min(max(seconds, _SHORTEST_WAIT), _LONGEST_WAIT)
