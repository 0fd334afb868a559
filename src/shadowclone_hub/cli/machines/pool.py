"""What `pair --pool` does."""

from shadowclone_hub.base.text import trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import print_json, say, warn


def open_pool(typed: str, size: int | None, *, as_json: bool) -> None:
    """Make a pool or give it a new secret, and print that secret."""
    from shadowclone_hub.client.pool_joining import SECRET_VARIABLE

    authority = resources.authority()
    name = trimmed(typed).lower()
    is_new = name not in authority.pools.members()
    pool, secret = authority.pools.open(name, size, resources.node_settings().read().name)
    if as_json:
        print_json({"secret": secret.reveal()})
    else:
        hub = authority.settings.read().issuer
        first = f"{name}-0"
        if first == pool.last_name:
            say(f"The pool {name} takes one member, named {first}. Give it this:\n")
        else:
            names = f"{first} to {pool.last_name}"
            say(f"The pool {name} takes members named {names}. Give each this:\n")
        say(f"  {SECRET_VARIABLE}={secret.reveal()}\n")
        say(f'There, run `shadowclone-hub link --config FILE`, with hub = "{hub}" in FILE.')
        say(f"The secret is not shown again. `shadowclone-hub nodes remove {name}` ends the pool.")
    if authority.settings.read().public_url is None:
        warn("The hub can be reached on this machine only. Run `shadowclone-hub expose` first.")
    if not is_new:
        warn("The pool's earlier secret no longer works. Its members stay joined.")
