"""Results as text for a model. It says what to do next.

It has all that the JSON form does, but for the output of a check or a preview that is well.
"""

import functools
from collections.abc import Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.mcp.advice import after_preview, ask_the_owner, next_step
from shadowclone_hub.mcp.render_schedules import listed_schedules, written_schedule
from shadowclone_hub.mcp.render_sessions import one_session, session_list
from shadowclone_hub.model.calls import MAX_WAIT_SECONDS, Answer
from shadowclone_hub.model.fitting import fitted, fitted_race
from shadowclone_hub.model.morning import describe_totals
from shadowclone_hub.model.notices import notice
from shadowclone_hub.model.previews import PreviewState
from shadowclone_hub.model.quoting import notice_of_data, quote_data
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import (
    UNFINISHED,
    Detail,
    Details,
    Listing,
    NodeInfo,
    Quota,
    Result,
    Scheduled,
    SessionDetail,
    SessionList,
    Summary,
    Written,
    describe_changes,
    describe_usage,
)


def render(result: Result | Refusal) -> str:
    """Write a result or a refusal as text, with every clone's words quoted as data."""
    match result:
        case Refusal():
            return _refusal(result)
        case Listing():
            parts = _listing(result)
        case Detail():
            parts = _detail(fitted(result))
        case Written():
            parts = _written(result)
        case Scheduled():
            parts = written_schedule(result)
        case SessionList():
            parts = session_list(result)
        case SessionDetail():
            parts = one_session(result)
    return "\n\n".join((notice(result), *parts))


def _refusal(refusal: Refusal) -> str:
    request = f" (request_id {one_line(refusal.request_id)})" if refusal.request_id else ""
    text = f"Error {refusal.code}{request}: {refusal.message}"
    if sentence := notice_of_data(refusal.message):
        text += f"\n{sentence}"
    if refusal.confirm is None:
        return text
    return (
        f"{text}\n\nNext: tell the owner this, and ask them first. Only if they agree, make the "
        f'same call again with confirm "{refusal.confirm}".'
    )


def _listing(listing: Listing) -> Iterator[str]:
    if listing.since:
        yield describe_totals(listing)
    yield from map(_short_row if listing.since else _row, listing.clones)
    if not listing.clones:
        yield "No clones."
    if listing.cursor:
        yield f"More clones: list again with cursor {listing.cursor}"
    yield from listed_schedules(listing)
    yield "Nodes:\n" + quote_data("\n".join(map(_row, listing.nodes)))
    if listing.more_nodes:
        yield f"{listing.more_nodes} more nodes; list with `node` shows any of them."
    if any(clone.rank for clone in listing.clones):
        yield (
            "In a race, rank 1 is the smallest change that passed the check, if any did. An agent "
            "can edit the tests, so compare the diffs before you recommend one."
        )
    asking = [clone for clone in listing.clones if clone.allows(Answer)]
    if asking:
        yield f"Next: {ask_the_owner(asking)} If one is [cut], get that clone first."
    elif not listing.clones and not any(node.repositories for node in listing.nodes):
        yield "Next: the owner adds a repository with `shadowclone-hub repo add PATH`."


@functools.lru_cache(maxsize=256)
def _row(row: Summary | NodeInfo) -> str:
    """Write one clone or node of `list`. It is cached, since few rows change between two calls."""
    return _clone(row) if isinstance(row, Summary) else _node(row)


@functools.lru_cache(maxsize=256)
def _short_row(clone: Summary) -> str:
    """Write a clone for `since`: what came of it, and not how it is set up."""
    lines = _labelled(
        title=f"{clone.title} ({clone.repository})",
        group=clone.group,
        outcome=clone.outcome,
        reason=clone.reason,
        pull_request=clone.pull_request,
        usage=describe_usage(clone.usage) if clone.usage else None,
    )
    return f"{_heading(clone)}\n" + quote_data("\n".join((*lines, *_questions(clone))))


def _questions(clone: Summary) -> Iterator[str]:
    for question in clone.questions:
        options = f" (options: {' | '.join(question.options)})" if question.options else ""
        yield f"{question.kind} {question.id}{options}:\n{question.text}"


def _detail(detail: Detail) -> Iterator[str]:
    yield _clone(detail.clone, *_details(detail.details), report=detail.details.report)
    if detail.text is not None and not detail.image:
        yield quote_data(detail.text)
    if image := detail.image:
        yield f"The picture is attached: {image.media_type}, {image.width}x{image.height}."
    if detail.cursor:
        yield f"More text: get again with cursor {detail.cursor}"
    elif detail.resume:
        yield f"The log ends here for now; it will go on at cursor {detail.resume}"
    yield f"Next: {next_step(detail.clone, detail)}"


