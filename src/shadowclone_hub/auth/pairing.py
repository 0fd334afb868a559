"""Pairing codes: the proof that whoever approves something can run a command on the hub."""

import logging
import secrets
import unicodedata
from datetime import datetime, timedelta
from enum import StrEnum

import attrs

from shadowclone_hub.auth.errors import Denial
from shadowclone_hub.base.clock import Clock, parse_time
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.secret import Secret

log = logging.getLogger(__name__)

CODE_LIFETIME = timedelta(minutes=10)
WRONG_TRIES_PER_CODE = 5
WRONG_TRIES_PER_SOURCE = 10
WRONG_TRIES_WINDOW = timedelta(minutes=10)
_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # no 0, O, 1, I or L
_OPEN = f"kind = ? AND expires_at > ? AND NOT used AND wrong_tries < {WRONG_TRIES_PER_CODE}"


class CodeKind(StrEnum):
    """What a code lets in. A code of one kind is wrong for the other."""

    CLIENT = "client"
    NODE = "node"


@attrs.frozen
class PairingCode:
    """A new code, to show to the owner."""

    code: Secret
    kind: CodeKind
    expires_at: datetime


@attrs.frozen
class _StoredCode:
    digest: str
    kind: CodeKind
    expires_at: datetime
    used: bool
    wrong_tries: int

    def denial(self, now: datetime) -> Denial | None:
        """Return why this code no longer works, or None while it is open."""
        if self.used:
            return Denial.USED_CODE
        if self.expires_at <= now:
            return Denial.EXPIRED_CODE
        return Denial.LOCKED_CODE if self.wrong_tries >= WRONG_TRIES_PER_CODE else None


def code_digest(typed: Secret) -> str:
    """Hash a code, to the same digest however it was typed.

    Case, spaces and dashes do not matter, nor do the words that `pair` prints around it.
    """
    # One at a time: NFKC takes quadratic time on a run of combining marks.
    characters = "".join(unicodedata.normalize("NFKC", each) for each in typed.reveal()).upper()
    # Only ASCII, since Unicode files some keyboards' dashes under letters.
    plain = "".join(filter(str.isalnum, filter(str.isascii, characters)))
    # No code has an O, so these words are never part of one.
    return Secret(plain.partition("ONEUSE")[0].rpartition("CODE")[2]).digest


@attrs.frozen
class Pairing:
    """Issues pairing codes, checks them, and counts wrong tries."""

    db: Database
    clock: Clock

    def issue(self, kind: CodeKind) -> PairingCode:
        """Make a code that works once, within 10 minutes."""
        halves = ("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(2))
        issued = PairingCode(Secret("-".join(halves)), kind, self.clock() + CODE_LIFETIME)
        with self.db.transaction():
            self.db.run("DELETE FROM pairing_codes WHERE expires_at <= ?", self.clock())
            self.db.run(
                "INSERT INTO pairing_codes (digest, kind, expires_at) VALUES (?, ?, ?)",
                code_digest(issued.code),
                kind,
                issued.expires_at,
            )
        return issued

    def last_locked_from(self, kind: CodeKind) -> str | None:
        """Return the source whose wrong try locked the newest code, if that code is locked."""
        source: str | None = self.db.value(
            "SELECT iif(wrong_tries >= ?, last_tried_from, NULL) FROM pairing_codes"
            " WHERE kind = ? ORDER BY rowid DESC LIMIT 1",
            WRONG_TRIES_PER_CODE,
            kind,
        )
        return source

    def check(self, typed: Secret, kind: CodeKind, source: str) -> Denial | None:
        """Try a code: return None if it is right, and else count the try and say why not.

        A right code stays open until `spend`, in the same transaction.
        """
        now = self.clock()
        with self.db.transaction():
            if self.barred_for(source):
                return Denial.TOO_MANY_WRONG_CODES
            query = f"SELECT 1 FROM pairing_codes WHERE {_OPEN} AND digest = ?"
            if self.db.value(query, kind, now, code_digest(typed)):
                return None
            self._count_wrong_try(kind, source, now)
            return self.why_refused(typed, kind)

    def why_refused(self, typed: Secret, kind: CodeKind) -> Denial:
        """Say why a code was refused.

        It tells nothing of an open code, so asking need not count as a try.
        """
        now = self.clock()
        digest = code_digest(typed)
        codes = self.db.all(_StoredCode, "SELECT * FROM pairing_codes")
        typed_code = next((code for code in codes if code.digest == digest), None)
        denial = typed_code.denial(now) if typed_code else None
        if denial:
            return denial
        denials = {code.denial(now) for code in codes if code.kind is kind}
        only_locked = Denial.LOCKED_CODE in denials and None not in denials
        return Denial.LOCKED_CODE if only_locked else Denial.WRONG_CODE

    def spend(self, typed: Secret) -> None:
        """Use up a code that `check` found right."""
        self.db.run("UPDATE pairing_codes SET used = 1 WHERE digest = ?", code_digest(typed))

    def is_fresh(self, typed: Secret) -> bool:
        """Tell whether a code, used or not, is still within its 10 minutes."""
        query = "SELECT 1 FROM pairing_codes WHERE digest = ? AND expires_at > ?"
        return bool(self.db.value(query, code_digest(typed), self.clock()))

    def barred_for(self, source: str) -> timedelta:
        """Return how long this source must wait to try again, which is zero if it may now."""
        oldest_that_bars = self.db.value(
            "SELECT at FROM wrong_tries WHERE source = ? ORDER BY at DESC LIMIT 1 OFFSET ?",
            source,
            WRONG_TRIES_PER_SOURCE - 1,
        )
        if oldest_that_bars is None:
            return timedelta(0)
        return max(timedelta(0), parse_time(oldest_that_bars) + WRONG_TRIES_WINDOW - self.clock())

    def prune(self) -> None:
        """Delete the wrong tries that no longer count."""
        self.db.run("DELETE FROM wrong_tries WHERE at <= ?", self.clock() - WRONG_TRIES_WINDOW)

    def _count_wrong_try(self, kind: CodeKind, source: str, now: datetime) -> None:
        self.db.run("INSERT INTO wrong_tries VALUES (?, ?)", source, now)
        counts = self.db.rows(
            "UPDATE pairing_codes SET wrong_tries = wrong_tries + 1, last_tried_from = ?"
            f" WHERE {_OPEN} RETURNING wrong_tries",
            source,
            kind,
            now,
        )
        locked = any(tries == WRONG_TRIES_PER_CODE for (tries,) in counts)
        advice = "; it locked a code, so run `shadowclone-hub pair` again" if locked else ""
        log.warning("wrong %s pairing code from %s%s", kind, source, advice)
