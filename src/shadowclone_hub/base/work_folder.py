"""The folder of the workspaces, which lies beside a home whose own name begins with a dot.

Many tools skip or refuse every file whose path has a dot folder, as Express's `sendFile` does. So
the workspaces of `~/.shadowclone-hub` are in `~/shadowclone-hub-work`. The home's `work` is then a
symlink to that, which also keeps the paths true that an earlier release's workspaces hold.
"""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Iterator
from pathlib import Path


def make_work_folder(work: Path) -> None:
    """Make sure that a home's `work` leads to a folder. Safe to repeat."""
    if work.is_dir():
        return
    with _locked(work.parent):
        if _draft(work).is_symlink() and not os.path.lexists(work):  # a kill cut a move short
            _draft(work).rename(work)
        if not os.path.lexists(work):
            work.mkdir(mode=0o700)
            _move_out(work)
        elif work.is_symlink() and not work.exists():  # it has moved with the home, or was deleted
            beside = work.parent.with_name(work.readlink().name)
            beside.mkdir(mode=0o700, exist_ok=True)
            _draft_symlink(work, beside).rename(work)


def move_out_of_dot_folder(work: Path) -> None:
    """Move an earlier release's workspaces beside the home. No clone may be running."""
    with _locked(work.parent):
        _move_out(work)


def _move_out(work: Path) -> None:
    root = work.parent
    dotted = [name for name in root.parts if name.startswith(".")]
    if work.is_symlink() or dotted != [root.name]:
        return
    # They stay where only the home can be written, or where it is a volume of its own.
    with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
        beside = _new_folder(root.with_name(f"{root.name.lstrip('.')}-work"))
        undo.callback(beside.rmdir)
        undo.callback(_draft_symlink(work, beside).unlink)
        work.rename(beside)
        undo.pop_all()
        _draft(work).rename(work)


def _new_folder(wanted: Path) -> Path:
    """Make a folder of this name or a numbered one. One that exists is someone else's."""
    numbers = itertools.count(2)
    folder = wanted
    while os.path.lexists(folder):
        folder = wanted.with_name(f"{wanted.name}-{next(numbers)}")
    folder.mkdir(mode=0o700)
    return folder


def _draft(work: Path) -> Path:
    return work.with_suffix(".new")


def _draft_symlink(work: Path, target: Path) -> Path:
    draft = _draft(work)
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    return draft


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which nobody keeps for longer than a few renames."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
