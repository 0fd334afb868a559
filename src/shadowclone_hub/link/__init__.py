"""The connection between a hub and a node: what both ends share, and the node's end.

A node keeps one WebSocket to its hub, the link (`dialler`, `websocket`). Small JSON frames travel
on it (`frames`): the node reports its clones, and answers the hub's calls (`responder`). Bulk data
travels on streams, each on a further WebSocket that the node dials when the hub asks (`streams`,
`stream_server`). `transfers` moves a clone's work over two of them. The hub's end is in `fleet`.
"""
