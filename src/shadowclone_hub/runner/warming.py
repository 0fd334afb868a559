"""What every runner would work out anew, done once in the process from which they are forked.

It starts no thread and opens no database, and keeps nothing that could go out of date unnoticed.
"""

import typing
from collections.abc import Mapping

import attrs

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.settings import NodeSettings
from shadowclone_hub.clones.records import Clone, StoredMessage, TurnRecord
from shadowclone_hub.clones.rows import Orders
from shadowclone_hub.sandbox import warm_up_sandboxes
from shadowclone_hub.workspaces.differences import Difference

_USED_IN_EACH_TURN = (Clone, Difference, NodeSettings, Orders, StoredMessage, TurnRecord)


def warm_up(environ: Mapping[str, str]) -> None:
    """Fill the caches that a runner with this environment will use."""
    for model in _USED_IN_EACH_TURN:
        _generate_hooks(model)
    warm_up_sandboxes(environ)


def _generate_hooks(kind: object) -> None:
    """Have cattrs write its code for a type, and for the parts that it would leave until later."""
    parts = typing.get_args(kind)
    if isinstance(kind, type) and attrs.has(kind):
        converter.get_structure_hook(kind)
        converter.get_unstructure_hook(kind)
        parts = tuple(field.type for field in attrs.fields(kind))
    for part in parts:
        _generate_hooks(part)
