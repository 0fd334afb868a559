"""Paths, commands and repositories as people type and paste them."""

import contextlib
import itertools
import os
import re
from pathlib import Path

from shadowclone_hub.base.text import lookalike, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.git.urls import GitUrl, is_like_a_url, parse_git_url
from shadowclone_hub.model.names import repositories_named
from shadowclone_hub.model.refusal import invalid


def typed_command(typed: str) -> str:
    """Return a shell command without the line ends and spaces of pasting."""
    return trimmed(typed.replace("\r\n", "\n"))


def typed_path(typed: str) -> Path:
    """Return the existing path that was typed, with or without the spaces and quotes of pasting."""
    spellings = [Path(os.path.expanduser(text)) for text in (typed, trimmed(typed).strip("'\""))]  # noqa: PTH111
    for path in itertools.chain(spellings, map(_as_stored, spellings)):
        if trimmed(typed) and path.exists():
            return Path(os.path.abspath(path))  # noqa: PTH100
    raise invalid(f"{one_line(typed) or 'An empty path'} does not exist. Check its spelling.")


def _as_stored(typed: Path) -> Path:
    """Spell each part of a path as the name in its folder that looks the same, if there is one."""
    path = Path()
    for part in typed.parts:
        stored = None
        with contextlib.suppress(OSError):
            stored = lookalike(part, (each.name for each in path.iterdir()))
        path /= stored or part
    return path


def typed_url(typed: str) -> GitUrl | None:
    """Return the URL that was typed, or None if it is a path."""
    spellings = map(os.path.expanduser, (typed, trimmed(typed).strip("'\"")))
    is_here = any(map(os.path.lexists, spellings))
    return parse_git_url(typed) if is_like_a_url(typed) and not is_here else None


def real_path(typed: str) -> Path:
    """Resolve a typed path.

    Unlike pathlib, this takes an unknown `~user` and a loop of symlinks.
    """
    return Path(os.path.realpath(os.path.expanduser(typed)))  # noqa: PTH111


def typed_repository(typed: str | None) -> str | None:
    """Return a repository's name, for which a folder in it may stand, such as `.` or `~/app/`."""
    text = trimmed(typed or "")
    # `owner/app` stays a name even where such a folder exists, since another node may have it.
    if not re.search(r"^(~|/|\.\.?(/|$))|/$", text):
        return typed and text
    places = {
        each.name: Path(each.path, each.folder) for each in resources.registry().repositories()
    }
    name = text.rstrip("/") or text
    if repositories_named(name, places):
        return name
    folder = real_path(text)
    around = [each for each, place in places.items() if folder.is_relative_to(place)]
    if not (around and os.path.isdir(folder)):  # noqa: PTH112
        return name
    return max(around, key=lambda each: len(places[each].parts))