def _written(written: Written) -> Iterator[str]:
    if written.url and written.expires_at:
        yield _clone(written.clone)
        yield f"url: {written.url}\nexpires_at: {format_time(written.expires_at)}"
        yield f"Next: {after_preview(written.clone)}"
        return
    if len(written.clones) == 1:
        yield _clone(written.clone)
        yield f"Next: {next_step(written.clone)}"
        return
    for clone in fitted_race(written):
        yield _clone(written.clone if clone.id == written.clone.id else clone)
    yield (
        f"Next: these race each other. list with their group as search and wait {MAX_WAIT_SECONDS} "
        "returns when one asks or ends. Once all have ended, the repository's check ranks them."
    )


def _clone(clone: Summary, *more: str, report: str | None = None) -> str:
    """Write a clone's heading, and below it its report, its fields and `more` as quoted data."""
    is_in_report = report is not None and report.startswith((clone.outcome or "").rstrip("…"))
    lines = [
        *_labelled(title=clone.title, outcome=None if is_in_report else clone.outcome),
        *_labelled(report=report and f"{report}\n", repository=clone.repository),
        f"agent: {clone.agent}, {clone.mode}; kind: {clone.kind}",
        *_labelled(
            model=clone.model,
            usage=describe_usage(clone.usage) if clone.usage else None,
            group=clone.group,
            schedule=clone.schedule,
            branch=clone.branch,
            commit=clone.commit,
            changes=describe_changes(clone.changes) if clone.changes else None,
            pull_request=clone.pull_request,
            reason=clone.reason,
            warnings=", ".join(warning.code for warning in clone.warnings),
            actions=", ".join(clone.actions),
        ),
    ]
    if preview := clone.preview:
        lines.append(f"preview: {preview.state}. {preview.reason or ''}".rstrip())
        if preview.state in (PreviewState.STARTING, PreviewState.FAILED):
            lines += _labelled(preview_output=preview.output)
    lines += _questions(clone)
    return f"{_heading(clone)}\n" + quote_data("\n".join((*lines, *more)))


def _heading(clone: Summary) -> str:
    """Word the line above a clone, which holds none of its words and so is not quoted."""
    facts = [clone.state, format_time(clone.updated_at)]
    if clone.checked:
        which = "last check" if clone.state in UNFINISHED else "check"
        facts.append(f"{which} {clone.checked}")
    if clone.publish_due:
        facts.append("being published")
    if clone.merged:
        facts.append("merged")
    if clone.archived:
        facts.append("archived")
    if clone.rank:
        facts.append(f"rank {clone.rank} in its race")
    if clone.resume_at:
        facts.append(f"resumes by itself at {format_time(clone.resume_at)}")
    heading = f"Clone {clone.id} on {clone.node}: {', '.join(facts)}"
    if clone.stale:
        heading += " (stale: its node is offline, and this is the last that was heard)"
    return heading


def _details(details: Details) -> Iterator[str]:
    yield from _labelled(
        activity=details.activity,
        base=f"{details.base.ref} at {details.base.commit}" if details.base else None,
        behind=f"{counted(details.behind, 'commit')} of its base" if details.behind else None,
        merge=f"{details.merge.state}, into {details.merge.branch}" if details.merge else None,
        ci=details.ci.in_words if details.ci else None,
        **{"from": details.from_},
        workspace=details.workspace,
    )
    if details.progress:
        yield "progress:"
        yield from (f"[{'x' if step.done else ' '}] {step.text}" for step in details.progress)
    if details.findings is not None:
        yield "findings:" if details.findings else "findings: none"
        yield from map(str, details.findings)
    if details.more_findings:
        yield f"and {details.more_findings} more, in the view report"
    yield from _labelled(task=details.task)
    for message in details.messages:
        delivery = "delivered" if message.delivered else "not delivered yet"
        yield f"message from {message.by} ({delivery}): {message.text}"
        yield from _labelled(**{"its pictures, for view file": ", ".join(message.pictures)})
    yield from _labelled(**{"attached for the next send": ", ".join(details.attached)})
    if details.run:
        when = ", before its work changed" if details.run_outdated else ""
        yield f"last run{when}: {details.run}"
    if check := details.check:
        output = f":\n{check.output}" if check.output and not check.passed else ""
        yield f"check {'passed' if check.passed else 'failed'} on {check.commit}{output}"


def _labelled(**fields: str | None) -> list[str]:
    """Write a line "name: text" for each field that has a text."""
    return [f"{label}: {text}" for label, text in fields.items() if text]


def _node(node: NodeInfo) -> str:
    seen = format_time(node.last_seen) if node.last_seen else "never"
    return "; ".join(
        [
            f"{node.name}: {'online' if node.online else 'offline'}, last seen {seen}, "
            f"{node.free_slots} free slots",
            f"repositories: {', '.join(node.repositories) or 'none'}",
            f"agents: {', '.join(node.agents) or 'none'}",
            *map(_quota, node.quota),
        ]
    )


def _quota(quota: Quota) -> str:
    used = "unknown" if quota.used_percent is None else f"{quota.used_percent:g}% used"
    reset = f", resets at {format_time(quota.resets_at)}" if quota.resets_at else ""
    return f"quota of {quota.agent}: {used}{reset}"
