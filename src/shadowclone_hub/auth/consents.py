"""A consent is one showing of the form, which the owner approves with a pairing code."""

import logging
from datetime import datetime, timedelta
from enum import Enum, auto

import attrs

from shadowclone_hub.auth.clients import Client, Clients
from shadowclone_hub.auth.crowding import make_room
from shadowclone_hub.auth.errors import Denial
from shadowclone_hub.auth.grants import Grants, Reason
from shadowclone_hub.auth.pairing import CodeKind, Pairing, code_digest
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.secret import Secret

log = logging.getLogger(__name__)

# Long enough to walk to the hub's machine and fetch a code.
CONSENT_LIFETIME = timedelta(minutes=30)
_GUESSES_KEPT = 10


class Standing(Enum):
    """What has become of a request, on whichever form."""

    OPEN = auto()
    DENIED = auto()
    APPROVED = auto()  # and the client can still trade its code
    SIGNED_IN = auto()
    NEVER_TRADED = auto()
    REVOKED = auto()
    ENDED = auto()  # in any other way

    @property
    def has_grant(self) -> bool:
        """Whether the client has access, or can still get it."""
        return self in (Standing.APPROVED, Standing.SIGNED_IN)


@attrs.frozen
class AuthorizationRequest:
    """What a client asked for when it sent the browser here."""

    issuer: str
    redirect_uri: str
    challenge: str
    state: str | None


@attrs.frozen
class Consent:
    """One form that was shown, and what became of it."""

    digest: str
    client_id: str
    request: AuthorizationRequest
    source: str
    expires_at: datetime
    approved_at: datetime | None = None
    code_digest: str | None = None
    grant_id: str | None = None
    denied: bool = False
    wrong_guesses: tuple[str, ...] = ()  # hashed together with the form's secret


@attrs.frozen
class Consents:
    """Opens forms, and approves or denies them."""

    db: Database
    clock: Clock
    clients: Clients
    pairing: Pairing
    grants: Grants

    def open(self, client: Client, request: AuthorizationRequest, source: str) -> Secret | Denial:
        """Store a new form, and return the secret that it carries in a hidden field."""
        form = Secret.mint()
        consent = Consent(form.digest, client.id, request, source, self.clock() + CONSENT_LIFETIME)
        with self.db.transaction():
            if self.clients.find(client.id) is None:
                return Denial.FORM_EXPIRED
            self.prune()
            make_room(self.db, "consents")
            self.db.insert("consents", consent)
        return form

    def find(self, form: Secret) -> tuple[Consent, Client] | None:
        """Return a form with its client, unless it has expired or the public URL has changed."""
        query = "SELECT * FROM consents WHERE digest = ? AND expires_at > ?"
        consent = self.db.one(Consent, query, form.digest, self.clock())
        if consent is None or consent.request.issuer != self.grants.settings.read().issuer:
            return None
        client = self.clients.find(consent.client_id)
        return (consent, client) if client else None

    def standing(self, client: Client, request: AuthorizationRequest) -> Standing:
        """Tell what has become of a request, which is known by its PKCE challenge."""
        grants = [each for each in self.grants.of(client) if each.challenge == request.challenge]
        now = self.clock()
        if live := [each for each in grants if not each.why_dead(request.issuer, now)]:
            has_traded = any(each.last_used_at for each in live)
            return Standing.SIGNED_IN if has_traded else Standing.APPROVED
        if grants:
            if grants[-1].ended is Reason.REVOKED:
                return Standing.REVOKED
            return Standing.ENDED if grants[-1].last_used_at else Standing.NEVER_TRADED
        denied = self.db.all(
            Consent, "SELECT * FROM consents WHERE client_id = ? AND denied", client.id
        )
        is_denied = any(each.request == request for each in denied)
        return Standing.DENIED if is_denied else Standing.OPEN

    def approve(self, form: Secret, typed: Secret, source: str) -> Secret | Denial:
        """Try a pairing code on a form, and return the authorization code that it earns."""
        with self.db.transaction():
            found = self.find(form)
            if found is None or found[0].denied:
                return Denial.FORM_EXPIRED
            consent, client = found
            if self.pairing.barred_for(source):
                return Denial.TOO_MANY_WRONG_CODES
            if consent.grant_id and consent.code_digest == code_digest(typed):
                # A second tap. Either answer may be the one that reaches the client.
                again = self.pairing.is_fresh(typed) and self.grants.issue_code(consent.grant_id)
                return again or Denial.ALREADY_APPROVED
            denial = self._try_code(consent, client, form, typed, source)
            return denial or self._grant(consent, client, typed, source)

    def deny(self, form: Secret) -> Denial | None:
        """Deny a form, or say why that cannot be done. Safe to repeat.

        It takes nothing back, so it refuses if the request has access.
        """
        with self.db.transaction():
            found = self.find(form)
            if found is None:
                return Denial.FORM_EXPIRED
            consent, client = found
            # Perhaps on another form: the browser's Back button loads a new one.
            if self.standing(client, consent.request).has_grant:
                return Denial.ALREADY_APPROVED
            self.db.run("UPDATE consents SET denied = 1 WHERE digest = ?", consent.digest)
            return None

    def prune(self) -> None:
        """Delete the forms that have expired."""
        self.db.run("DELETE FROM consents WHERE expires_at <= ?", self.clock())

    def _try_code(
        self, consent: Consent, client: Client, form: Secret, typed: Secret, source: str
    ) -> Denial | None:
        """Check a pairing code, and return the denial if it is wrong.

        A reload posts the same guess again, which is neither tried nor counted twice.
        """
        guess = Secret(form.reveal() + code_digest(typed)).digest
        if guess in consent.wrong_guesses:
            if self.standing(client, consent.request) is Standing.SIGNED_IN:
                return Denial.ALREADY_APPROVED
            return self.pairing.why_refused(typed, CodeKind.CLIENT)
        if denial := self.pairing.check(typed, CodeKind.CLIENT, source):
            guesses = (*consent.wrong_guesses, guess)[-_GUESSES_KEPT:]
            update = "UPDATE consents SET wrong_guesses = ? WHERE digest = ?"
            self.db.run(update, guesses, consent.digest)
        return denial

    def _grant(self, consent: Consent, client: Client, typed: Secret, source: str) -> Secret:
        """Spend the pairing code, open a grant, tell the owner, and return the grant's code."""
        self.pairing.spend(typed)
        grant = self.grants.open(client, consent.request.redirect_uri, consent.request.challenge)
        approved = attrs.evolve(
            consent,
            approved_at=grant.approved_at,
            code_digest=code_digest(typed),
            grant_id=grant.id,
        )
        self.db.insert("consents", approved, replace=True)
        facts = {"client": client.name, "client_id": client.id, "source": source}
        Outbox(self.db).add(Event(EventKind.CLIENT_APPROVED, facts, grant.approved_at))
        log.info("client %s (%s) approved from %s", client.name, client.id, source)
        code = self.grants.issue_code(grant.id)
        assert code is not None
        return code
