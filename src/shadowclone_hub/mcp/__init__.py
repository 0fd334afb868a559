"""The two tools as an MCP client meets them."""
