"""How a `merge` stands. One can outlast its call, so the clone shows this afterwards."""

from enum import StrEnum

import attrs

from shadowclone_hub.model import bounded


class MergeState(StrEnum):
    """Programs steer by these words. The base has changed only at `merged`."""

    UNDER_WAY = "under_way"
    MERGED = "merged"
    QUEUED = "queued"  # in GitHub's merge queue
    CONFLICT = "conflict"
    CHECK_FAILED = "check_failed"
    CI_FAILED = "ci_failed"
    CI_UNFINISHED = "ci_unfinished"
    REFUSED = "refused"
    CUT_SHORT = "cut_short"


@attrs.frozen(kw_only=True)
class MergeStatus:
    """What `get` shows of the last `merge` of a clone's present commit."""

    state: str = bounded.word()
    branch: str = bounded.line(200)
    commit: str | None = bounded.line(70, default=None)  # that the branch got


@attrs.frozen(kw_only=True)
class MergeAttempt:
    """What a node stores of it."""

    work: str  # the clone's commit
    branch: str
    state: MergeState = MergeState.UNDER_WAY
    commit: str | None = None
    error: str | None = None  # the code of its refusal, if it ended in one
    remark: str | None = None
    output: str | None = None  # the end of a failed check's
    passed: tuple[str, str] | None = None  # a trial's tree, and the check that passed on it
