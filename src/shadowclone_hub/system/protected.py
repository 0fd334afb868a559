"""The folders that macOS keeps from a background service until the owner allows it."""

import sys
from collections.abc import Iterable
from pathlib import Path

from shadowclone_hub.base.home import Home
from shadowclone_hub.system import service

_IN_THE_HOME = (
    "Desktop",
    "Documents",
    "Downloads",
    "Library/Mobile Documents",  # iCloud Drive
    "Library/CloudStorage",  # Dropbox and the like
)


def protected_folder_warning(path: Path) -> str | None:
    """Return a warning for the owner if macOS may keep `path` from the service."""
    if not service.ON_MACOS:
        return None
    home = Path.home().resolve()
    protected = [home / name for name in _IN_THE_HOME] + [Path("/Volumes")]
    for folder in protected:
        # A Mac's file names ignore case.
        if Path(str(path.resolve()).lower()).is_relative_to(str(folder).lower()):
            return (
                f"macOS may not let the service read {path}, because it is in {folder}. Move it "
                f"to a folder such as ~/code, or give {Path(sys.executable).resolve()} Full Disk "
                "Access under Privacy & Security in System Settings."
            )
    return None


def service_warnings(home: Home, repositories: Iterable[str]) -> list[str]:
    """Return the warnings for all that a service reads: its Python, home and repositories."""
    paths = [Path(sys.prefix), home.root, *map(Path, repositories)]
    warnings = filter(None, map(protected_folder_warning, paths))
    return list(dict.fromkeys(warnings))
