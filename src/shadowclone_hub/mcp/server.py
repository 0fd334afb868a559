"""The MCP SDK's server over a `Node`. The SDK's types go no further than this file."""

from collections.abc import Callable
from typing import Any

import mcp.types as types
import trio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from shadowclone_hub import board
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.mcp.render import render
from shadowclone_hub.mcp.schemas import INSTRUCTIONS, TOOLS
from shadowclone_hub.model.arguments import parse_with_warning
from shadowclone_hub.model.calls import CALL_SECONDS, SESSIONS_TOOL, Call, Write
from shadowclone_hub.model.node import Node, outcome_of
from shadowclone_hub.model.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.model.results import Result
from shadowclone_hub.model.structured import to_tool_result, with_warning

# Its lifespan context is the nursery in which writes run.
Context = ServerRequestContext[trio.Nursery]

# Later than a node's own deadlines, whose answers say more, and sooner than a client's 60 s.
ANSWER_SECONDS = CALL_SECONDS + 4
_APPS = "io.modelcontextprotocol/ui"


class _Server(Server[trio.Nursery]):
    """The SDK's server, whose capabilities follow the setting `board`."""

    shows_board: Callable[[], bool]

    def get_capabilities(self, *arguments: Any, **options: Any) -> types.ServerCapabilities:
        """Offer MCP Apps while the board is on, and no resources while it is off."""
        capabilities = super().get_capabilities(*arguments, **options)
        if self.shows_board():
            return capabilities.model_copy(update={"extensions": {_APPS: {}}})
        return capabilities.model_copy(update={"resources": None})


def create_server(
    node_for: Callable[[Context], Node],
    caller_of: Callable[[Context], str],
    board: Callable[[], bool] = lambda: True,
) -> Server[trio.Nursery]:
    """Make an MCP server that passes each call of the two tools to the node that `node_for` gives.

    `caller_of` names who made a request. `board` says whether the board is on; it is asked each
    time, so a change counts at once.
    """

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_tools(with_board=board()))

    async def list_resources(_: Context, __: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[_board_resource()] if board() else [])

    async def list_templates(_: Context, __: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(
        _: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        return types.ReadResourceResult(contents=[_board_contents(params.uri, is_on=board())])

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Parse one call, make it, and answer with its result or its refusal."""
        try:
            call, warning = parse_with_warning(params.name, params.arguments or {})
        except Refusal as refusal:
            return _tool_result(refusal)
        node = node_for(context)
        outcome = await _in_time(node, call, caller_of(context), context.lifespan_context)
        if isinstance(outcome, Refusal):
            return _tool_result(outcome)
        return _tool_result(with_warning(outcome, warning))

    server = _Server(
        "shadowclone-hub",
        version=VERSION,
        instructions=INSTRUCTIONS,
        lifespan=lambda _: trio.open_nursery(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        # No argument is mirrored in a header. Untold, the SDK lists the tools before each call.
        get_tool_input_schema=lambda _: None,
    )
    server.shows_board = board
    return server


async def serve_stdio(node: Node, by: str, board: Callable[[], bool] = lambda: True) -> None:
    """Serve the two tools on stdin and stdout, for the caller named `by`, until stdin ends."""
    server = create_server(lambda _: node, lambda _: by, board)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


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


def _tool_result(outcome: Result | Refusal) -> types.CallToolResult:
    """Put the text, the JSON form and any picture of an outcome in one result."""
    result = to_tool_result(outcome)
    content = [{"type": "text", "text": render(outcome)}, *result.get("content", ())]
    return types.CallToolResult.model_validate(result | {"content": content})


def _tools(*, with_board: bool) -> list[types.Tool]:
    tools = [types.Tool.model_validate(tool) for tool in TOOLS]
    for tool in tools:
        if with_board and tool.name == SESSIONS_TOOL:
            # Older hosts know only the second spelling.
            tool.meta = {"ui": {"resourceUri": board.URI}, "ui/resourceUri": board.URI}
    return tools


def _board_resource() -> types.Resource:
    return types.Resource(uri=board.URI, name="board", mime_type=board.MEDIA_TYPE, _meta=board.META)


def _board_contents(uri: str, *, is_on: bool) -> types.TextResourceContents:
    """Return the board's page for a request to read `uri`, or raise `MCPError`."""
    # A client that cached the tools asks for an earlier release's page, and gets today's.
    if not uri.startswith(board.URI_PREFIX):
        raise MCPError(types.INVALID_PARAMS, "There is no such resource.", {"uri": uri})
    if not is_on:
        advice = "The board is off. The owner can run `shadowclone-hub config set board on`."
        raise MCPError(types.INVALID_PARAMS, advice, {"uri": uri})
    return types.TextResourceContents(
        uri=uri, mime_type=board.MEDIA_TYPE, text=board.PAGE, _meta=board.META
    )
