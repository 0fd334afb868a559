"""Reads values out of JSON or TOML that an agent or its owner wrote, and that may have any shape.

`table`, `count` and their like take a value of another shape for an empty one. That suits settings,
about which the agent itself complains, and facts that a turn can do without. `text_at` and its like
raise `UnreadableMessage`. A driver reads all that it needs through them, so that any other
exception is our own mistake.
"""

import json
from collections.abc import Hashable
from datetime import UTC, datetime

from shadowclone_hub.agents.driver import Json, UnreadableMessage


def value_at(holder: object, *keys: str) -> object:
    """Follow `keys` through nested objects. Return None if one of them is not there."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder


def table(holder: object, *keys: str) -> Json:
    """Return the object at `keys`, or an empty one."""
    value = value_at(holder, *keys)
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    """Return the objects in a list, or among an object's values."""
    if isinstance(value, dict):
        value = list(value.values())
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def texts(value: object) -> list[str]:
    """Return the strings in a list."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def count(value: object) -> int:
    """Return a count, such as of tokens, or 0 for anything else."""
    return value if type(value) is int and 0 <= value < 2**50 else 0


def amount(value: object) -> float | None:
    """Return a number that is neither negative nor absurdly large, or else None."""
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e11 else None


def moment(value: object) -> datetime | None:
    """Return the time that is given in seconds since 1970, or else None."""
    seconds = amount(value)
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def without(settings: Json, *keys: str) -> Json:
    """Return a copy that lacks these keys."""
    return {key: value for key, value in settings.items() if key not in keys}


def shown(value: object) -> str:
    """Write a value as JSON for a person to read."""
    return json.dumps(value, ensure_ascii=False)


def spelled_out(value: object) -> str:
    """Write a tool's input for the owner to decide on, with a script or a file's text as it is.

    Such a text stands indented below its name, so none of its lines can pass for another field.
    """
    if not isinstance(value, dict):
        return shown(value)
    texts = {
        name: text
        for name, text in value.items()
        if name.isidentifier()
        and isinstance(text, str)
        and (name == "command" or shown(text) != f'"{text}"')
    }
    rest = {name: field for name, field in value.items() if name not in texts}
    blocks = [shown(rest)] if rest or not texts else []
    blocks += [f"{name}:\n  " + text.replace("\n", "\n  ") for name, text in texts.items()]
    return "\n".join(blocks)


def text_at(holder: object, *keys: str, optional: bool = False) -> str:
    """Return the string at `keys`. An optional one that is missing is empty."""
    value = value_at(holder, *keys)
    if optional and not value:
        return ""
    if not isinstance(value, str):
        raise UnreadableMessage("a string", keys)
    return value


def id_at(holder: object, *keys: str) -> Hashable:
    """Return the id at `keys`, which is a string or a number."""
    value = value_at(holder, *keys)
    if not isinstance(value, str | int | float):
        raise UnreadableMessage("an id", keys)
    return value


def object_at(holder: object, *keys: str, optional: bool = False) -> Json:
    """Return the object at `keys`. An optional one that is missing is empty."""
    value = value_at(holder, *keys)
    if optional and not value:
        return {}
    if not isinstance(value, dict):
        raise UnreadableMessage("an object", keys)
    return value


def objects_at(holder: object, *keys: str, optional: bool = False) -> list[Json]:
    """Return the list of objects at `keys`. An optional one that is missing is empty."""
    value = value_at(holder, *keys)
    if optional and not value:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise UnreadableMessage("a list of objects", keys)
    return value


def texts_at(holder: object, *keys: str, optional: bool = False) -> list[str]:
    """Return the list of strings at `keys`. An optional one that is missing is empty."""
    value = value_at(holder, *keys)
    if optional and not value:
        return []
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UnreadableMessage("a list of strings", keys)
    return value
