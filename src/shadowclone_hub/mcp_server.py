"""The MCP SDK's server over a `Node`. The SDK's types go no further than this file."""

from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from shadowclone_hub.base.version import VERSION
from shadowclone_hub.tools.arguments import parse_call
from shadowclone_hub.tools.node import Node, outcome_of
from shadowclone_hub.tools.refusal import Refusal
from shadowclone_hub.tools.render import render
from shadowclone_hub.tools.results import Result
from shadowclone_hub.tools.schemas import INSTRUCTIONS, TOOLS
from shadowclone_hub.tools.structured import to_structured

Context = ServerRequestContext[Any]


def create_server(node: Node, caller_of: Callable[[Context], str]) -> Server[Any]:
    tools = [types.Tool.model_validate(tool) for tool in TOOLS]
    schemas = {tool.name: tool.input_schema for tool in tools}

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        outcome: Result | Refusal
        try:
            call = parse_call(params.name, params.arguments or {})
        except Refusal as refusal:
            outcome = refusal
        else:
            outcome = await outcome_of(node, call, caller_of(context))
        return types.CallToolResult(
            content=[types.TextContent(text=render(outcome))],
            structured_content=to_structured(outcome),
            is_error=isinstance(outcome, Refusal),
        )

    server: Server[Any] = Server(
        "shadowclone-hub",
        version=VERSION,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # Without this, the SDK lists the tools before each call.
        get_tool_input_schema=schemas.get,
    )
    server.middleware.clear()  # tracing, which nothing here collects
    return server


async def serve_stdio(node: Node, by: str) -> None:
    server = create_server(node, lambda _: by)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
