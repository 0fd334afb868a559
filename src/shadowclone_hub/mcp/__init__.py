"""The two tools as an MCP client meets them.

schemas.py describes the tools. tools.py parses each call, passes it to a `Node` and answers within
the time that clients allow. A call comes there from the SDK's server (server.py), or over HTTP from
direct.py. Each answer has the result as JSON, and as text for a model, which render.py writes.
advice.py ends that text with what to do next, from the clone's `actions`. stdio.py bounds what the
command `mcp` reads.
"""
