"""The second front door: a clone's app, served on an origin of its own.

The app is untrusted code, and so is every page that it serves. `tickets` adds a URL to the result
of `preview`. `door` is the ASGI application: after the hub's own gate, it lets `entry` trade a
ticket for a cookie, and takes any other request only with that cookie and from that origin.
`visits` ends a request whose browser loses access. `proxy` and `sockets` carry HTTP and WebSockets
over a stream to the clone's node, with `headers` rewritten both ways. `notices` are the pages that
stand in for the app.
"""

# Every other path on that origin is the app's.
ENTRY_PATH = "/.shadowclone/enter"
WHOAMI_PATH = "/.shadowclone/whoami"  # for `doctor`
