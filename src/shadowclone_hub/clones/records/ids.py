"""The random part of a record's id."""

import secrets
import string


def random_id(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
