"""The MCP SDK's server over a `Node`."""

from collections.abc import Callable
from typing import Any, cast

import mcp.types as types
import trio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from shadowclone_hub import board
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.mcp.schemas import INSTRUCTIONS, TOOLS
from shadowclone_hub.mcp.stdio import Lines
from shadowclone_hub.mcp.tools import call_tool
from shadowclone_hub.model.calls import SESSIONS_TOOL
from shadowclone_hub.model.node import Node

# Its lifespan context is the nursery in which writes run.
Context = ServerRequestContext[trio.Nursery]

SERVER_INFO = {"name": "shadowclone-hub", "version": VERSION}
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
    shows_board: Callable[[], bool] = lambda: True,
) -> Server[trio.Nursery]:
    """Make an MCP server that passes each call of the two tools to the node that `node_for` gives.

    `caller_of` names who made a request. `shows_board` says whether the board is on. It is asked
    each time, so a change counts at once.
    """

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_tools(with_board=shows_board()))

    async def list_resources(_: Context, __: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[_board_resource()] if shows_board() else [])

    async def list_templates(_: Context, __: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(
        _: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        contents = _board_contents(params.uri, is_on=shows_board())
        return types.ReadResourceResult(contents=[contents])

    async def on_call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        node = node_for(context)
        by = caller_of(context)
        writes = context.lifespan_context
        result = await call_tool(node, params.name, params.arguments or {}, by, writes)
        return types.CallToolResult.model_validate(result)

    server = _Server(
        SERVER_INFO["name"],
        version=SERVER_INFO["version"],
        instructions=INSTRUCTIONS,
        lifespan=lambda _: trio.open_nursery(),
        on_list_tools=list_tools,
        on_call_tool=on_call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        # No argument is mirrored in a header. Untold, the SDK lists the tools before each call.
        get_tool_input_schema=lambda _: None,
    )
    server.shows_board = shows_board
    return server


async def serve_stdio(node: Node, by: str, shows_board: Callable[[], bool] = lambda: True) -> None:
    """Serve the two tools on stdin and stdout, for the caller named `by`, until stdin ends."""
    server = create_server(lambda _: node, lambda _: by, shows_board)
    lines = Lines()
    async with stdio_server(cast(Any, lines)) as (incoming, outgoing):  # it only iterates them
        lines.send = outgoing.send
        await server.run(incoming, outgoing, server.create_initialization_options())


def _tools(*, with_board: bool) -> list[types.Tool]:
    tools = [types.Tool.model_validate(tool) for tool in TOOLS]
    for tool in tools:
        if with_board and tool.name == SESSIONS_TOOL:
            # Older hosts know only the second spelling.
            uri = board.chat_uri()
            tool.meta = {"ui": {"resourceUri": uri}, "ui/resourceUri": uri}
    return tools


def _board_resource() -> types.Resource:
    uri = board.chat_uri()
    return types.Resource(uri=uri, name="board", mime_type=board.MEDIA_TYPE, _meta=board.META)


def _board_contents(uri: str, *, is_on: bool) -> types.TextResourceContents:
    """Return the board's page for a request to read `uri`, or raise `MCPError`."""
    # A client that cached the tools asks for an earlier release's page, and gets today's.
    if not uri.startswith(board.URI_PREFIX):
        raise MCPError(types.INVALID_PARAMS, "There is no such resource.", {"uri": uri})
    if not is_on:
        raise MCPError(types.INVALID_PARAMS, board.IS_OFF, {"uri": uri})
    return types.TextResourceContents(
        uri=uri, mime_type=board.MEDIA_TYPE, text=board.chat_page(), _meta=board.META
    )
