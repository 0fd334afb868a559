"""Telling folders of installed dependencies and caches from work."""

import contextlib
import functools
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.symlinks import Outside, first_bytes, opened
from shadowclone_hub.git.command import Git

_NAMES = re.compile(
    r"node_modules|bower_components|site-packages|__pycache__|__pypackages__|.+\.egg-info"
    r"|\.(eggs|tox|nox|hypothesis|(pytest|mypy|ruff)_cache|ipynb_checkpoints|npm|pnpm-store"
    r"|(parcel|sass)-cache|turbo|next|nuxt|svelte-kit|gradle|terraform|dart_tool|stack-work)"
)
# What venv, conda, Cargo and Composer put in a folder of theirs, whatever it is called.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "composer/installed.json")
_HOLDS_PACKAGES = re.compile(
    r"node_modules|bower_components|site-packages|__pypackages__|.+\.egg-info"
)
_IN_A_VENV = ("bin", "lib", "lib64", "include", "share", "etc", "src", "Lib", "Scripts")
# What linters, compilers and coverage leave beside the work. A report that can be read is not one.
_BY_PRODUCT = re.compile(
    r"(.*/)?(\.(eslint|stylelint)cache|\.phpunit\.result\.cache|[^/]+\.(tsbuildinfo|pyc)"
    r"|\.coverage(\.[^/]+\.(pid)?\d+\.\w+)?|htmlcov/(\.gitignore|(coverage_html|style)\w*\.(js|css))"
    r"|\.nyc_output/.+\.json|coverage/(lcov\.info|\.?tmp/coverage-[-\d]+\.json"
    r"|(lcov-report/)?((base|prettify)\.css|(block-navigation|prettify|sorter)\.js)))"
)
_MOST_RECORD_BYTES = 16 * 1024 * 1024


def is_installed(root: Path, folder: str) -> bool:
    """Tell by its name or its content whether a package manager or a tool has filled a folder."""
    if _NAMES.fullmatch(folder.rpartition("/")[2]):
        return True
    return any(os.path.lexists(f"{root}/{folder}/{marker}") for marker in _MARKERS)


def is_cache(root: Path, folder: str) -> bool:
    """Tell whether it is such a folder, and holds only what a tool makes again by itself."""
    if _HOLDS_PACKAGES.fullmatch(folder.rpartition("/")[2]):
        return False
    marks = {marker for marker in _MARKERS if os.path.lexists(f"{root}/{folder}/{marker}")}
    return marks <= {"CACHEDIR.TAG"} and is_installed(root, folder)


def is_by_product(path: str) -> bool:
    """Tell by its name whether a file is one that a tool writes anew each time it runs."""
    return _BY_PRODUCT.fullmatch(path) is not None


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


def own_code_among(root: Path, installed: Mapping[str, str]) -> list[str]:
    """List the Python files there that no tool installed. It blocks.

    `python -m venv .` and `pip install --target .` fill a folder that holds the work too.
    """
    known: dict[str, set[str]] = {}  # the names that were installed at the top of each folder
    for path, folder in installed.items():
        inside = path.removeprefix(f"{folder}/")
        if inside == "pyvenv.cfg":
            known.setdefault(folder, set()).update(_IN_A_VENV)
        elif re.fullmatch(r"[^/]+\.dist-info/RECORD", inside):
            known.setdefault(folder, set()).update(("bin", *_recorded_names(root, path)))
    return sorted(
        path
        for path, folder in installed.items()
        if path.endswith(".py")
        and folder in known
        and path.removeprefix(f"{folder}/").partition("/")[0] not in known[folder]
    )


def _recorded_names(root: Path, record: str) -> set[str]:
    """Return the first part of each path that pip has listed for a package."""
    with contextlib.suppress(OSError, Outside), opened(root, record) as descriptor:
        text = os.fsdecode(first_bytes(descriptor, _MOST_RECORD_BYTES))
        return set(re.findall(r'(?m)^"?([^/,\n]+)', text))
    return set()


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
