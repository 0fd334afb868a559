"""The MCP SDK's client on an owner's `mcp` command, as an agent on that machine would have it."""

import contextlib

from mcp import Client, StdioServerParameters
from mcp.client import stdio


@contextlib.asynccontextmanager
async def stdio_client(owner):
    program, *arguments = [*owner.command, "mcp"]
    server = StdioServerParameters(command=program, args=arguments, env=owner.env)
    with (owner.folder / "mcp.err").open("w+") as errors:
        async with Client(stdio.stdio_client(server, errors)) as client:
            yield client
        errors.seek(0)
        assert errors.read() == ""
