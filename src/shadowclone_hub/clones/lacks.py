"""The warning of what a clone's branch lacks, which follows from its ledger."""

from collections.abc import Callable

import attrs

from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.records import Work
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.lacks import describe_lacks
from shadowclone_hub.workspaces.workspace import Lack

_WARNING_LENGTH = 600


def warn_of_lacks(work: Work, mask: Callable[[str], str] = str) -> None:
    """Bring `not_on_branch` up to date in a record that is being edited."""
    text = describe_lacks(work.ledger.lacks)
    work.set_lasting(Warn.NOT_ON_BRANCH, text and one_line(mask(text), _WARNING_LENGTH))


def masked_lacks(work: Work, mask: Callable[[str], str]) -> tuple[Lack, ...]:
    """Return what a branch lacks for another clone, which need not know this one's secrets."""
    return tuple(
        attrs.evolve(lack, phrase=mask(lack.phrase), paths=tuple(map(mask, lack.paths)))
        for lack in work.ledger.lacks
    )
