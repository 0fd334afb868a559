"""Models to and from plain data, for rows, files, frames and results alike."""

import json
from datetime import datetime
from typing import Any

import cattrs

from shadowclone_hub.base.clock import format_time, parse_time
from shadowclone_hub.base.secret import Secret

MAX_JSON_DEPTH = 32
_TOO_DEEP = f"JSON may nest at most {MAX_JSON_DEPTH} deep"
_CONTAINERS = (dict, list)

# What `converter.structure` raises for data of the wrong shape.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError)

converter = cattrs.Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
converter.register_unstructure_hook(datetime, format_time)
converter.register_structure_hook(datetime, lambda text, _: parse_time(text))
converter.register_structure_hook(Secret, lambda text, _: Secret(converter.structure(text, str)))


@converter.register_structure_hook
def _text(value: object, kind: type[str]) -> str:
    # cattrs would make "None" of a null.
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return kind(value)  # a StrEnum comes here too


@converter.register_unstructure_hook
def _refuse_secret(_: Secret) -> str:
    raise TypeError("a secret leaves only through reveal()")


def parse_json(document: str | bytes) -> Any:
    """Parse JSON from elsewhere, or raise `ValueError` with the cause."""
    try:
        value = json.loads(document)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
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
    raise ValueError(_TOO_DEEP)
