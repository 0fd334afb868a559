"""What the clones and the nodes in a `list` share."""

import functools
from typing import Any

import attrs

from shadowclone_hub.base.data import converter
from shadowclone_hub.model.sizes import size_of


@attrs.frozen
class Row:
    """A line of `list`. It is shown far more often than it changes."""

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        """Return its JSON form, which all readers share."""
        data: dict[str, Any] = converter.unstructure(self)
        data.pop("spent", None)  # only the roster has a use for it
        return data

    @functools.cached_property
    def size(self) -> int:
        """Count the characters of its JSON form."""
        return size_of(self.data)
