"""Results as text for a model. It says all that the JSON form does, and what to do next."""

import functools
from collections.abc import Iterator, Sequence

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.model.calls import (
    CLONE_TOOL,
    MAX_WAIT_SECONDS,
    Answer,
    Archive,
    Publish,
    Send,
    Stop,
    Write,
)
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import (
    BUSY,
    Detail,
    Details,
    Listing,
    NodeInfo,
    QuestionKind,
    Quota,
    Result,
    SessionList,
    State,
    Summary,
    Written,
    describe_changes,
)
from shadowclone_hub.model.structured import fitted, fitted_race, fitted_sessions, notice

_HOW_TO_ANSWER: dict[str, str] = {
    QuestionKind.PERMISSION: "quote the whole permission to the owner, word for word, and ask: "
    "allow, always or deny",
    QuestionKind.PLAN: "show the owner the whole plan, and ask: approve, or what to change",
    QuestionKind.QUESTION: "show the owner the question",
}


def render(result: Result | Refusal) -> str:
    match result:
        case Refusal():
            return _refusal(result)
        case Listing():
            parts = _listing(result)
        case Detail():
            parts = _detail(fitted(result))
        case Written():
            parts = _written(result)
        case SessionList():
            parts = _sessions(result)
    return "\n\n".join((notice(result), *parts))


def _refusal(refusal: Refusal) -> str:
    request = f" (request_id {one_line(refusal.request_id)})" if refusal.request_id else ""
    text = f"Error {refusal.code}{request}: {refusal.message}"
    if refusal.confirm is None:
        return text
    return (
        f"{text}\n\nNext: tell the owner this, and ask them first. Only if they agree, make the "
        f'same call again with confirm "{refusal.confirm}".'
    )


def _listing(listing: Listing) -> Iterator[str]:
    yield from map(_row, listing.clones) if listing.clones else ["No clones."]
    if listing.cursor:
        yield f"More clones: list again with cursor {listing.cursor}"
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
        yield f"Next: {_ask_the_owner(asking)} If one is [cut], get that clone first."
    elif not listing.clones and not any(node.repositories for node in listing.nodes):
        yield "Next: the owner adds a repository with `shadowclone-hub repo add PATH`."


@functools.lru_cache(maxsize=256)
def _row(row: Summary | NodeInfo) -> str:
    """Remembered, because between two calls of `list` few of its rows change."""
    return _clone(row) if isinstance(row, Summary) else _node(row)


def _detail(detail: Detail) -> Iterator[str]:
    yield _clone(detail.clone, *_details(detail.details))
    if detail.text is not None and not detail.image:
        yield quote_data(detail.text)
    if image := detail.image:
        yield f"The picture is attached: {image.media_type}, {image.width}x{image.height}."
    if detail.cursor:
        yield f"More text: get again with cursor {detail.cursor}"
    elif detail.resume:
        yield f"The log ends here for now; it will go on at cursor {detail.resume}"
    yield f"Next: {_next_step(detail.clone, detail)}"


def _written(written: Written) -> Iterator[str]:
    if len(written.clones) == 1:
        yield _clone(written.clone)
        yield f"Next: {_next_step(written.clone)}"
        return
    for clone in fitted_race(written):
        yield _clone(written.clone if clone.id == written.clone.id else clone)
    yield (
        f"Next: these race each other. list with their group as search and wait {MAX_WAIT_SECONDS} "
        "returns when one asks or ends. Once all have ended, the repository's check ranks them."
    )


def _sessions(found: SessionList) -> Iterator[str]:
    if not found.sessions:
        yield (
            "No desk sessions in the last week. They are listed only for a repository that the "
            "owner added with `shadowclone-hub repo add PATH --sessions`."
        )
        return
    yield quote_data(
        "\n".join(
            f"{each.id} on {each.node}, {each.repository}, {each.agent}, "
            f"{format_time(each.updated_at)}: {each.title}"
            for each in fitted_sessions(found)
        )
    )
    yield (
        f"Next: {CLONE_TOOL} start with `from` set to an id, its `node` and a `task` goes on from "
        "that conversation and the checkout's uncommitted changes. The session stays as it is."
    )


