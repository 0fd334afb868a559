"""What agents have spent."""

from datetime import datetime

import attrs

from shadowclone_hub.model import bounded


@attrs.frozen(kw_only=True)
class Usage:
    """The tokens and the money that an agent reports to have spent."""

    input_tokens: int = bounded.count(default=0)
    output_tokens: int = bounded.count(default=0)
    cost_usd: float | None = attrs.field(default=None)

    @cost_usd.validator
    def _is_an_amount(self, _: object, cost: float | None) -> None:
        if cost is not None and not 0 <= cost < 1e12:
            raise ValueError("a cost must be a finite amount")


@attrs.frozen
class Spent:
    """What one turn has spent. One that is under way has no end yet."""

    ended_at: datetime | None
    usage: Usage


@attrs.frozen(kw_only=True)
class Totals:
    """The clones on all pages of a `list`, and what they have spent."""

    clones: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # unless no agent reported one


def describe_usage(usage: Usage) -> str:
    """Word what was spent, such as "1,200 tokens in, 80 out, $0.02"."""
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f}"
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"
