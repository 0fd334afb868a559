"""How a program on one of the owner's machines reaches the whole fleet.

`mcp` and the `clone` commands call the `forwarder`. It posts each call to the hub through
`hub_client`, and if the hub is silent it turns to this machine alone, as far as rule 10 allows.
A command's plain reads go first to the `reader`, which needs no event loop. Both ways find the hub
by `locating`, and speak to it as `exchange` says. `opening` puts a forwarder together.

`hub_client` also joins and leaves a hub, and `pool_joining` joins one with a pool's secret.
"""
