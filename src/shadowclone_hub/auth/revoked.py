"""Whether a caller, known only by the name that its calls carried, has had its access taken."""

import re

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.callers import IdentityKind

_CLIENT = re.compile(rf"{IdentityKind.CLIENT} .* \(([0-9a-f]+)\)")


def is_revoked(authority: Authority, by: str) -> bool:
    """Say whether a node was removed, or a client's grants were ended. Mere expiry is neither."""
    kind, _, name = by.partition(" ")
    if kind == IdentityKind.NODE:
        return not authority.db.value("SELECT 1 FROM nodes WHERE name = ?", name)
    named = _CLIENT.fullmatch(by)
    if named is None:
        return False
    client = authority.clients.find(named[1])
    grants = authority.grants.of(client) if client else []
    issuer = authority.settings.read().issuer
    if any(not grant.why_dead(issuer, authority.clock()) for grant in grants):
        return False
    return not grants or grants[-1].ended is not None
