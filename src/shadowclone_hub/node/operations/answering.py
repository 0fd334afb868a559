"""What `answer` does. It runs inside the write's transaction."""

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones import answers, approvals, remembering
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, OpenQuestion
from shadowclone_hub.model.calls import Answer
from shadowclone_hub.model.notices import HOW_TO_FORGET, REMEMBERED
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import QuestionKind
from shadowclone_hub.node.previews import permission as preview_permission


def answer(context: NodeContext, call: Answer, by: str) -> str | None:
    """Store the answer to an open question, a permission or a plan. It may return a warning."""
    if said := preview_permission.answer(context, call):
        return said
    clone = context.store.clone(call.id)
    questions = {question.id: question for question in context.store.unanswered(clone.id)}
    if call.question not in questions:
        raise Refusal(
            Code.NOT_FOUND,
            f"{_already(context, call)}"
            f"The clone is {clone.state} and has no open question {one_line(call.question)}. "
            f"Its open questions: {choices(questions)}. To tell it something, use `send`.",
        )
    question = questions[call.question]
    meant = answers.option_meant(call.text, question)
    if question.kind == QuestionKind.PLAN:
        return approvals.answer_plan(context.store, question, meant, by, call.note)
    if question.kind == QuestionKind.PERMISSION and meant == answers.REMEMBER:
        return _remember(context, clone, question, by, call.note)
    context.store.answer(question, meant, by, call.note)
    if question.kind == QuestionKind.PERMISSION and meant not in answers.PERMISSION_OPTIONS:
        return (
            "That denied the permission, and the words went to the agent. Only words such as "
            "allow, always or yes, with no others, allow one. Other words go in `note`."
        )
    return None


def _already(context: NodeContext, call: Answer) -> str:
    """Say how a question that is no longer open was answered, if it was."""
    exchanges = (each for turn in context.store.turns.of(call.id) for each in turn.exchanges)
    earlier = next((each for each in exchanges if each.id == call.question), None)
    if earlier is None:
        return ""
    verdict = "answered"
    if earlier.kind == QuestionKind.PERMISSION:
        verdict = "allowed" if earlier.answer in answers.ALLOWING else "denied"
    elif earlier.kind == QuestionKind.PLAN and earlier.answer == answers.APPROVE:
        verdict = "approved"
    return f"Already {verdict}, so this answer changed nothing. "


def _remember(
    context: NodeContext, clone: Clone, permission: OpenQuestion, by: str, note: str | None
) -> str:
    if why := remembering.why_not(context, clone, permission):
        context.store.answer(permission, answers.ALWAYS, by, note)
        return f"It is allowed for this clone only, and not remembered: {why}."
    remembering.remember(context, clone, permission)
    context.store.answer(permission, answers.REMEMBER, by, note)
    remembering.answer_granted(context, by)
    return f"{REMEMBERED} {HOW_TO_FORGET}"
