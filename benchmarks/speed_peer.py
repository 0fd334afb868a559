"""The yardstick: the MCP SDK's own server on uvicorn, with nothing to do but give one answer.

python -m benchmarks.speed_peer LISTENING_DESCRIPTOR TOKEN ANSWER_FILE
"""

import socket
import sys
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.lowlevel import Server


def main(descriptor, token, answer_file):
    answer = types.CallToolResult.model_validate_json(Path(answer_file).read_bytes())
    access = AccessToken(token=token, client_id="benchmark", scopes=[])

    class Verifier:
        async def verify_token(self, given):
            return access if given == token else None

    async def call_tool(context, params):
        return answer

    server = Server("peer", on_call_tool=call_tool, get_tool_input_schema=lambda name: None)
    app = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        token_verifier=Verifier(),
        auth=AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None),
    )
    config = uvicorn.Config(
        app, loop="uvloop", http="httptools", log_level="warning", access_log=False
    )
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
