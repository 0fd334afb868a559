"""What every request and WebSocket upgrade passes first: the allowlist, then the lock."""

import logging

import attrs

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.sources import Address, is_allowed, party, source_of
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.web.asgi import Reply, Scope, Visitor, header
from shadowclone_hub.web.pages import is_browser, page
from shadowclone_hub.web.throttle import Throttle

log = logging.getLogger(__name__)

LOCKED = "The hub is locked. Its owner opens it with `shadowclone-hub unlock`."


@attrs.frozen
class Gate:
    """Decides who gets past the allowlist and the lock."""

    authority: Authority
    log_throttle: Throttle

    def admit(self, scope: Scope) -> Visitor | Reply:
        """Return what is known of a request's sender, or the reply that turns it away."""
        address = source_of(scope["client"][0], header(scope, b"x-forwarded-for"))
        if address is None:
            return Reply.error(403, "forbidden", "X-Forwarded-For does not end in an address.")
        settings = self.authority.settings.read()
        token = _bearer_token(scope)
        if not (is_allowed(address, settings.allow) or self._is_local_program(address, token)):
            if self.log_throttle.admit(party(address)):
                log.warning("refused %s, which is not on the allowlist", address)
            return _not_allowed(scope, address)
        if settings.locked:
            if is_browser(scope):
                return page(423, "notice", title="This hub is locked", command="unlock")
            return Reply.error(423, "locked", LOCKED)
        return Visitor(address, token, settings)

    def _is_local_program(self, address: Address, token: Secret | None) -> bool:
        """Return whether the sender is on this machine, and has a token minted here."""
        # Loopback alone proves nothing: all Funnel traffic arrives from it.
        if token is None or not address.is_loopback:
            return False
        return self.authority.callers.local(token, self.authority.clock()) is not None


def _bearer_token(scope: Scope) -> Secret | None:
    scheme, _, token = (header(scope, b"authorization") or "").partition(" ")
    return Secret(token.strip()) if scheme.lower() == "bearer" and token.strip() else None


def _not_allowed(scope: Scope, address: Address) -> Reply:
    """Make the reply for an address that is not on the allowlist."""
    # A stranger is not told what is on the list.
    problem = f"Your address, {address}, is not on this hub's allowlist."
    if is_browser(scope):
        return page(
            403,
            "notice",
            title="This address is not allowed",
            text=problem,
            command=f"allow --add {address}",
            hint="Then reload this page.",
        )
    return Reply.error(403, "forbidden", f"{problem} See `shadowclone-hub allow`.")
