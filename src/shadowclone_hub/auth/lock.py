"""The hub's lock, which must close even when hub.db cannot be written.

It is a setting. When that cannot be stored, an empty file beside the database stands in for it:
making one needs neither free blocks nor the database's write lock.
"""

import contextlib
import functools
import os
from pathlib import Path

import attrs

from shadowclone_hub.base.disk import release_reserve
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.settings import HubSettings, Settings


class LockableSettings(Settings[HubSettings]):
    """The hub's settings, in which the file that stands in for the lock counts too."""

    def read(self) -> HubSettings:
        """Return the settings, which are locked if the setting or the file says so."""
        settings = super().read()
        has_file = os.access(self._file, os.F_OK)
        return attrs.evolve(settings, locked=True) if has_file else settings

    def change(self, **values: object) -> HubSettings:
        """Store the given values. Unlocking also removes the file."""
        super().change(**values)
        if values.get("locked") is False:
            self._file.unlink(missing_ok=True)
        return self.read()

    @functools.cached_property
    def _file(self) -> Path:
        return _lock_file(self.db.path)


def lock_hub(home: Home) -> None:
    """Make the hub refuse every request, even if its database cannot be written."""
    with contextlib.ExitStack() as stack:
        try:
            db = stack.enter_context(open_hub_database(home))
            stack.callback(db.notifier.notify)  # the file, unlike a commit, wakes no one
            Settings(db, HubSettings).change(locked=True)
        except StorageError:
            try:
                _lock_file(home.hub_database).touch(0o600)
            except OSError:  # some file systems need room even for that
                release_reserve(home)
                _lock_file(home.hub_database).touch(0o600)


def _lock_file(database: Path) -> Path:
    return database.with_name("locked")
