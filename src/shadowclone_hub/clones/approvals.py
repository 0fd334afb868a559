"""Approving a plan, and taking back an approval that no agent has heard.

Call these inside a transaction.
"""

from shadowclone_hub.clones import answers
from shadowclone_hub.clones.records import Delivery, OpenQuestion, PendingSettings, StoredMessage
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.notices import PLAN_APPROVED
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.sizes import CUT
from shadowclone_hub.model.warnings import Warn

_APPROVAL = "I approve your plan. You may change files now, so carry it out."
_NOT_APPROVED = (
    "That asked for a new plan. Only a clear approval starts the work, such as approve with any "
    "other words in `note`."
)
_TAKEN_BACK = (
    "The stop took back the approval of its plan, which the agent had not yet taken up. It only "
    "plans again; `send` with `kind` change has it do the work."
)


def answer_plan(
    store: Store, plan: OpenQuestion, meant: str, by: str, note: str | None = None
) -> str | None:
    """Turn an approved plan's clone into one that edits. Any other answer asks for a new plan."""
    warning = None if meant == answers.APPROVE else _NOT_APPROVED
    if warning and answers.approves_with_a_remark(meant):
        note = "\n".join(filter(None, (meant, note)))
        meant = answers.APPROVE
        warning = PLAN_APPROVED
    approved = meant == answers.APPROVE
    if approved and plan.text.endswith(CUT):
        raise Refusal(
            Code.LIMIT,
            "This plan was too long to keep, so nobody can read its end, and it cannot be "
            "approved. Answer with words that ask for a shorter one.",
        )
    text = (
        _APPROVAL
        if approved
        else f"I do not approve that plan yet. Give me a new one. My words:\n\n{meant}"
    )
    if note:
        text += f"\n\nI add this, which holds where the plan differs:\n\n{note}"
    settings = PendingSettings(kind=Kind.CHANGE if approved else Kind.PLAN)
    with store.editing(plan.clone_id) as clone:
        clone.request.pending_settings = clone.request.pending_settings.then(settings)
    if approved:
        with store.turns.editing(clone) as turn:
            turn.approved_plan = f"{plan.text}\n\nThe owner adds: {note}" if note else plan.text
    store.post(StoredMessage(clone_id=clone.id, text=text, caller=by))
    store.answer(plan, meant, by, note)
    store.remove_question(plan)
    return warning


def take_back(store: Store, id: str) -> str | None:
    """Undo an approval that is still on its way, and return the sentence that says so.

    Otherwise the owner's next message, whatever it asks, would set the plan going.
    """
    turn = next((turn for turn in reversed(store.turns.of(id)) if turn.approved_plan), None)
    unheard = (
        "DELETE FROM messages WHERE clone_id = ? AND instr(text, ?) = 1 AND delivery != ? "
        "RETURNING id"
    )
    if turn is None or not store.db.rows(unheard, id, _APPROVAL, Delivery.DELIVERED):
        return None
    sql = "UPDATE turns SET approved_plan = NULL WHERE clone_id = ? AND number = ?"
    store.db.run(sql, id, turn.number)
    with store.editing(id) as clone:
        pending = clone.request.pending_settings
        if (pending.kind or clone.kind) == Kind.CHANGE:
            clone.request.pending_settings = pending.then(PendingSettings(kind=Kind.PLAN))
        clone.work.warnings += (CloneWarning(Warn.DROPPED, _TAKEN_BACK),)
    return _TAKEN_BACK
