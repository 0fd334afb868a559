"""Whether a clone's work has passed. Chains, ranks and automatic publishing all ask here.

The state alone cannot say: the owner may have added to the work since the clone was `done`.
"""

from shadowclone_hub.clones.jobs import Recheck, RunCommand, SetUp
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.turns import Turns
from shadowclone_hub.model.results import State
from shadowclone_hub.model.warnings import Warn


def needs_check(clone: Clone) -> bool:
    """Say whether there is a check that may run, and work of the clone's own to run it on."""
    if not clone.repository.usable_check:
        return False
    has_own_work = clone.kind.traits.writes or clone.branch is not None
    return has_own_work and clone.work.ledger.saved is not None and not clone.work.is_empty


def has_changed_nothing(clone: Clone, turns: Turns) -> bool:
    """Say whether its work is empty, or for a schedule's clone, is only what its source had."""
    if clone.work.is_empty:
        return True
    if not (clone.request.schedule and clone.request.source):
        return False
    return any(first.start_commit == clone.tip for first in turns.standing(clone.id)[:1])


def lacks_pass(clone: Clone, turns: Turns) -> bool:
    """Say whether the clone's present commit needs a pass, and has none."""
    if not needs_check(clone):
        return False
    check = turns.check_of_tip(clone)
    return not (check and check.passed)


def has_passed(clone: Clone, turns: Turns) -> bool:
    """Say whether the clone is `done`, and that is still true of its present commit."""
    return clone.state == State.DONE and not lacks_pass(clone, turns)


def why_never_passes(clone: Clone, turns: Turns) -> str | None:
    """Tell those who wait for a clone's pass that the owner has given it up, if that is so."""
    if not (clone.life.archived and clone.has_ended) or has_passed(clone, turns):
        return None
    return (
        f"Its source {clone.id} was archived before its work had passed. To go on from that work "
        "as it is, start again with the same `from`."
    )


def only_runs(clone: Clone) -> bool:
    """Say whether it had ended for good, and is busy with a command that leaves it so.

    Nothing needs to wait for such a clone.
    """
    job = clone.life.job
    if not isinstance(job, RunCommand | SetUp | Recheck) or not job.back_to or clone.life.wake:
        return False
    may_decide = isinstance(job, Recheck) and job.back_to.ended_normally
    return not (may_decide or job.back_to.state == State.WAITING or job.back_to.resume_at)


def why_not_published_unasked(clone: Clone, turns: Turns) -> str | None:
    """Name what keeps a clone's work from being published without the owner's word."""
    if not has_passed(clone, turns):
        return "its present commit has not passed the check"
    if clone.work.has_lasting(Warn.CHECK_CHANGED):
        return "its work changes the check or its tests"
    if clone.work.has_lasting(Warn.NOT_ON_BRANCH):
        return "its branch lacks some of its work"
    return None
