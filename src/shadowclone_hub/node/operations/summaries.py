"""A clone in brief, as `list` and the result of each write show it."""

import attrs

from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.ci import ci_warnings
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import TakeTurns
from shadowclone_hub.clones.left_out import lasting_warnings
from shadowclone_hub.clones.merges import merge_sentence, merge_warning
from shadowclone_hub.clones.passing import only_runs
from shadowclone_hub.clones.previews import Previews
from shadowclone_hub.clones.publish_plans import is_publish_due, publish_warnings
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.scheduler import why_agent_is_missing, why_queued
from shadowclone_hub.clones.spent import spent_by
from shadowclone_hub.clones.states import reason_of
from shadowclone_hub.model.findings import without_json_block
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import (
    CloneWarning,
    Question,
    State,
    Summary,
)
from shadowclone_hub.model.sizes import longest_prefix
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.actions import actions_of
from shadowclone_hub.node.operations import history
from shadowclone_hub.node.previews import permission

_LAST_WORDS_SIZE = 450


def summary_of(context: NodeContext, clone: Clone) -> Summary:
    """Describe a clone in brief. Settings that a `send` has changed show at once."""
    pending = clone.request.pending_settings
    registered = context.registry.find_successor(clone.repository)
    warnings = tuple(
        _with_last_words(context, clone, warning) if warning.code == Warn.NO_CHANGE else warning
        for warning in (
            *lasting_warnings(clone, registered, context.environ),
            *ci_warnings(clone),
            *publish_warnings(clone),
            *clone.work.warnings,
        )
    )
    if not_merged := merge_warning(clone):
        warnings = (not_merged, *warnings)
    if unsaved := _unsaved(context, clone):
        warnings = (CloneWarning(Warn.UNSAVED, unsaved), *warnings)
    reasons = (
        *(warning.text for warning in warnings),
        merge_sentence(clone),
        _on_origin(clone),
        reason_of_state(context, clone),
    )
    questions = context.store.unanswered(clone.id)
    preview = Previews(context.store.db).of(clone.id)
    questions += filter(None, [permission.question_of(context, clone, preview)])
    may_publish = registered is not None and registered.publish
    may_merge = registered is not None and registered.merge
    is_handed_over = pending.agent not in (None, clone.agent.name)
    return Summary(
        id=clone.id,
        node=context.store.settings().name,
        repository=clone.repository.name,
        title=clone.request.title,
        agent=pending.agent or clone.agent.name,
        mode=clone.repository.mode,
        state=clone.state,
        reason=" ".join(filter(None, reasons)) or None,
        branch=clone.branch,
        commit=clone.tip or None,
        pull_request=clone.publication.pull_request,
        updated_at=clone.life.updated_at,
        questions=tuple(
            Question(id=q.id, kind=q.kind, text=q.text, options=q.options, multiple=q.multiple)
            for q in questions
        ),
        kind=pending.kind or clone.kind,
        changes=clone.work.changes,
        merged=clone.work.merged,
        archived=clone.life.archived,
        resume_at=clone.life.resume_at if clone.has_ended else None,
        group=clone.request.race,
        rank=clone.work.rank,
        warnings=warnings,
        actions=actions_of(
            clone,
            has_questions=bool(questions),
            has_turn_to_undo=context.store.turns.has_one_to_undo(clone.id),
            may_run=registered is not None and registered.can_run_something,
            may_publish=may_publish,
            may_preview=bool(registered and registered.preview),
            has_preview=bool(preview and preview.is_live),
            may_merge=may_merge,
        ),
        model=pending.model or (None if is_handed_over else clone.request.model),
        outcome=_outcome(context, clone),
        checked=history.checked_of(context.store.turns.check_of_tip(clone)),
        usage=clone.conversation.usage,
        schedule=clone.request.schedule,
        publish_due=is_publish_due(clone),
        spent=spent_by(context.store.db, clone.id),
        preview=preview.status if preview else None,
        only_runs=only_runs(clone),
    )


def _on_origin(clone: Clone) -> str | None:
    """Say whether a published clone's present work is what was pushed."""
    published = clone.publication.published
    if published is None or clone.work.merged or clone.work.is_empty or not clone.has_ended:
        return None
    if published == clone.tip:
        return "Its work is published."
    return "Its work has changed since it was last published."


def _outcome(context: NodeContext, clone: Clone) -> str | None:
    report = history.main_report(context.store, clone.id)
    if report is None:
        return None
    if clone.kind == Kind.REVIEW:
        report = without_json_block(report)
    first_line = report.strip().partition("\n")[0]
    return one_line(context.masker(clone)(first_line)) or None


def _with_last_words(context: NodeContext, clone: Clone, warning: CloneWarning) -> CloneWarning:
    """Add the end of the last report, which is often a question, so that `list` shows it."""
    report = context.masker(clone)(context.store.turns.last_report(clone.id) or "")
    words = " ".join(report.split())
    if not words:
        return warning
    end = longest_prefix(words[::-1], _LAST_WORDS_SIZE)[::-1]
    start = "" if end == words else "…"
    return attrs.evolve(warning, text=f'{warning.text} It said: "{start}{end}"')


def reason_of_state(context: NodeContext, clone: Clone) -> str | None:
    """Say why a clone is in its state, without its warnings."""
    if clone.state == State.QUEUED and clone.life.reason is None:
        for_turn = isinstance(clone.life.job, TakeTurns)
        return why_agent_is_missing(context, clone) or why_queued(context, for_turn=for_turn)
    return reason_of(clone.life)


def _unsaved(context: NodeContext, clone: Clone) -> str | None:
    if clone.work.unsaved is None:
        return None
    if not context.home.workspace(clone.id).exists():
        return "Its workspace is gone, with whatever was not saved. `send` makes a new one."
    return context.masker(clone)(clone.work.unsaved)  # 0.2.0 stored it unmasked