def _clone(clone: Summary, *more: str) -> str:
    marks = [
        clone.state,
        format_time(clone.updated_at),
        *["merged"] * clone.merged,
        *["archived"] * clone.archived,
        *([f"rank {clone.rank} in its race"] if clone.rank else []),
        *([f"resumes by itself at {format_time(clone.resume_at)}"] if clone.resume_at else []),
    ]
    stale = " (stale: its node is offline, and this is the last that was heard)" * clone.stale
    lines = [
        *_labelled(title=clone.title, repository=clone.repository),
        f"agent: {clone.agent}, {clone.mode}; kind: {clone.kind}",
        *_labelled(
            group=clone.group,
            branch=clone.branch,
            changes=describe_changes(clone.changes) if clone.changes else None,
            pull_request=clone.pull_request,
            reason=clone.reason,
            warnings=", ".join(warning.code for warning in clone.warnings),
            actions=", ".join(clone.actions),
        ),
    ]
    for question in clone.questions:
        options = f" (options: {' | '.join(question.options)})" if question.options else ""
        lines.append(f"{question.kind} {question.id}{options}:\n{question.text}")
    heading = f"Clone {clone.id} on {clone.node}: {', '.join(marks)}{stale}"
    return f"{heading}\n" + quote_data("\n".join((*lines, *more)))


def _details(of: Details) -> Iterator[str]:
    yield from _labelled(
        activity=of.activity,
        base=f"{of.base.ref} at {of.base.commit}" if of.base else None,
        behind=f"{counted(of.behind, 'commit')} of its base" if of.behind else None,
        **{"from": of.from_},
        workspace=of.workspace,
    )
    if usage := of.usage:
        cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}"
        yield f"usage: {usage.input_tokens} tokens in, {usage.output_tokens} out{cost}"
    if of.progress:
        yield "progress:"
        yield from (f"[{'x' if step.done else ' '}] {step.text}" for step in of.progress)
    yield from _labelled(task=of.task)
    for message in of.messages:
        delivery = "delivered" if message.delivered else "not delivered yet"
        yield f"message from {message.by} ({delivery}): {message.text}"
    if check := of.check:
        output = f":\n{check.output}" if check.output else ""
        yield f"check {'passed' if check.passed else 'failed'} on {check.commit}{output}"
    yield from _labelled(report=of.report)


def _labelled(**fields: str | None) -> list[str]:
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


def _ask_the_owner(clones: Sequence[Summary]) -> str:
    kinds = {question.kind for clone in clones for question in clone.questions}
    steps = [how for kind, how in _HOW_TO_ANSWER.items() if kind in kinds]
    asking = "; ".join(steps) or _HOW_TO_ANSWER[QuestionKind.QUESTION]
    return f"{asking}. Pass on what they say with {CLONE_TOOL} answer."


def _changed_nothing(clone: Summary) -> bool:
    return clone.changes is not None and not clone.changes.files


def _next_step(clone: Summary, shown: Detail | None = None) -> str:
    """Say what to do about a clone. `shown` is the result, if this is a `get`."""
    if clone.stale:
        return "tell the owner that its node is offline. No write works until it is back."
    if clone.state in BUSY:
        return f"get with wait {MAX_WAIT_SECONDS} returns when it needs the owner or ends."
    if clone.allows(Answer):
        return _ask_the_owner([clone])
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
    if clone.kind == Kind.QUESTION:
        where = "its report" if shown and not shown.brief else "its report, which get shows,"
        return f"{where} is the answer", [(Send, "asks more, and with kind change lets it edit")]
    if _changed_nothing(clone):
        return "it changed nothing", [(Send, "gives it more to do"), (Archive, "puts it away")]

    writes = [(Send, "gives it more to do")]
    if shown and shown.details.behind:
        writes.append((Send, "with `base` merges in the commits that it is behind"))
    if clone.state == State.DONE and not clone.pull_request:
        writes.append((Publish, "opens a pull request, if the owner asks"))
    if shown and (shown.text is not None or shown.image):
        return "tell the owner what it did", writes
    return "get with view changes or diff shows its work", writes
