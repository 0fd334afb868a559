"""What is pushed and described, and what came of that."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from shadowclone_hub.forge.github.topics import Topic
from shadowclone_hub.forge.unattended import Environ, Mask
from shadowclone_hub.model.results import Check


@attrs.frozen(kw_only=True)
class Proposal:
    """A commit to push as a branch, with what its pull request should say."""

    repository: Path
    environ: Environ = attrs.field(repr=False)
    branch: str
    commit: str
    base_ref: str
    title: str
    reports: Mapping[int, str]  # by the numbers of their turns
    check: Check | None
    topic: Topic | None = None
    mask: Mask = attrs.field(repr=False)
    may_open: bool = True  # if not, it only updates a pull request that is still open


@attrs.frozen(kw_only=True)
class Published:
    """What came of a push that succeeded."""

    pull_request: str | None = None
    warning: str | None = None  # why there is no pull request, or why it is not where expected
    description_due: bool = False  # GitHub has the push, but no pull request tells of it
