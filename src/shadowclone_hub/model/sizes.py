"""How much fits in a result. Sizes count JSON with every escape, the longest way to send it."""

import bisect
import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from shadowclone_hub.base.text import harmless

T = TypeVar("T")

# Clients cut a result at 30,000 characters. The rest is for the notice and the text's labels.
RESULT_SIZE = 27_500
CUT = "[cut]"


def size_of(data: object) -> int:
    return len(json.dumps(data))


def longest_prefix(text: str, size: int) -> str:
    text = text[: max(size, 0)]
    if size_of(text) <= size:
        return text
    too_long = bisect.bisect(range(len(text) + 1), size, key=lambda end: size_of(text[:end]))
    return text[: max(too_long - 1, 0)]


def clip(text: str, size: int, mark: str = CUT) -> str:
    """Make text harmless and no larger than `size`. If it was cut, it ends in `mark`."""
    text = harmless(text[: max(size, 1)])
    if not text or size_of(text) <= size:
        return text
    return longest_prefix(text, size - len(mark)) + mark


def leading(items: Iterable[T], size: int, measure: Callable[[T], int]) -> tuple[T, ...]:
    """The first items that fit in `size` together."""
    kept = []
    for item in items:
        size -= measure(item) + len(", ")
        if size < 0:
            break
        kept.append(item)
    return tuple(kept)


def fair_share(wishes: Sequence[int], size: int) -> int:
    """The largest cap under which all wishes fit in `size`: small ones are met in full."""
    for index, wish in enumerate(sorted(wishes)):
        share = size // (len(wishes) - index)
        if wish > share:
            return share
        size -= wish
    return max(wishes, default=0)
