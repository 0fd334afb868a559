"""A wrapper that keeps codes and tokens out of logs, tracebacks and databases."""

import base64
import hashlib
import secrets
from typing import Self

import attrs

# Lets the masking of a clone's output recognise this product's tokens.
TOKEN_PREFIX = "sch_"


@attrs.frozen(repr=False)
class Secret:
    """A code, token or password. It prints as nothing, and SQLite refuses to store it."""

    _value: str

    @classmethod
    def mint(cls) -> Self:
        """Make a new random token."""
        return cls(TOKEN_PREFIX + secrets.token_urlsafe(32))

    def derive(self, salt: "Secret") -> "Secret":
        """Make the token that follows from this one and a salt, and from neither alone."""
        both = f"{self._value}.{salt._value}".encode(errors="surrogatepass")
        digest = base64.urlsafe_b64encode(hashlib.sha256(both).digest())
        return Secret(TOKEN_PREFIX + digest.decode().rstrip("="))

    def reveal(self) -> str:
        """Return the secret itself, for the one place that must send or show it."""
        return self._value

    @property
    def digest(self) -> str:
        """Its SHA-256 hash, which is all that the hub stores."""
        return hashlib.sha256(self._value.encode(errors="surrogatepass")).hexdigest()

    def __repr__(self) -> str:
        return "Secret(...)"
