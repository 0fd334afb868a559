"""How much fits in a result. Sizes count JSON with every escape, the longest way to send it."""

import bisect
import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.text import harmless

T = TypeVar("T")

# Clients cut a result at 30,000 characters. The rest is for the notice and the text's labels.
RESULT_SIZE = 27_500
CUT = "[cut]"


def size_of(data: object) -> int:
    """Count the characters that a value takes as JSON."""
    return len(json.dumps(data))


def size_as_data(value: object) -> int:
    """Count the characters that one of our own values takes as JSON."""
    return size_of(converter.unstructure(value))


def longest_prefix(text: str, size: int) -> str:
    """Return the longest start of a text that takes at most `size` characters as JSON."""
    text = text[: max(size, 0)]
    if size_of(text) <= size:
        return text
    too_long = bisect.bisect(range(len(text) + 1), size, key=lambda end: size_of(text[:end]))
    return text[: max(too_long - 1, 0)]


def clip(text: str, size: int, ending: str = CUT) -> str:
    """Make text harmless and no larger than `size`. If it was cut, it ends in `ending`."""
    text = harmless(text[: max(size, 1)])
    if not text or size_of(text) <= size:
        return text
    return longest_prefix(text, size - size_of(ending) + size_of("")) + ending


def clip_start(text: str, size: int) -> str:
    """Make text no larger than `size`, and keep its end, where a failure's cause is."""
    if size_of(text) <= size:
        return text
    return CUT + longest_prefix(text[::-1], size - len(CUT))[::-1]


def leading(
    items: Iterable[T], size: int, measure: Callable[[T], int] = size_as_data
) -> tuple[T, ...]:
    """Return the first items that fit in `size` together."""
    kept = []
    for item in items:
        size -= measure(item) + len(", ")
        if size < 0:
            break
        kept.append(item)
    return tuple(kept)


def fair_share(sizes: Sequence[int], room: int) -> int:
    """Return the largest cap under which all `sizes` fit in `room`. Small ones stay whole."""
    for index, wanted in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if wanted > share:
            return share
        room -= wanted
    return max(sizes, default=0)
