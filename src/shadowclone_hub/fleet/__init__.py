"""Many machines as one node: links, the pushed roster, routing, transfers and forwarding."""
