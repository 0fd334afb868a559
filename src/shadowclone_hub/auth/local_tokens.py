"""Tokens for programs on the hub's machine, which prove themselves by writing to its database."""

from datetime import datetime, timedelta

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.secret import Secret

LOCAL_TOKEN_LIFETIME = timedelta(minutes=2)


def mint_local_token(db: Database, now: datetime) -> Secret:
    """Make a short-lived token, and store its hash."""
    token = Secret.mint()
    with db.transaction():
        db.run("DELETE FROM local_tokens WHERE expires_at <= ?", now - LOCAL_TOKEN_LIFETIME)
        db.run("INSERT INTO local_tokens VALUES (?, ?)", token.digest, now + LOCAL_TOKEN_LIFETIME)
    return token
