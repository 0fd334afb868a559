"""The machine around the hub, and the other programs that it works with.

`service` describes the background service, which `systemd` or `launchd` runs behind the one
interface in `managers`. `tailscale` puts the hub on the internet, and `parking` takes its ports off
it while it is stopped. `probe` asks an address what a client would, and `ntfy` sends pushes.
`awake` and `idle_sleep` deal with sleep, and `protected` with the folders that macOS guards. A
failure is an `OwnerError` that names the next step. Nothing here knows a clone.
"""
