"""Makes words from GitHub fit to pass on to an agent: masked, harmless and bounded."""

from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.forge.github.models import Comment, Issue, Review
from shadowclone_hub.forge.unattended import Mask
from shadowclone_hub.model.sizes import CUT


def beginning(text: str | None, length: int, mask: Mask) -> str:
    """Return the first `length` characters of a text, masked and harmless."""
    plain = _plain(text, mask)
    return plain if len(plain) <= length else plain[:length] + CUT


def ending(text: str | None, length: int, mask: Mask) -> str:
    """Return the last `length` characters of a text, masked and harmless."""
    plain = _plain(text, mask)
    return plain if len(plain) <= length else CUT + plain[-length:]


def author(of: Issue | Comment | Review) -> str:
    """Name the account that wrote something."""
    return one_line(of.user.login, 60) if of.user else "a deleted account"


def where(comment: Comment) -> str:
    """Say which line a comment is about, as in " on a.py:3", or nothing if it is on none."""
    if comment.path is None:
        return ""
    path = one_line(comment.path)
    if comment.line is None and comment.original_line:
        return f" on {path}, once line {comment.original_line}"
    return f" on {path}:{comment.line}" if comment.line else f" on {path}"


def _plain(text: str | None, mask: Mask) -> str:
    # Masked before it is cut, or half a secret would get through.
    return harmless(mask(text or "").replace("\r\n", "\n")).strip("\n")
