"""Which writes make sense for a clone now. Results suggest no others."""

from shadowclone_hub.clones import states
from shadowclone_hub.clones.merges import may_be_merged
from shadowclone_hub.clones.previews import why_no_preview
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model import calls


def actions_of(
    clone: Clone,
    *,
    has_questions: bool,
    has_turn_to_undo: bool,
    may_run: bool,
    may_publish: bool,
    may_preview: bool,
    has_preview: bool,
    may_merge: bool,
) -> tuple[str, ...]:
    """Name the tools that would do something. The `may_` flags are the repository's options now."""
    life = clone.life
    work = clone.work
    is_followed = life.following is not None and not work.merged  # the next look ends that
    goes_on = not clone.has_ended or life.resume_at is not None or is_followed
    has_work = clone.branch is not None and work.changes is not None and not work.is_empty
    is_idle = states.allows(clone, states.JobAsked)
    makes_sense = {
        calls.Answer.operation: has_questions,
        calls.Send.operation: True,
        calls.Stop.operation: goes_on or has_preview,
        calls.Preview.operation: may_preview and why_no_preview(clone) is None,
        calls.Publish.operation: may_publish and clone.has_ended and has_work and _is_news(clone),
        calls.Merge.operation: may_merge and may_be_merged(clone),
        calls.Run.operation: may_run and is_idle and not clone.request.awaits_source,
        calls.Undo.operation: is_idle and has_turn_to_undo and not work.merged,
        calls.Archive.operation: clone.has_ended and not life.archived,
    }
    return tuple(operation for operation, applies in makes_sense.items() if applies)


def _is_news(clone: Clone) -> bool:
    """Say whether origin lacks its work, or GitHub a pull request that tells of it."""
    pushed = clone.publication.origin_branch
    is_half_done = pushed is not None and pushed.description_due
    return not clone.work.merged and (clone.publication.published != clone.tip or is_half_done)
