"""Paths and small files."""

import hashlib
import secrets
from pathlib import Path


def put(file: Path, data: bytes) -> None:
    """Replace a file in one step, and never write through a link that has taken its place."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{secrets.token_hex(4)}.draft")
    try:
        with draft.open("xb") as new:
            new.write(data)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def folders_of(path: str) -> list[str]:
    """The folders on the way to a path, outermost first."""
    return [path[:end] for end, character in enumerate(path) if character == "/"]


def digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
