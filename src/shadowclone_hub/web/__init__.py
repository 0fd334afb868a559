"""Everything that speaks HTTP: the gate, OAuth, the MCP mount and the link route. No SQL."""
