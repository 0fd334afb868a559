"""Models to and from plain data, for rows, files, frames and results alike."""

import contextlib
import functools
import json
import typing
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, TypeVar

import attrs
import cattrs

from shadowclone_hub.base.clock import format_time, parse_time
from shadowclone_hub.base.secret import Secret

MAX_JSON_DEPTH = 32
_TOO_DEEP = f"JSON may nest at most {MAX_JSON_DEPTH} deep"
_CONTAINERS = (dict, list)
_FROM_A_LIST: tuple[object, ...] = (list, tuple, set, frozenset)

T = TypeVar("T")

# What picking apart data of the wrong shape raises.
_SHAPE_ERRORS = (ValueError, TypeError, KeyError, AttributeError, OverflowError)

converter = cattrs.Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
# cattrs drops the code that it wrote for every class whenever it meets a new kind of collection.
converter.register_structure_hook_factory(
    attrs.has, functools.cache(converter.gen_structure_attrs_fromdict)
)
converter.register_unstructure_hook_factory(
    attrs.has, functools.cache(converter.gen_unstructure_attrs_fromdict)
)
converter.register_unstructure_hook(datetime, format_time)
converter.register_structure_hook(datetime, lambda text, _: parse_time(text))
converter.register_structure_hook(Secret, lambda text, _: Secret(converter.structure(text, str)))


@converter.register_structure_hook
def _text(value: object, kind: type[str]) -> str:
    # cattrs would make "None" of a null.
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return kind(value)  # a StrEnum comes here too


@converter.register_structure_hook
def _truth(value: object, _: type[bool]) -> bool:
    # cattrs would make True of "false". SQLite gives a number.
    if isinstance(value, str):
        raise TypeError("expected true or false")
    return bool(value)


@converter.register_structure_hook_factory(lambda kind: typing.get_origin(kind) in _FROM_A_LIST)
def _items(kind: Any) -> Callable[[Any, Any], Any]:
    """Make the hook for a collection. cattrs would take a string's letters or an object's keys."""
    collection = typing.get_origin(kind)
    kinds = typing.get_args(kind)
    is_fixed = collection is tuple and ... not in kinds
    hook = converter.get_structure_hook(kinds[0])

    def build(items: Any, _: Any) -> Any:
        if isinstance(items, str | dict):
            raise TypeError("expected a list")
        if is_fixed:
            return tuple(converter.structure(*pair) for pair in zip(items, kinds, strict=True))
        return collection([hook(item, kinds[0]) for item in items])

    return build


@converter.register_unstructure_hook
def _refuse_secret(_: Secret) -> str:
    raise TypeError("a secret leaves only through reveal()")


class Malformed(ValueError):
    """Data from a file, a peer or a program is not of the shape that we expect."""


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    """Turn the errors of reading data of the wrong shape into `Malformed`.

    Only lines that pick data apart belong inside, or a bug of ours would pass for bad data.
    """
    try:
        yield
    except Malformed:
        raise
    except _SHAPE_ERRORS as error:
        raise Malformed(str(error)) from error


def structure(data: object, kind: type[T]) -> T:
    """Build a `kind` from plain data, or raise `Malformed`."""
    with parsing():
        return converter.structure(data, kind)


def structure_json(document: str | bytes, kind: type[T]) -> T:
    """Build a `kind` from a JSON document, or raise `Malformed`."""
    return structure(parse_json(document), kind)


def parse_json(document: str | bytes) -> Any:
    """Parse JSON from elsewhere, or raise `Malformed` with the cause."""
    try:
        value = json.loads(document)
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None
    except ValueError as error:
        raise Malformed(str(error)) from None
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, _CONTAINERS)]
        if not containers:
            return value
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise Malformed(_TOO_DEEP)
