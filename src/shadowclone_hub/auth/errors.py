"""The two ways in which sign-in says no."""

from enum import Enum


class Denial(Enum):
    """Why a code, a token or a form was refused.

    It is returned, not raised, so that the transaction that counted the try commits.
    """

    WRONG_CODE = "That pairing code is wrong. Check it, and try again."
    LOCKED_CODE = "The pairing code is locked, after five wrong tries."
    USED_CODE = "That pairing code has been used already."
    EXPIRED_CODE = "That pairing code is over 10 minutes old."
    TOO_MANY_WRONG_CODES = "The limit is 10 wrong pairing codes in 10 minutes from one address."
    NAME_TAKEN = "A node of that name exists already."
    FORM_EXPIRED = "This form has expired."
    ALREADY_APPROVED = "This request is already approved."
    INVALID_GRANT = "The code or token is unknown, expired, revoked or used. Sign in again."

    @property
    def needs_new_code(self) -> bool:
        """Whether the owner has to run `pair` again."""
        return self in (Denial.LOCKED_CODE, Denial.USED_CODE, Denial.EXPIRED_CODE)


class OAuthError(Exception):
    """A fault in a request, named as the OAuth specifications do."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(description)
        self.code = code
        self.description = description
