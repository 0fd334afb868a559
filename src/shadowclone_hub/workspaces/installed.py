"""Telling folders of installed dependencies and caches from work."""

import functools
import os
import re
from collections.abc import Collection
from pathlib import Path

import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.git.command import Git

_NAMES = re.compile(
    r"node_modules|bower_components|site-packages|__pycache__|__pypackages__|.+\.egg-info"
    r"|\.(eggs|tox|nox|hypothesis|(pytest|mypy|ruff)_cache|ipynb_checkpoints|npm|pnpm-store"
    r"|(parcel|sass)-cache|turbo|next|nuxt|svelte-kit|gradle|terraform|dart_tool|stack-work)"
)
# What venv, conda, Cargo and Composer put in a folder of theirs, whatever it is called.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "composer/installed.json")


def is_installed(root: Path, folder: str) -> bool:
    """Tell by its name or its content whether a package manager or a tool has filled a folder."""
    if _NAMES.fullmatch(folder.rpartition("/")[2]):
        return True
    return any(os.path.lexists(f"{root}/{folder}/{marker}") for marker in _MARKERS)


async def installed_among(git: Git, head: str, new_paths: Collection[str]) -> dict[str, str]:
    """Map each new path that lies in such a folder to that folder.

    A folder that `head` tracks does not count, since the repository keeps it on purpose.
    """
    found = await trio.to_thread.run_sync(_folders_holding, git.folder, new_paths)
    if not found:
        return {}
    tracked = set(await git.paths("ls-tree", "-rd", "--name-only", head))
    untracked = {path: [f for f in folders if f not in tracked] for path, folders in found.items()}
    return {path: folders[0] for path, folders in untracked.items() if folders}


def _folders_holding(root: Path, paths: Collection[str]) -> dict[str, list[str]]:
    # `pip install --target` leaves no other sign.
    targets = {
        path.rpartition("/")[0].rpartition("/")[0]
        for path in paths
        if path.endswith(".dist-info/INSTALLER")
    }

    @functools.cache
    def counts(folder: str) -> bool:
        return folder in targets or is_installed(root, folder)

    found = {path: list(filter(counts, folders_of(path))) for path in paths}
    return {path: folders for path, folders in found.items() if folders}
