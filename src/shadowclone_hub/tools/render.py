"""Results as text for a model. It says all that the JSON form does, and what to do next."""

import functools
import hashlib
from collections.abc import Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.text import one_line
from shadowclone_hub.tools.calls import CLONE_TOOL, MAX_WAIT_SECONDS
from shadowclone_hub.tools.refusal import Refusal
from shadowclone_hub.tools.results import (
    BUSY,
    Detail,
    Listing,
    NodeInfo,
    Particulars,
    Result,
    State,
    Summary,
    Written,
)
from shadowclone_hub.tools.structured import fitted, notice


def render(result: Result | Refusal) -> str:
    match result:
        case Refusal():
            request = f" (request_id {one_line(result.request_id)})" if result.request_id else ""
            return f"Error {result.code}{request}: {result.message}"
        case Listing():
            parts = _listing(result)
        case Detail():
            parts = _detail(fitted(result))
        case Written():
            parts = iter((_row(result.clone), _next_step(result.clone)))
    return "\n\n".join((notice(result), *parts))


def fence(words: str) -> str:
    """Enclose untrusted words. The tag comes from their hash, and they are checked to lack it."""
    tag = words
    while tag in words:
        tag = "data-" + hashlib.sha256(tag.encode()).hexdigest()[:16]
    return f"<{tag}>\n{words}\n</{tag}>"


def _listing(listing: Listing) -> Iterator[str]:
    yield from map(_row, listing.clones) if listing.clones else ["No clones."]
    if listing.cursor:
        yield f"More clones: list again with cursor {listing.cursor}"
    yield "Nodes:\n" + fence("\n".join(map(_node, listing.nodes)))
    if listing.more_nodes:
        yield f"{listing.more_nodes} more nodes; list with `node` shows any of them."


def _detail(detail: Detail) -> Iterator[str]:
    yield _clone(detail.clone, *_particulars(detail.particulars))
    if detail.text is not None:
        yield fence(detail.text)
    if detail.cursor:
        yield f"More text: get again with cursor {detail.cursor}"
    elif detail.resume:
        yield f"The log ends here for now; it will go on at cursor {detail.resume}"
    yield _next_step(detail.clone)


@functools.lru_cache(maxsize=256)
def _row(clone: Summary) -> str:
    return _clone(clone)


def _clone(clone: Summary, *more: str) -> str:
    stale = " (stale: its node is offline, and this is the last that was heard)" * clone.stale
    lines = [
        *_labelled(title=clone.title, repository=clone.repository),
        f"agent: {clone.agent}, {clone.mode}",
        *_labelled(branch=clone.branch, pull_request=clone.pull_request, reason=clone.reason),
    ]
    for question in clone.questions:
        options = f" (options: {' | '.join(question.options)})" if question.options else ""
        lines.append(f"{question.kind} {question.id}{options}:\n{question.text}")
    return (
        f"Clone {clone.id} on {clone.node}: {clone.state}, {format_time(clone.updated_at)}{stale}\n"
        + fence("\n".join((*lines, *more)))
    )


def _particulars(of: Particulars) -> Iterator[str]:
    yield from _labelled(
        activity=of.activity,
        base=f"{of.base.ref} at {of.base.commit}" if of.base else None,
        workspace=of.workspace,
    )
    if usage := of.usage:
        cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}"
        yield f"usage: {usage.input_tokens} tokens in, {usage.output_tokens} out{cost}"
    yield from _labelled(task=of.task)
    for message in of.messages:
        delivery = "delivered" if message.delivered else "not delivered yet"
        yield f"message from {message.by} ({delivery}): {message.text}"
    if check := of.check:
        yield f"check {'passed' if check.passed else 'failed'} on {check.commit}:\n{check.output}"
    yield from _labelled(report=of.report)


def _labelled(**fields: str | None) -> list[str]:
    return [f"{label}: {text}" for label, text in fields.items() if text]


@functools.lru_cache(maxsize=256)
def _node(node: NodeInfo) -> str:
    seen = format_time(node.last_seen) if node.last_seen else "never"
    return (
        f"{node.name}: {'online' if node.online else 'offline'}, last seen {seen}, "
        f"{node.free_slots} free slots; repositories: {', '.join(node.repositories) or 'none'}; "
        f"agents: {', '.join(node.agents) or 'none'}"
    )


def _next_step(clone: Summary) -> str:
    if clone.state in BUSY:
        return f"Next: get with wait {MAX_WAIT_SECONDS} returns when it needs the owner or ends."
    if clone.state == State.WAITING:
        return f"Next: show the owner the question, and pass on their answer with {CLONE_TOOL}."
    return "Next: get with view diff shows its work, and send gives it more to do."
