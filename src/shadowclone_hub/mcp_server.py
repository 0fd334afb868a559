"""The MCP SDK's server over a `Node`. The SDK's types go no further than this file."""

import functools
from collections.abc import Callable
from typing import Any

import trio
from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from shadowclone_hub.base.version import VERSION
from shadowclone_hub.tools.arguments import parse_call
from shadowclone_hub.tools.calls import Write
from shadowclone_hub.tools.node import Node, outcome_of
from shadowclone_hub.tools.refusal import Refusal
from shadowclone_hub.tools.render import render
from shadowclone_hub.tools.results import Result
from shadowclone_hub.tools.schemas import INSTRUCTIONS, TOOLS
from shadowclone_hub.tools.structured import to_structured

# Its lifespan context is the nursery in which writes run.
Context = ServerRequestContext[trio.Nursery]


def create_server(node: Node, caller_of: Callable[[Context], str]) -> Server[trio.Nursery]:
    tools = [types.Tool.model_validate(tool) for tool in TOOLS]

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> dict[str, Any]:
        try:
            call = parse_call(params.name, params.arguments or {})
        except Refusal as refusal:
            return _tool_result(refusal)
        by = caller_of(context)
        if isinstance(call, Write):
            return _tool_result(await _see_through(node, call, by, context.lifespan_context))
        return _tool_result(await outcome_of(node, call, by))

    server = Server(
        "shadowclone-hub",
        version=VERSION,
        instructions=INSTRUCTIONS,
        lifespan=lambda _: trio.open_nursery(),
        on_list_tools=list_tools,
        # No argument is mirrored in a header. Untold, the SDK lists the tools before each call.
        get_tool_input_schema=lambda _: None,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.middleware.clear()  # tracing, which nothing here collects
    return server


async def serve_stdio(node: Node, by: str) -> None:
    server = create_server(node, lambda _: by)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _see_through(node: Node, call: Write, by: str, writes: trio.Nursery) -> Result | Refusal:
    """Run a write in a task of its own, so that it ends whole even if its caller goes away."""
    sender, receiver = trio.open_memory_channel[Result | Refusal](1)

    async def write() -> None:
        sender.send_nowait(await outcome_of(node, call, by))

    writes.start_soon(write)
    return await receiver.receive()


@functools.lru_cache(maxsize=4)  # clients ask again before anything has changed
def _tool_result(outcome: Result | Refusal) -> dict[str, Any]:
    """As plain data: the SDK would copy a model into that, and validates it all the same."""
    return {
        "resultType": "complete",
        "content": [{"type": "text", "text": render(outcome)}],
        "structuredContent": to_structured(outcome),
        "isError": isinstance(outcome, Refusal),
    }
