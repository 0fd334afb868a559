"""Reads an agent's settings. One of another shape counts as empty: the agent itself reports it."""

from shadowclone_hub.agents.driver import Json


def table(value: object, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    """Those in a list, or among a table's values."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def texts(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def without(settings: Json, *keys: str) -> Json:
    return {key: value for key, value in settings.items() if key not in keys}
