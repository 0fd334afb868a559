"""Fields for results. Each cleans and bounds its value, or refuses one of the wrong shape."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import attrs
from attrs.validators import and_, ge, instance_of, lt, matches_re, optional

from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.sizes import clip, leading, size_of

IS_ID = matches_re(r"[a-z0-9]{8}")
_WORD = matches_re(r"[a-z][a-z0-9_-]{0,31}")
_COUNT = and_(instance_of(int), ge(0), lt(2**63))


def line(size: int, **options: Any) -> Any:
    """Make a field whose text is put on one line and cut to `size`."""

    def convert(text: str | None) -> str | None:
        return text and clip(" ".join(text[: 2 * size].splitlines()), size)

    return attrs.field(converter=convert, **options)


def names(total: int, each: int) -> Any:
    """Make a field for names that are cut to `each`, and keep as many as fit in `total`."""

    def convert(given: Iterable[str]) -> tuple[str, ...]:
        return leading((one_line(name, each) for name in given), total, size_of)

    return attrs.field(converter=convert, default=())


def first(most: int) -> Any:
    """Make a field that keeps the first `most` items."""
    return attrs.field(converter=lambda items: tuple(itertools.islice(items, most)), default=())


def word(**options: Any) -> Any:
    """Make a field for a state, a kind or a code. It is no enum, since a release may add values."""
    return attrs.field(validator=_WORD, **options)


def optional_word() -> Any:
    """Make a field for such a word that is None by default."""
    return attrs.field(default=None, validator=optional(_WORD))


def count(**options: Any) -> Any:
    """Make a field for a whole number that is not negative and fits in 64 bits."""
    return attrs.field(validator=_COUNT, **options)


def optional_count() -> Any:
    """Make a field for a count that is None by default."""
    return attrs.field(default=None, validator=optional(_COUNT))


def cursor() -> Any:
    """Make a field for a cursor. It is shown outside quoted data, so it cannot be a sentence."""
    return attrs.field(default=None, validator=optional(matches_re(r"[A-Za-z0-9_.=-]{0,200}")))


def base64(most: int) -> Any:
    """Make a field for base64 text of up to `most` characters, which no repr shows."""

    def check(_instance: object, _attribute: object, data: str) -> None:
        if len(data) > most or not re.fullmatch(r"[A-Za-z0-9+/]*={0,2}", data):
            raise ValueError(f"the data must be base64 of at most {most} characters")

    return attrs.field(repr=False, validator=check)
