"""Everything that speaks HTTP. It holds no SQL, and knows no clone.

`guard` bounds each connection around Hypercorn, and `gate` turns a request away if the hub is
locked or its address is not allowed. `app` then routes it. /mcp goes to `mount`, which checks its
token and hands it to the room `mcp`, while `open_calls` ends a call whose caller loses access. The
rest are Quart's routes: `discovery`, `registration`, `consent` and `tokens` for OAuth, `nodes` for
other machines, and `board`. The rules of sign-in are in `auth`. `previews` is a second application,
on a port of its own.
"""
