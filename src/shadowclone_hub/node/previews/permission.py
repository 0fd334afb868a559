"""In `ask`, nothing confines a preview, so it waits for the owner's permission.

The question is the preview's and not a turn's, so the clone's own state does not change.
"""

import hashlib

import attrs

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones import answers, remembering
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.previews import PreviewRecord, Previews
from shadowclone_hub.clones.records import Clone, OpenQuestion
from shadowclone_hub.model.calls import Answer
from shadowclone_hub.model.notices import PREVIEW_DENIED, PREVIEW_STARTS, REMEMBERED
from shadowclone_hub.model.previews import PreviewState
from shadowclone_hub.model.results import QuestionKind

BEGINNING = "It is about to start."


def is_needed(context: NodeContext, clone: Clone, record: PreviewRecord) -> bool:
    """Say whether the owner must be asked before this preview runs."""
    if context.registry.successor(clone.repository).mode != Mode.ASK:
        return False
    if _fingerprint(record) in clone.conversation.always:
        return False
    return not all(remembering.covers(context, clone, each) for each in _parts(record))


def question_of(
    context: NodeContext, clone: Clone, record: PreviewRecord | None
) -> OpenQuestion | None:
    """Return the permission that a preview waits for, if it does."""
    if record is None or record.state != PreviewState.WAITING:
        return None
    commands = "\n".join(f"$ {command}" for command in record.commands)
    text = f"Run the preview on the agent's files, with your rights and no sandbox:\n{commands}"
    left_out = answers.REMEMBER if _why_not_remembered(context, clone, record) else None
    return OpenQuestion(
        id=f"q{record.id[:6]}",
        clone_id=clone.id,
        kind=QuestionKind.PERMISSION,
        text=context.masker(clone)(text),
        options=tuple(each for each in answers.PERMISSION_OPTIONS if each != left_out),
    )


def answer(context: NodeContext, call: Answer) -> str | None:
    """Take an answer to a preview's permission, and say what it did. None if it is to no such."""
    previews = Previews(context.store.db)
    clone = context.store.clone(call.id)
    record = previews.of(clone.id)
    question = question_of(context, clone, record)
    if record is None or question is None or question.id != call.question:
        return None
    meant = answers.option_meant(call.text, question)
    unheard = " No agent hears this answer, so pass other words on with `send`."
    unheard = unheard if call.note or meant not in answers.PERMISSION_OPTIONS else ""
    if meant not in answers.ALLOWING:
        previews.set_state(record.id, PreviewState.ENDED, "Its permission was denied.")
        return f"{PREVIEW_DENIED}{unheard}"
    previews.set_state(record.id, PreviewState.STARTING, BEGINNING)
    said = f"{PREVIEW_STARTS}{unheard}"
    if meant == answers.REMEMBER:
        why_not = _why_not_remembered(context, clone, record)
        if why_not is None:
            for each in _parts(record):
                remembering.remember(context, clone, each)
            return f"{said} {REMEMBERED}"
        said += f" It is allowed for this clone only, and not remembered: {why_not}."
    if meant != answers.ALLOW:
        with context.store.editing(clone.id) as stored:
            stored.conversation.always += (_fingerprint(record),)
    return said


def _why_not_remembered(context: NodeContext, clone: Clone, record: PreviewRecord) -> str | None:
    return remembering.why_not(context, clone, _parts(record)[0])


def _parts(record: PreviewRecord) -> list[OpenQuestion]:
    """Return a permission for each of its commands, in the form that can be remembered."""
    blank = OpenQuestion(clone_id=record.clone_id, kind=QuestionKind.PERMISSION, text="")
    return [attrs.evolve(blank, command=command) for command in record.commands]


def _fingerprint(record: PreviewRecord) -> str:
    return hashlib.sha256(ascii(("preview", record.commands)).encode()).hexdigest()
