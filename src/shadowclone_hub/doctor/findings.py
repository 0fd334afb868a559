"""What a check is, and what comes of one."""

from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum

import attrs
import trio

from shadowclone_hub.base.causes import explain_os_error, first_of
from shadowclone_hub.base.errors import OwnerError


class Verdict(StrEnum):
    """How a check came out. Only `BROKEN` makes `doctor` fail."""

    OK = "ok"
    NOTE = "note"
    BROKEN = "broken"


@attrs.frozen
class Note:
    """Something worth knowing, but perhaps just as the owner wants it."""

    text: str


@attrs.frozen
class Diagnosis:
    """What came of one check."""

    check: str
    verdict: Verdict
    detail: str  # of what is broken: the cause, and the command that fixes it


@attrs.frozen
class Inspection:
    """A check with its name.

    `look` says what it saw, or raises the `OwnerError` that names the cause and the fix.
    """

    name: str
    look: Callable[[], Awaitable[str | Note]]

    async def run(self) -> Diagnosis:
        """Run the check. What the owner can fix is a finding, and any other error is raised."""
        try:
            seen = await self.look()
        except Exception as errors:
            error = first_of(errors)
            if not isinstance(error, OwnerError | OSError):
                raise
            cause = explain_os_error(error) if isinstance(error, OSError) else str(error)
            return Diagnosis(self.name, Verdict.BROKEN, cause)
        if isinstance(seen, Note):
            return Diagnosis(self.name, Verdict.NOTE, seen.text)
        return Diagnosis(self.name, Verdict.OK, seen)


async def run_all(checks: Sequence[Inspection]) -> list[Diagnosis]:
    """Run the checks at once, so that their deadlines do not add up, and keep their order."""
    findings: dict[int, Diagnosis] = {}

    async def run(position: int, check: Inspection) -> None:
        findings[position] = await check.run()

    async with trio.open_nursery() as nursery:
        for position, check in enumerate(checks):
            nursery.start_soon(run, position, check)
    return [findings[position] for position in sorted(findings)]
