"""What a model should do next about a clone. No write is suggested that its `actions` lack."""

from collections.abc import Sequence

from shadowclone_hub.model.calls import (
    CLONE_TOOL,
    MAX_WAIT_SECONDS,
    Answer,
    Archive,
    Merge,
    Preview,
    Publish,
    Send,
    Stop,
    Write,
)
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.previews import PreviewState
from shadowclone_hub.model.results import BUSY, Checked, Detail, QuestionKind, State, Summary
from shadowclone_hub.model.warnings import Warn

_HOW_TO_ANSWER: dict[str, str] = {
    QuestionKind.PERMISSION: "quote the whole permission to the owner, word for word, and ask: "
    "which of its options",
    QuestionKind.PLAN: "show the owner the whole plan, and ask: approve, or what to change",
    QuestionKind.QUESTION: "show the owner the question",
}


def ask_the_owner(clones: Sequence[Summary]) -> str:
    """Say how to put these clones' open questions to the owner, and how to pass on the answers."""
    kinds = {question.kind for clone in clones for question in clone.questions}
    steps = [how for kind, how in _HOW_TO_ANSWER.items() if kind in kinds]
    asking = "; ".join(steps) or _HOW_TO_ANSWER[QuestionKind.QUESTION]
    if any(question.is_cut for clone in clones for question in clone.questions):
        asking = f"read every page of get with view report, which has it whole; then {asking}"
    return f"{asking}. Pass on what they say with {CLONE_TOOL} answer."


def after_preview(clone: Summary) -> str:
    """Say what to do with the result of `preview`."""
    give = "give the owner the whole url, to open in their browser. It works once."
    if clone.preview is None or not clone.preview.is_live:
        return "tell the owner why the preview does not run. Once that is mended, preview again."
    if clone.preview.state == PreviewState.WAITING:
        return f"{ask_the_owner([clone])} If they allow it, {give}"
    return give


def _changed_nothing(clone: Summary) -> bool:
    return clone.changes is not None and not clone.changes.files


def next_step(clone: Summary, shown: Detail | None = None) -> str:
    """Say what to do about a clone. `shown` is the result, if this is a `get`."""
    if clone.stale:
        return "tell the owner that its node is offline. No write works until it is back."
    if clone.state in BUSY:
        return f"get with wait {MAX_WAIT_SECONDS} returns when it needs the owner or ends."
    if clone.allows(Answer):
        return ask_the_owner([clone])
    advice, writes = _advice_after_the_end(clone, shown)
    possible = [f"{write.operation} {effect}" for write, effect in writes if clone.allows(write)]
    return "; ".join([advice, *possible]) + "."


def _advice_after_the_end(
    clone: Summary, shown: Detail | None
) -> tuple[str, list[tuple[type[Write], str]]]:
    """Return what to say of an ended clone, and each write that would help, with its effect."""
    writes: list[tuple[type[Write], str]]
    if clone.archived:
        return "nothing. list with state archived shows it", [(Send, "brings it back")]
    if clone.resume_at:
        writes = [(Stop, "cancels that")]
        if clone.state == State.LIMITED:
            writes.append((Send, "with `agent` hands it to another agent now"))
        return "tell the owner when it resumes by itself", writes
    if clone.merged:
        return "its work is merged", [(Archive, "takes it out of the list")]
    if clone.state != State.DONE and (clone.kind != Kind.CHANGE or _changed_nothing(clone)):
        return "it did not finish, so tell the owner its `reason`", [(Send, "makes it go on")]
    if clone.kind == Kind.REVIEW:
        advice = "tell the owner its findings, which get shows. Those that they want fixed go as "
        return f"{advice}`comments` to the clone that was reviewed", [(Send, "asks it more")]
    if clone.kind == Kind.QUESTION:
        where = "its report" if shown and not shown.brief else "its report, which get shows,"
        return f"{where} is the answer", [(Send, "asks more, and with kind change lets it edit")]
    if _changed_nothing(clone):
        advice = "it changed nothing, so tell the owner its last words, which may be a question"
        return advice, [(Send, "gives it more to do"), (Archive, "puts it away")]
    return _advice_on_work(clone, shown)


def _advice_on_work(
    clone: Summary, shown: Detail | None
) -> tuple[str, list[tuple[type[Write], str]]]:
    """Advise on an ended clone that has changes. What is wrong with them comes first."""
    has_conflicts = any(warning.code == Warn.CONFLICTS for warning in clone.warnings)
    faults = []
    if clone.checked == Checked.FAILED:
        faults.append("fails its check")
    elif clone.state != State.DONE:
        faults.append("is unfinished")
    if has_conflicts:
        faults.append("conflicts with its base")
    advice = [f"tell the owner that its work {' and '.join(faults)}"] if faults else []
    if not shown or (shown.text is None and not shown.image):
        advice.append("get with view changes or diff shows its work")

    writes: list[tuple[type[Write], str]] = [(Send, "gives it more to do")]
    if has_conflicts:
        writes.append((Send, "with the `base` that its `reason` names resolves the conflict"))
    elif shown and shown.details.behind:
        writes.append((Send, "with `base` merges in the commits that it is behind"))
    writes.append((Preview, "gives a url at which the owner can try it"))
    if not faults:
        writes.append((Publish, "pushes any work that origin lacks, if the owner asks"))
        writes.append((Merge, "checks it on its base and merges it, if the owner asks"))
    return "; ".join(advice) or "tell the owner what it did", writes
