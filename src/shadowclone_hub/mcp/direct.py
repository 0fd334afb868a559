"""A `tools/call` over HTTP, read and answered without the SDK's server.

That server makes a session and several tasks for each request, and validates and copies each
result three times, which costs more than most calls do. Here the SDK's own validators check the
request. Whatever they refuse, and every other method, is left to its server, so errors are its own.
"""

from collections.abc import Iterable
from typing import Any

import attrs
import mcp.types as types
from mcp.shared.inbound import (
    MCP_PROTOCOL_VERSION_HEADER,
    InboundModernRoute,
    classify_inbound_request,
    find_duplicated_routing_header,
)
from mcp.types.methods import validate_client_request
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from shadowclone_hub.mcp.server import SERVER_INFO

_METHOD = "tools/call"
# What each result has from MCP 2026-07-28 on.
_MODERN_FIELDS = {"resultType": "complete", "_meta": {types.SERVER_INFO_META_KEY: SERVER_INFO}}


@attrs.frozen
class ToolRequest:
    """A `tools/call` that the SDK's server would pass to its handler."""

    id: int | str
    version: str
    tool: str
    arguments: dict[str, Any]

    def answer(self, result: dict[str, Any]) -> bytes:
        """Return the body of the response that carries a tool's result."""
        if self.version in MODERN_PROTOCOL_VERSIONS:
            result = result | _MODERN_FIELDS
        response = types.JSONRPCResponse(jsonrpc="2.0", id=self.id, result=result)
        return response.model_dump_json().encode()


def read_tool_request(headers: Iterable[tuple[bytes, bytes]], body: bytes) -> ToolRequest | None:
    """Return the request if it is a valid `tools/call`, and None if it is anything else."""
    lines = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
    if find_duplicated_routing_header(lines):
        return None
    try:
        return _validated(dict(lines), body)
    except ValueError:  # which is what the validators raise
        return None


def _validated(headers: dict[str, str], body: bytes) -> ToolRequest | None:
    request = types.JSONRPCRequest.model_validate_json(body, by_name=False)
    if request.method != _METHOD:
        return None
    version = headers.get(MCP_PROTOCOL_VERSION_HEADER, types.DEFAULT_NEGOTIATED_VERSION)
    if version not in HANDSHAKE_PROTOCOL_VERSIONS:
        message = {"method": request.method, "params": request.params}
        if not isinstance(classify_inbound_request(message, headers=headers), InboundModernRoute):
            return None
    validate_client_request(_METHOD, version, request.params)
    params = types.CallToolRequestParams.model_validate(request.params, by_name=False)
    return ToolRequest(request.id, version, params.name, params.arguments or {})
