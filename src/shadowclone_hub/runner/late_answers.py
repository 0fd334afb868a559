"""What an answer leaves behind, and how it reaches an agent that no longer waits for it."""

from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones import answers
from shadowclone_hub.clones.records import Delivery, OpenQuestion, StoredMessage
from shadowclone_hub.model.results import QuestionKind
from shadowclone_hub.runner.journal import Journal

# In `Conversation.once`, before the fingerprint of what the owner denied while no agent ran.
NOT = "not "
# Before the fingerprint of a permission that the runner asks for itself, and not for the agent.
OURS = "ours "


def pass_on_parked_answers(journal: Journal) -> bool:
    """Turn the answers into messages, since the process that asked is gone.

    Return False if the agent is not needed: it had finished without what is now denied, or before
    the runner asked for what its check needs.
    """
    store = journal.store
    with store.db.transaction():
        questions = store.questions(journal.id)
        is_needed = (
            not questions
            or not all(map(_changes_nothing, questions))
            or bool(store.messages(journal.id, Delivery.PENDING))
        )
        for question in questions:
            note_answer(journal, question)
            if question.kind == QuestionKind.PERMISSION and question.answer:
                allowed = take_verdict(journal, question)
                _keep_verdict(journal, question, allowed=allowed)
                if is_needed and not _is_ours(question):
                    tell_late(journal, question, allowed=allowed)
        store.close_questions(journal.id)
    return is_needed


def note_answer(journal: Journal, question: OpenQuestion) -> None:
    journal.note("answer", f"{question.answer_in_full} ({question.id}, {question.caller})")


def take_verdict(journal: Journal, permission: OpenQuestion) -> bool:
    """Keep an `always`, pass on the owner's words, and say whether it is allowed."""
    if permission.answer == answers.ALWAYS and permission.fingerprint:
        with journal.editing() as clone:
            clone.conversation.always += (permission.fingerprint.removeprefix(OURS),)
    allowed = permission.answer in answers.ALLOWING
    own_words = None if permission.answer in answers.PERMISSION_OPTIONS else permission.answer
    if words := "\n".join(filter(None, (own_words, permission.note))):
        # As a message, since only Claude Code's refusals have room for words.
        verdict = "allowed" if allowed else "denied"
        text = f'I {verdict} "{one_line(permission.text, 100)}", and say:\n{words}'
        journal.store.post(StoredMessage(clone_id=journal.id, text=text, caller=permission.caller))
    return allowed


def use_up(journal: Journal, fingerprint: str) -> None:
    """Spend what the owner allowed once while the clone was parked, if they did."""
    if fingerprint in journal.clone.conversation.once:
        with journal.editing() as clone:
            once = list(clone.conversation.once)
            once.remove(fingerprint)
            clone.conversation.once = tuple(once)


def tell_late(journal: Journal, permission: OpenQuestion, *, allowed: bool) -> None:
    verdict = "allowed it. It has not happened yet, so try it again" if allowed else "denied it"
    text = f"You needed permission for this:\n\n{permission.text}\n\nThe owner has now {verdict}."
    journal.store.tell_agent(journal.id, text)


def _changes_nothing(question: OpenQuestion) -> bool:
    is_denial = question.kind == QuestionKind.PERMISSION and question.answer == answers.DENY
    is_plain = is_denial or (_is_ours(question) and question.answer in answers.ALLOWING)
    return question.after_turn and is_plain and not question.note


def _is_ours(question: OpenQuestion) -> bool:
    return (question.fingerprint or "").startswith(OURS)


def _keep_verdict(journal: Journal, permission: OpenQuestion, *, allowed: bool) -> None:
    """Keep a late answer for when the agent asks for the same thing again."""
    if permission.fingerprint and permission.answer != answers.ALWAYS:
        with journal.editing() as clone:
            fingerprint = permission.fingerprint.removeprefix(OURS)
            clone.conversation.once += (("" if allowed else NOT) + fingerprint,)
