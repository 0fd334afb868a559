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
    """Say which lines a comment is about, as in " on a.py:3-5", or nothing if it is on none."""
    if comment.path is None:
        return ""
    path = one_line(comment.path)
    if comment.line:
        return f" on {path}:{_lines(comment, comment.start_line, comment.line)}"
    if comment.original_line:
        lines = _lines(comment, comment.original_start_line, comment.original_line)
        return f" on {path}, once line {lines}"
    return f" on {path}"


def _lines(comment: Comment, first: int | None, last: int) -> str:
    """Word a range, whose ends may be on different sides of the diff."""
    is_old = comment.side == "LEFT"
    starts_old = (comment.start_side or comment.side) == "LEFT"
    if first and starts_old != is_old:
        return f"{first} ({_version(starts_old)}) to {last} ({_version(is_old)})"
    lines = f"{first}-{last}" if first and first != last else str(last)
    return f"{lines} ({_version(is_old)})" if is_old else lines


def _version(is_old: bool) -> str:
    return "old side, before the change" if is_old else "new side"


def _plain(text: str | None, mask: Mask) -> str:
    # Masked before it is cut, or half a secret would get through.
    return harmless(mask(text or "").replace("\r\n", "\n")).strip("\n")
