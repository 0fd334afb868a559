"""One clone's state and facts, as a terminal words them."""

from collections.abc import Iterator

from shadowclone_hub.base.text import counted
from shadowclone_hub.cli.output import ago, ahead
from shadowclone_hub.cli.tables import Styled
from shadowclone_hub.model.findings import without_json_block
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.previews import PreviewState
from shadowclone_hub.model.quoting import without_tag_lines
from shadowclone_hub.model.results import (
    BUSY,
    UNFINISHED,
    Details,
    State,
    Summary,
    describe_changes,
    describe_usage,
)
from shadowclone_hub.model.warnings import Warn

_STATE_STYLES: dict[str, dict[str, object]] = {
    State.WAITING: {"fg": "yellow", "bold": True},
    State.WORKING: {"fg": "cyan"},
    State.DONE: {"fg": "green"},
    State.FAILED: {"fg": "red"},
    State.LIMITED: {"fg": "magenta"},
    State.INTERRUPTED: {"fg": "red"},
}


def state_of(clone: Summary) -> Styled:
    """Word a clone's state in its colour, with whatever qualifies it in brackets."""
    qualifiers = []
    if clone.stale:
        qualifiers.append("stale")
    if clone.checked and clone.state not in UNFINISHED:  # or it would seem to be of this turn
        qualifiers.append(f"check {clone.checked}")
    if clone.merged:
        qualifiers.append("merged")
    if clone.archived:
        qualifiers.append("archived")
    if clone.resume_at:
        qualifiers.append(f"resumes {ahead(clone.resume_at)}")
    words = f"{clone.state} ({', '.join(qualifiers)})" if qualifiers else clone.state
    return Styled(words, _STATE_STYLES.get(clone.state, {"dim": True}))


def final_outcome(clone: Summary) -> str | None:
    """Return a clone's outcome, unless a later turn is under way."""
    return None if clone.state in UNFINISHED else clone.outcome


def facts(clone: Summary) -> Iterator[tuple[str, object]]:
    """Yield the labels and values that a summary gives."""
    yield "Clone", f"{clone.id} on {clone.node}"
    yield "Title", clone.title
    yield "State", f"{state_of(clone).text}, {ago(clone.updated_at)}"
    yield "Outcome", final_outcome(clone)
    yield "Reason", clone.reason
    yield "Repository", f"{clone.repository} ({clone.agent}, {clone.mode})"
    yield "Model", clone.model
    yield "Schedule", clone.schedule
    yield "Kind", None if clone.kind == Kind.CHANGE else clone.kind
    if clone.group:
        yield "Race", f"{clone.group}, rank {clone.rank}" if clone.rank else clone.group
    yield "Branch", clone.branch
    yield "Changes", clone.changes and describe_changes(clone.changes)
    yield "Pull request", clone.pull_request
    yield "Usage", clone.usage and describe_usage(clone.usage)
    if preview := clone.preview:
        is_amiss = preview.state in (PreviewState.STARTING, PreviewState.FAILED)
        yield "Preview", ". ".join(filter(None, (preview.state, preview.reason)))
        yield "Its output", preview.output.rstrip() if is_amiss else None


def more_facts(clone: Summary, details: Details) -> Iterator[tuple[str, object]]:
    """Yield the labels and values that only `get` gives."""
    yield "Activity", details.activity
    yield "Base", details.base and f"{details.base.ref} at {details.base.commit[:12]}"
    yield "Behind", counted(details.behind, "commit") if details.behind else None
    yield "CI", details.ci and details.ci.in_words
    yield "From", details.from_
    yield "Workspace", details.workspace
    yield "Progress", "\n".join(f"[{'x' if s.done else ' '}] {s.text}" for s in details.progress)
    yield "Task", details.task and without_tag_lines(details.task)
    for message in details.messages:
        text = without_tag_lines(message.said or message.text)
        yield "Message", text + ("" if message.delivered else "\n(not delivered yet)")
    if check := details.check:
        verdict = f"{'passed' if check.passed else 'failed'} on {check.commit[:12]}"
        yield "Check", verdict if check.passed else f"{verdict}\n{check.output.rstrip()}"
    yield "Last report" if clone.state in BUSY else "Report", _report(clone, details)
    yield last_run(details)
    if details.findings is not None:
        lines = list(map(str, details.findings))
        if details.more_findings:
            lines.append(f"and {details.more_findings} more, in `clone report`")
        yield "Findings", "\n".join(lines) or "none"


def last_run(details: Details) -> tuple[str, object]:
    """Return the label and the output of a clone's last `run`."""
    outdated = "\nIts work has changed since." if details.run_outdated else ""
    return "Last run", details.run and f"{details.run}{outdated}"


def _report(clone: Summary, details: Details) -> str | None:
    """Return the report, without the block whose findings are listed below it."""
    is_unread = any(warning.code == Warn.FINDINGS_UNREAD for warning in clone.warnings)
    if details.report is None or details.findings is None or is_unread:
        return details.report
    return without_json_block(details.report) or None
