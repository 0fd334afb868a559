"""A value of any of our models with every field filled, so that a new field is fuzzed unasked."""

import contextlib
import types
import typing
from datetime import UTC, datetime
from enum import Enum

import attrs

from shadowclone_hub.base.data import converter

# A field gets the first that its validator takes.
_TEXTS = ("abcd1234", "passed", "failed", "high", "s12345678", "q123456", "image/png", "a" * 40)
_PLAIN = {int: 1, float: 0.5, bool: True, datetime: datetime(2030, 1, 1, tzinfo=UTC)}


def sample(kind, text=_TEXTS[0]):
    origin = typing.get_origin(kind)
    inner = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return sample(inner[0], text)
    if origin is typing.Literal:
        return inner[0]
    if origin is tuple:
        return (sample(inner[0], text),)
    if origin is dict:
        return {}
    if attrs.has(kind):
        return kind(**{each.alias: _value_for(each) for each in attrs.fields(kind) if each.init})
    if issubclass(kind, Enum):
        return next(iter(kind))
    return _PLAIN.get(kind, text)


def sample_data(kind):
    return converter.unstructure(sample(kind))


def _value_for(field):
    for text in _TEXTS:
        value = sample(field.type, text)
        with contextlib.suppress(ValueError):
            if field.validator:
                field.validator(None, field, value)
            return value
    raise AssertionError(f"add a text that suits {field.name}")
