"""What Codex says of its tokens and its login's quota."""

from datetime import datetime
from typing import NamedTuple

import attrs

from shadowclone_hub.agents.driver import Events, Json, QuotaSeen
from shadowclone_hub.agents.shapes import amount, count, moment, table
from shadowclone_hub.model.results import Usage


class _Tokens(NamedTuple):
    input: int
    output: int


@attrs.define
class CodexUsage:
    """Turns each thread's running totals into what this process spent."""

    resets_at: datetime | None = None  # of the usage window that Codex last reported as spent
    _totals: dict[str, _Tokens] = attrs.field(factory=dict, init=False)

    def spent(self, thread: str, usage: Json) -> Usage | None:
        """Return what a thread has spent since its last report, if anything.

        Its total includes earlier turns, and those of the thread that it forked from.
        """
        total = _tokens(table(usage, "total"))
        before = self._totals.get(thread)
        self._totals[thread] = total
        if before is None:
            new = _tokens(table(usage, "last"))
        else:
            new = _Tokens(count(total.input - before.input), count(total.output - before.output))
        return Usage(input_tokens=new.input, output_tokens=new.output) if any(new) else None

    def quota(self, limits: Json) -> Events:
        """Report the fuller of the two usage windows. Of two that are spent, the later counts."""
        seen = []
        for window in (table(limits, "primary"), table(limits, "secondary")):
            percent = amount(window.get("usedPercent"))
            if percent is not None:
                seen.append(QuotaSeen(min(percent, 100), moment(window.get("resetsAt"))))
        if seen:
            fullest = max(seen, key=_fullness)
            is_spent = fullest.used_percent >= 99  # Codex rounds
            self.resets_at = fullest.resets_at if is_spent else None
            yield fullest


def _tokens(counts: Json) -> _Tokens:
    return _Tokens(count(counts.get("inputTokens")), count(counts.get("outputTokens")))


def _fullness(quota: QuotaSeen) -> tuple[float, float]:
    return quota.used_percent, quota.resets_at.timestamp() if quota.resets_at else 0
