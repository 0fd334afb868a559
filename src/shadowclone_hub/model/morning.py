"""What `list` with `since` says in words: its totals, and what each clone that is done did."""

import functools

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.text import counted
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import Listing, State, Summary, describe_changes

# The `reason` of a clone that is done ends in one of these.
AFTER_A_CHANGE = "Read its report and its diff, or `send` it more to do."
AFTER_NO_CHANGE = "Read its report, and `send` it an answer or more to do."
AFTER_AN_ANSWER = "Read its report, or `send` it more. With `kind` change, it may edit."
AFTER_A_REVIEW = "Read its report and its findings. Nothing that it wrote is kept."


@functools.lru_cache(maxsize=256)
def told(clone: Summary) -> Summary:
    """Return a row whose `reason` says what the clone did, in place of what to read."""
    if clone.state != State.DONE:
        return clone
    rest = without_advice(clone.reason)
    return attrs.evolve(clone, reason=f"{_deed(clone)} {rest}".strip() or "It changed nothing.")


def without_advice(reason: str | None) -> str:
    """Return a `reason` without the sentence that tells the reader of a done clone what to read."""
    rest = reason or ""
    for advice in (AFTER_A_CHANGE, AFTER_NO_CHANGE, AFTER_AN_ANSWER, AFTER_A_REVIEW):
        rest = rest.replace(advice, "")
    return rest.strip()


def _deed(clone: Summary) -> str:
    if clone.kind == Kind.REVIEW:
        return "Its review is ready."
    if clone.kind == Kind.QUESTION:
        return "It has answered."
    if not (clone.changes and clone.changes.files):
        return ""  # a warning says so, or it is merged
    check = f"Its check {clone.checked}." if clone.checked else "No check has passed it."
    return f"It changed {describe_changes(clone.changes)}. {check}"


def describe_totals(listing: Listing) -> str:
    """Word the totals of a listing that has a `since`."""
    totals = listing.totals
    assert listing.since
    assert totals
    cost = "no cost reported" if totals.cost_usd is None else f"${totals.cost_usd:.2f} reported"
    archived = f" ({listing.archived} archived, and not listed)" if listing.archived else ""
    return (
        f"Since {format_time(listing.since)}: {counted(totals.clones, 'clone')}{archived}, "
        f"{totals.input_tokens:,} tokens in, {totals.output_tokens:,} out, {cost}."
    )
