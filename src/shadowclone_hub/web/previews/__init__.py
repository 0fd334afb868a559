"""The second front door: a clone's app, served on an origin of its own.

The app is untrusted code, and so is every page that it serves. `tickets` adds a URL to the result
of `preview`. `door` is the ASGI application: after the hub's own gate, it lets `entry` trade a
ticket for a cookie, and takes any other request only with that cookie and from that origin.
`visits` ends a request whose browser loses access. `proxy` and `sockets` carry HTTP and WebSockets
over a stream to the clone's node, with `headers` rewritten both ways and `reach` limiting the
page's hosts. `leave` asks the owner first where the browser cannot be held to those. `notices` are
the pages that stand in for the app.
"""

OWN_PATHS = "/.shadowclone/"  # every other path on that origin is the app's
ENTRY_PATH = f"{OWN_PATHS}enter"
LEAVE_PATH = f"{OWN_PATHS}leave"  # where the owner accepts a browser that cannot hold the app
WORKER_PATH = f"{OWN_PATHS}worker.js"
REPLACED_PATH = f"{OWN_PATHS}replaced"  # where that worker sends the tabs of an earlier preview
REFUSED_PATH = f"{OWN_PATHS}refused"  # where a browser reports a host that a page was refused
WHOAMI_PATH = f"{OWN_PATHS}whoami"  # for `doctor`
