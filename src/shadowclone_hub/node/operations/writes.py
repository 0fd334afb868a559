"""What a write to one clone does to the records, and why it may be refused.

Each function that takes no `await` runs inside the write's transaction, and may return a warning
for the caller.
"""

from pathlib import Path

import attrs

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones import approvals, states
from shadowclone_hub.clones.attachments import Attachments
from shadowclone_hub.clones.bases import bases_of
from shadowclone_hub.clones.budget import require_budget
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.previews import Previews
from shadowclone_hub.clones.publish_plans import cancel_publish
from shadowclone_hub.clones.records import (
    GO_ON,
    Clone,
    Delivery,
    PendingSettings,
    StoredMessage,
)
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.git import trust
from shadowclone_hub.model.calls import MAX_TITLE, Attach, Send
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Base
from shadowclone_hub.node.operations.attached_pictures import NOT_SHOWN, copy_of, lacks_copy
from shadowclone_hub.node.operations.commenting import Commented, as_said
from shadowclone_hub.node.operations.entrants import check_model
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.operations.requirements import require_change, require_disk

MOST_UNREAD_MESSAGES = 100
_NO_COMMENTS = Commented()
# A kind lasts, which an owner who goes on with "OK, then change it" has seldom in mind.
_ONLY_READS = {
    kind: f"This turn can only read, since the clone's kind is still {kind}. To let it change "
    "files, `send` again with `kind` change."
    for kind in (Kind.QUESTION, Kind.PLAN)
} | {
    Kind.REVIEW: "It is a review, so nothing that this turn changes is kept. To have a finding "
    "fixed, `send` it to the clone that was reviewed."
}


@attrs.frozen
class MergeBase:
    base: Base
    from_fork: bool


async def resolve_base(context: NodeContext, call: Send) -> MergeBase | None:
    """Ask git for the commit that a `send` wants merged, before its transaction begins."""
    if call.base is None:
        return None
    clone = context.store.clone(call.id)
    repository = context.registry.successor(clone.repository)
    bases = bases_of(context, repository)
    if clone.work.base.ref == f"origin/{call.base}":
        # A local branch that is only behind origin's would merge nothing.
        base = (await bases.default(call.base, prefers_origin=False)).base
    else:
        base = await bases.named(call.base)
    from_fork = await trust.is_from_a_fork(Path(repository.path), context.environ, base.commit)
    return MergeBase(base, from_fork)


def send(
    context: NodeContext,
    call: Send,
    by: str,
    merge: MergeBase | None = None,
    commented: Commented = _NO_COMMENTS,
) -> str | None:
    """Store a message with its attachments and new settings, and wake the clone."""
    store = context.store
    if call.title:
        with store.editing(call.id) as clone:
            clone.request.title = one_line(context.masker(clone)(call.title), MAX_TITLE)
    if call.only_renames:
        return None
    store.clone(call.id)
    require_budget(store)
    if len(store.messages(call.id, Delivery.PENDING)) >= MOST_UNREAD_MESSAGES:
        message = f"It has {MOST_UNREAD_MESSAGES} unread messages, the limit. Let it read them."
        raise Refusal(Code.LIMIT, message)
    settings = PendingSettings(
        kind=call.kind,
        agent=call.agent,
        model=call.model,
        effort=call.effort,
        base=merge.base if merge else None,
    )
    with store.editing(call.id) as clone:
        clone.request.from_fork |= bool(merge and merge.from_fork)
        clone.request.pending_settings = clone.request.pending_settings.then(settings)
        _check_can_go_on(context, clone, settings)
    words = "\n\n".join(filter(None, (call.text, commented.text)))
    text = words or (call.kind and call.kind.traits.on_becoming) or GO_ON
    warning = _post_with_attachments(context, clone, text, as_said(call) or text, by)
    store.apply(clone.id, states.Sent())
    kind = clone.request.pending_settings.kind or clone.kind
    reminder = None if call.kind else _ONLY_READS.get(kind)
    return " ".join(filter(None, (reminder, commented.warning, warning))) or None


def stop(context: NodeContext, id: str) -> str | None:
    """Stop a clone. The same `start` or `send` then counts as new, and not as a repeat."""
    Repeats(context.store.db, context.store.clock).note_stop(id)
    context.store.apply(id, states.Stopped())
    cancel_publish(context.store, id)
    Previews(context.store.db).end_of_clone(id, "Its clone was stopped.")
    return approvals.take_back(context.store, id)


def require_ended(clone: Clone) -> None:
    if not states.allows(clone, states.Archived):
        raise Refusal(Code.INVALID, clone.why_busy)


def archive(context: NodeContext, id: str, *, discarded: bool = False) -> None:
    require_ended(context.store.clone(id))
    Repeats(context.store.db, context.store.clock).note_stop(id)
    context.store.apply(id, states.Archived(discarded))
    cancel_publish(context.store, id)
    Previews(context.store.db).end_of_clone(id, "Its clone was archived.")


def attach(context: NodeContext, call: Attach) -> str:
    """Store one part of a file for the next `send`, and say how much of it is here."""
    context.store.clone(call.id)
    attachments = Attachments(context.home, context.store.db)
    if call.size == 0:
        attachments.take_back(call.id, call.name)
        return "No file of that name goes with the next `send`."
    require_disk(context)
    attachment = attachments.add_part(call)
    if attachment.received < attachment.size:
        return f"{attachment.received:,} of the file's {attachment.size:,} bytes are here."
    return "The file is whole, and goes with the next `send`."


def _check_can_go_on(context: NodeContext, clone: Clone, sent: PendingSettings) -> None:
    """Refuse now what its runner would fail on later, when no caller is there to hear it."""
    check_model(sent.model)
    if sent.agent:
        context.registry.agent(sent.agent)
    if not clone.has_ended and sent.base is None:
        return
    repository = context.registry.successor(clone.repository)
    pending = clone.request.pending_settings
    context.registry.agent(pending.agent or clone.agent.name)
    require_disk(context)
    if clone.request.from_fork:
        require_confinement(repository)
    if sent.base:
        require_change(pending.kind or clone.kind)


def _post_with_attachments(
    context: NodeContext, clone: Clone, text: str, said: str, by: str
) -> str | None:
    attachments = Attachments(context.home, context.store.db)
    unsent = attachments.unsent(clone.id)
    whole = attachments.whole(clone.id)
    images = []
    warnings = []
    if placed := [one_line(each.name, 60) for each in whole if attachments.hand_over(each)]:
        warnings.append(f"The location was taken out of {choices(placed)}.")
    for each in whole:
        text += f"\n\nAttached: {attachments.file_of(each)}"
        copy = copy_of(attachments, each)
        if attachments.is_image(each):
            images.append(each.path)
        elif copy.exists():
            text += f"\nThe same as a JPEG: {copy}"
            images.append(f"{each.folder}/{copy.name}")
        else:
            said += f"\n\nAttached: {each.name}"
            if lacks_copy(attachments, each):
                warnings.append(f"{one_line(each.name, 60)} {NOT_SHOWN}")
    message = StoredMessage(clone_id=clone.id, text=text, images=tuple(images), caller=by)
    context.store.post(message if said == text else attrs.evolve(message, said=said))
    attachments.mark_sent(clone.id)
    partial = [each for each in unsent if each not in whole]
    for each in partial:
        attachments.discard(each)
    if partial:
        names = choices(one_line(each.name, 60) for each in partial)
        warnings.append(f"These attachments were not whole, so they were dropped: {names}.")
    return " ".join(warnings) or None
