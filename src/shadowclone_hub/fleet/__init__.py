"""Many machines as one node: links, the pushed view, routing and forwarding."""
