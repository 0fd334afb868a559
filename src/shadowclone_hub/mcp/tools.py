"""Carries out one call of a tool, whichever way it came."""

from collections.abc import Mapping
from typing import Any

import trio

from shadowclone_hub.mcp.render import render
from shadowclone_hub.model.arguments import parse_with_warning
from shadowclone_hub.model.calls import CALL_SECONDS, Call, Write
from shadowclone_hub.model.node import Node, outcome_of
from shadowclone_hub.model.notices import with_warning
from shadowclone_hub.model.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.model.results import Result
from shadowclone_hub.model.structured import to_tool_result

# Later than a node's own deadlines, whose answers say more, and sooner than a client's 60 s.
ANSWER_SECONDS = CALL_SECONDS + 4


async def call_tool(
    node: Node, tool: str, arguments: Mapping[str, Any], by: str, writes: trio.Nursery
) -> dict[str, Any]:
    """Parse one call, make it, and return its result or its refusal as `tools/call` gives it.

    A write runs in the nursery `writes`.
    """
    try:
        call, warning = parse_with_warning(tool, arguments)
    except Refusal as refusal:
        return _tool_result(refusal)
    outcome = await _in_time(node, call, by, writes)
    if isinstance(outcome, Refusal):
        return _tool_result(outcome)
    return _tool_result(with_warning(outcome, warning))


async def _in_time(node: Node, call: Call, by: str, writes: trio.Nursery) -> Result | Refusal:
    """Make a call, and answer with a refusal if it has not ended in `ANSWER_SECONDS`."""
    with trio.move_on_after(ANSWER_SECONDS):
        if isinstance(call, Write):
            return await _see_through(node, call, by, writes)
        return await outcome_of(node, call, by)
    late = f"`{call.operation}` has taken {ANSWER_SECONDS} s, which is the limit for an answer."
    if isinstance(call, Write):
        return unknown_outcome(f"{late} It is still running.", call.request_id)
    return Refusal(Code.LIMIT, f"{late} Try again later.")


async def _see_through(node: Node, call: Write, by: str, writes: trio.Nursery) -> Result | Refusal:
    """Run a write in a task of its own, so that it ends whole even if its caller goes away."""
    sender, receiver = trio.open_memory_channel[Result | Refusal](1)

    async def write() -> None:
        sender.send_nowait(await outcome_of(node, call, by))

    writes.start_soon(write)
    return await receiver.receive()


def _tool_result(outcome: Result | Refusal) -> dict[str, Any]:
    """Put the text, the JSON form and any picture of an outcome in one result."""
    result = to_tool_result(outcome)
    content = [{"type": "text", "text": render(outcome)}, *result.get("content", ())]
    return result | {"content": content}
