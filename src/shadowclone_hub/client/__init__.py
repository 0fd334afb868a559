"""How a program on one of the owner's machines reaches the whole fleet.

`mcp` and the `clone` commands call the `forwarder`. It posts each call to the hub through
`hub_client`, and if the hub is silent it turns to this machine alone, as far as rule 10 allows.
`hub_client` also joins and leaves a hub. A command's plain reads go first to the `reader`, which
needs no event loop. Both find the hub by `locating`, and speak to it as `exchange` says.
`opening` puts a forwarder together.
"""
