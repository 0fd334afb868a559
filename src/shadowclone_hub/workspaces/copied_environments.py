"""A virtual environment that .worktreeinclude brought names the owner's checkout, by whole paths.

Left so, its scripts would start the owner's Python, and an editable install would have the check
test the owner's code.
"""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from shadowclone_hub.base.files import folders_of

_MARK = "pyvenv.cfg"
_SCRIPTS = re.compile(r"bin/[^/]+")
_EDITABLES = re.compile(
    r"lib(64)?/[^/]+/site-packages/"
    r"([^/]+\.(pth|egg-link)|_+editable[^/]*\.py|[^/]+\.dist-info/direct_url\.json)"
)
_MOST_BYTES = 1024 * 1024  # a larger one is a program


def point_at_workspace(checkout: Path, workspace: Path, copied: Iterable[str]) -> None:
    """Have the environments among these freshly copied files name the workspace instead."""
    paths = set(copied)
    environments = {path.removesuffix(f"/{_MARK}") for path in paths if path.endswith(f"/{_MARK}")}
    if not environments:
        return
    # Neither a longer name that begins alike, nor the end of a longer path.
    naming = re.compile(rb"(?<![\w.-])%s(?![^/\s'\":])" % re.escape(os.fsencode(checkout)))
    for path in paths:
        for environment in environments.intersection(folders_of(path)):
            inside = path.removeprefix(f"{environment}/")
            if _SCRIPTS.fullmatch(inside) or _EDITABLES.fullmatch(inside):
                _rewrite(workspace / path, naming, os.fsencode(workspace))


def _rewrite(file: Path, naming: re.Pattern[bytes], workspace: bytes) -> None:
    status = file.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
        return
    content = file.read_bytes()
    if b"\0" in content or not naming.search(content):
        return
    file.unlink()  # it may be read-only
    file.write_bytes(naming.sub(lambda _: workspace, content))
    file.chmod(stat.S_IMODE(status.st_mode))
    # A new time outdates its bytecode. It is the same in each workspace, so a kept setup suits.
    os.utime(file, (status.st_atime, status.st_mtime + 1))
