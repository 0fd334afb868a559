"""The warning of the options that a repository's clones go without on this node."""

from collections.abc import Iterator, Mapping

from shadowclone_hub.base.text import choices
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.warnings import Warn


def describe_left_out(repository: Repository, environ: Mapping[str, str]) -> str | None:
    """Name the repository's options that cannot be honoured, if there are any."""
    missing = set(repository.env) - environ.keys()
    lacked = f"--env names {choices(missing)}, which this node does not have." if missing else None
    return " ".join(filter(None, (lacked, repository.held_back))) or None


def lasting_warnings(
    clone: Clone, registered: Repository | None, environ: Mapping[str, str]
) -> Iterator[CloneWarning]:
    """Yield a clone's lasting warnings, without what the owner has mended since it last ran."""
    for warning in clone.work.lasting:
        if warning.code != Warn.LEFT_OUT:
            yield warning
        elif text := describe_left_out(registered or clone.repository, environ):
            yield CloneWarning(Warn.LEFT_OUT, text)
