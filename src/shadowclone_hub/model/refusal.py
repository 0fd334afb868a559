"""The error that a call ends in, with its facts as fields."""

from collections.abc import Sequence
from enum import StrEnum

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.model.sizes import clip

_MESSAGE_SIZE = 4000


class Code(StrEnum):
    """Why a call was refused. Programs steer by these words."""

    INVALID = "invalid"  # the caller's mistake
    FAILED = "failed"  # a program, the disk or our own code
    NOT_FOUND = "not_found"
    OFFLINE = "offline"
    LIMIT = "limit"
    UNKNOWN_OUTCOME = "unknown_outcome"
    NEEDS_CONFIRM = "needs_confirm"


class Refusal(OwnerError):
    """A call that was not carried out, or may not have been. The message names the choices."""

    def __init__(
        self,
        code: str,
        message: str,
        request_id: str | None = None,
        confirm: str | None = None,
        *,
        risk: str | None = None,
        arguments: Sequence[str] = (),
    ) -> None:
        self.code = code
        self.message = clip(message, _MESSAGE_SIZE)
        self.request_id = request_id
        self.confirm = confirm  # with `needs_confirm`: the token that lets the same call go ahead
        self.risk = risk and clip(risk, _MESSAGE_SIZE)  # and what is at stake, to show the owner
        # The call's arguments that the message is about. They do not cross to another machine.
        self.arguments = tuple(arguments)
        super().__init__(self.message)


def invalid(message: str, *arguments: str) -> Refusal:
    """Make the refusal for a caller's mistake in these arguments."""
    return Refusal(Code.INVALID, message, arguments=arguments)


def unknown_outcome(cause: str, request_id: str) -> Refusal:
    """Make the refusal for a write that may have run, which says how to repeat it safely."""
    return Refusal(
        Code.UNKNOWN_OUTCOME,
        f"{cause} The write may or may not have run. Repeat the call with request_id "
        f'"{request_id}": it will not run twice.',
        request_id,
    )
