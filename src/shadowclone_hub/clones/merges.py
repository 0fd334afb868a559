"""What came of the last `merge` of a clone, as its results show it."""

from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.jobs import Merging
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.merges import MergeState, MergeStatus
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.results import CloneWarning, State
from shadowclone_hub.model.warnings import Warn

_WARNING_LENGTH = 600
_SENTENCES = {
    MergeState.UNDER_WAY: "It is not merged yet: its `merge` is under way, and goes on by itself.",
    MergeState.QUEUED: "It is not merged yet: GitHub took it into its merge queue.",
    MergeState.CUT_SHORT: "Its `merge` was cut short. It is safe to `merge` again.",
}


def is_being_merged(clone: Clone) -> bool:
    return isinstance(clone.life.job, Merging)


def may_be_merged(clone: Clone) -> bool:
    """Say whether nothing that is known without git stands in the way of a `merge`."""
    work = clone.work
    is_open = work.mergeable and not (work.merged or work.has_lasting(Warn.CONFLICTS))
    return clone.state == State.DONE and clone.branch is not None and is_open


def merge_status(clone: Clone) -> MergeStatus | None:
    """Return how the `merge` of its present commit stands, if one was asked for."""
    attempt = clone.publication.merge
    if attempt is None or attempt.work != clone.tip:
        return None
    state = attempt.state
    if is_being_merged(clone):
        state = MergeState.UNDER_WAY
    elif clone.work.merged:  # GitHub, the owner or a git that outlived our runner may have done it
        state = MergeState.MERGED
    elif state == MergeState.MERGED:  # the owner has taken it out again
        return None
    elif state == MergeState.UNDER_WAY:
        state = MergeState.CUT_SHORT
    return MergeStatus(state=state, branch=attempt.branch, commit=attempt.commit)


def merge_sentence(clone: Clone) -> str | None:
    """Say how its `merge` stands, unless `merge_warning` does."""
    status = merge_status(clone)
    attempt = clone.publication.merge
    if not (status and attempt):
        return None
    if status.state != MergeState.MERGED:
        return _SENTENCES.get(MergeState(status.state))
    remark = attempt.remark if attempt.state == MergeState.MERGED else None
    return " ".join(filter(None, (f"Its work is merged into {status.branch}.", remark)))


def merge_warning(clone: Clone) -> CloneWarning | None:
    """Return the warning of a `merge` that did not go through. It lasts until the work changes."""
    status = merge_status(clone)
    attempt = clone.publication.merge
    if status and attempt and attempt.error and status.state == attempt.state:
        text = one_line(without_data_tags(attempt.remark or ""), _WARNING_LENGTH)
        return CloneWarning(Warn.NOT_MERGED, f"{text.removesuffix('.')}.")
    return None
