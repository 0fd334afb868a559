"""Which writes make sense for a clone now. Results suggest no others."""

from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model import calls
from shadowclone_hub.model.results import UNFINISHED


def actions_of(clone: Clone, *, has_questions: bool, may_publish: bool) -> tuple[str, ...]:
    """`may_publish` is the repository's option as it is now."""
    has_ended = clone.state not in UNFINISHED
    goes_on = not has_ended or clone.resume_at is not None or clone.following is not None
    has_work = clone.branch is not None and clone.changes is not None and clone.changes.files > 0
    makes_sense = {
        calls.Answer.operation: has_questions,
        calls.Send.operation: True,
        calls.Stop.operation: goes_on,
        calls.Publish.operation: may_publish and has_ended and has_work and not clone.merged,
        calls.Archive.operation: has_ended and not clone.archived,
    }
    return tuple(operation for operation, applies in makes_sense.items() if applies)
