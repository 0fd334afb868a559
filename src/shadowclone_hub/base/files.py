"""Replacing a file in one step, and small helpers for paths."""

import hashlib
import os
import secrets
from pathlib import Path


def replace_file(file: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file in one step. A symlink in its place is replaced, and never followed.

    A `private` file is readable by its owner alone, and is on the disk before it takes the name.
    """
    draft = file.with_name(f".{secrets.token_hex(8)}.draft")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as new:
            new.write(data)
            if private:
                new.flush()
                os.fsync(descriptor)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def put(file: Path, data: bytes) -> None:
    """Make the folders that lead to a file, and replace it in one step."""
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, data)


def folders_of(path: str) -> list[str]:
    """List the folders on the way to a path, outermost first."""
    return [path[:end] for end, character in enumerate(path) if character == "/"]


def digest(text: str) -> str:
    """Return a short hash of a text, which is safe as a file's name."""
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
