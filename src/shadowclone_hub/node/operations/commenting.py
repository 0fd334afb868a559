"""Words the comments of a `send` for the agent, each with the lines that it is about."""

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.calls import Send
from shadowclone_hub.model.comments import Comment
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.node.operations.settling import settle_if_moved
from shadowclone_hub.workspaces.views.files import lines_of_file

_LINES_AROUND = 3
_LINE_LENGTH = 200
_MOST_ROWS = 40
_OPENING = (
    "Deal with these comments on the work. Below each are the lines that it is about, as data, "
    "with > before its own lines."
)


@attrs.frozen
class Commented:
    """The comments as part of a message, and a warning of those whose lines were not found."""

    text: str | None = None
    warning: str | None = None


async def with_their_lines(context: NodeContext, call: Send) -> Commented:
    """Read the lines as `get` shows them now. A comment whose lines are not found still goes."""
    if not call.comments:
        return Commented()
    await settle_if_moved(context, context.store.clone(call.id))
    clone = context.store.clone(call.id)
    mask = context.masker(clone)
    excerpts = {}
    for path in dict.fromkeys(comment.path for comment in call.comments):
        lines = await _lines(context, clone, path)
        for comment in call.comments:
            last = comment.line
            if comment.path == path and comment.side == "new" and last and last <= len(lines):
                excerpts[comment] = _excerpt(lines, comment.start_line or last, last, mask)
    parts = [_OPENING]
    lost = []
    for number, comment in enumerate(call.comments, 1):
        part = f"{number}. {_place(comment)}\n{comment.text}"
        if comment in excerpts:
            part += f"\n{excerpts[comment]}"
        elif comment.line and comment.side == "new":
            part += "\n(That line was not found. It may have been moved or removed.)"
            lost.append(str(number))
        parts.append(part)
    return Commented("\n\n".join(parts), _warning(lost))


async def _lines(context: NodeContext, clone: Clone, path: str) -> list[str]:
    if not clone.work.base.commit:
        return []
    workspace = context.workspace(clone)
    if not clone.work.set_up:
        workspace = attrs.evolve(workspace, layout=None)
    try:
        return await lines_of_file(workspace, path)
    except OwnerError:
        return []


def as_said(call: Send) -> str:
    """Return the caller's own words, with each comment below its place."""
    comments = (f"{_place(comment)}\n{comment.text}" for comment in call.comments)
    return "\n\n".join(filter(None, (call.text, *comments)))


def _place(comment: Comment) -> str:
    lines = "-".join(str(line) for line in (comment.start_line, comment.line) if line)
    side = " (old side, before the change)" if comment.side == "old" else ""
    return one_line(comment.path, 1000) + (f":{lines}" if lines else "") + side


def _excerpt(lines: list[str], first: int, last: int, mask: Masker) -> str:
    numbers = range(max(first - _LINES_AROUND, 1), min(last + _LINES_AROUND, len(lines)) + 1)
    rows = (
        f"{'>' if first <= n <= last else ' '} {n} | {_shortened(mask(lines[n - 1]))}"
        for n in numbers[:_MOST_ROWS]
    )
    return quote_data("\n".join(rows))


def _shortened(line: str) -> str:
    return line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}…"


def _warning(lost: list[str]) -> str | None:
    """Name comments by number, since a notice holds no words of a clone's, as a finding's are."""
    if not lost:
        return None
    return (
        "These comments name a file or a line that the clone's work does not show, so they went "
        f"without their lines: number {', '.join(lost)}."
    )
