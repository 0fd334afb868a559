"""A write that would expose or destroy something waits until the owner has confirmed it.

This stops mistakes. It does not stop a hostile client, which can repeat any token that it is given.
"""

import hmac
import json
from typing import ClassVar, Protocol

from shadowclone_hub.model.refusal import Code, Refusal

_TOKEN_LENGTH = 16


class Confirmable(Protocol):
    """A write that may carry the owner's token."""

    operation: ClassVar[str]

    @property
    def confirm(self) -> str | None: ...


def require_confirmation(key: bytes, call: Confirmable, by: str, risk: str, *facts: object) -> None:
    """Refuse the call, unless it has the token for this caller and exactly these facts.

    `risk` names what is at stake, in whole sentences that suit both the owner and a model. `facts`
    are JSON values that pin it down, such as a commit. `key` is the node's own, so no clone can
    compute a token.
    """
    subject = json.dumps([by, call.operation, *facts]).encode()
    token = hmac.new(key, subject, "sha256").hexdigest()[:_TOKEN_LENGTH]
    if call.confirm == token:
        return
    message = f"This needs the owner's confirmation, so nothing was done. {risk}"
    if call.confirm:
        message = f"That `confirm` was given for other facts, or to another caller. {message}"
    raise Refusal(Code.NEEDS_CONFIRM, message, confirm=token, risk=risk)
