"""The hub's side of many machines, which it shows as one node.

`Fleet` takes every call. It answers `list` and `wait` from the `roster`, which holds what the nodes
have reported over their `links`, and which `store` keeps on disk. Any other call goes to one node:
the `dispatcher` has `placement` choose it, by each node's `room`, and `routes` remembers the choice
so that a repeat goes there too. `answers` checks what comes back.

For a `start` with `from`, `sources` finds the work, `tickets` records who may have it, and `relay`
passes it from node to node over `streams`. `news` says which changes are worth a push, and `pauses`
which schedules have lost their maker.

A member of one of the `pools` never calls `Fleet`, only the view of itself that is in `members`.
"""
