"""Previews: a repository's dev server, run on a clone's work for the owner's browser.

`operation` stores that one is wanted, and asks a permission where nothing confines it. The
`supervisor`, in the running `serve` or `link`, gives each its own process (`__main__`, `app`), with
its own lock and tag, so that it neither waits for a turn nor ends with one. The two share a socket,
the *lifeline*. Through it the supervisor gets connections to the app, and when it closes, for
whatever cause, the process ends the app and removes its files.
"""

from pathlib import Path

from shadowclone_hub.base.home import Home


def tag_of(clone_id: str) -> str:
    """Return the tag by which the processes of a clone's preview are found."""
    return f"preview-{clone_id}"


def lock_of(home: Home, clone_id: str) -> Path:
    """Return the lock that a preview's process holds while it lives."""
    return home.lock_file(tag_of(clone_id))


def folder_of_all(home: Home) -> Path:
    """Return the folder in which each preview has one of its own, named by its clone's id."""
    return home.root / "previews"
