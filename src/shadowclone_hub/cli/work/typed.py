"""Paths as people type and paste them."""

import os
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, trimmed


def typed_path(typed: str) -> Path:
    """As it is, or without the spaces and quotes that pasting adds."""
    spellings = [Path(os.path.expanduser(text)) for text in (typed, trimmed(typed).strip("'\""))]  # noqa: PTH111
    for path in spellings:
        if trimmed(typed) and path.exists():
            return Path(os.path.abspath(path))  # noqa: PTH100
    raise OwnerError(f"{one_line(typed) or 'An empty path'} does not exist. Check its spelling.")
