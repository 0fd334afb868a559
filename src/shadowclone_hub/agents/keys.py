"""Finds keys and tokens in an agent's settings."""

import re
from collections.abc import Iterable, Mapping

from shadowclone_hub.model.secret_rule import SHORTEST_SECRET, is_secret

_LOGIN_HEADER = re.compile(r"auth|cookie", re.IGNORECASE)


def holds_a_secret(text: str, secrets: Iterable[str]) -> bool:
    return any(secret in text for secret in secrets if len(secret) >= SHORTEST_SECRET)


def secret_headers(headers: Mapping[str, object]) -> list[str]:
    """The values, without a scheme such as `Bearer`."""
    return [
        str(value).strip().rpartition(" ")[2]
        for name, value in headers.items()
        if is_secret(name) or _LOGIN_HEADER.search(name)
    ]
