"""Cuts the long parts of a result until the whole of it fits what a client shows."""

import attrs

from shadowclone_hub.base.data import converter
from shadowclone_hub.model.results import (
    SEE_REPORT,
    Detail,
    Details,
    SessionInfo,
    SessionList,
    Summary,
    Written,
)
from shadowclone_hub.model.sizes import (
    RESULT_SIZE,
    clip,
    fair_share,
    leading,
    size_as_data,
    size_of,
)

MOST_MESSAGES = 10
_SHORT_TITLE_SIZE = 200
_TEXT_SIZE = 20_000
# Kept free of a page of text, for the short fields and a glimpse of the long ones.
_DETAILS_SIZE = 6000


def room_for_text(clone: Summary) -> int:
    """Return the size of one page of a log, a diff or a file, beside this clone."""
    return min(_TEXT_SIZE, RESULT_SIZE - _DETAILS_SIZE - clone.size)


def fitted(detail: Detail) -> Detail:
    """Cut the long fields of a `get` until the whole fits."""
    text = detail.text and clip(detail.text, room_for_text(detail.clone))
    whole = attrs.evolve(detail.details, messages=detail.details.messages[-MOST_MESSAGES:])
    room_for_data = room_for_text(detail.clone) - size_of(text)
    lists = detail.lists and detail.lists.within(room_for_data)
    room_for_data -= size_as_data(lists)
    turns = detail.turns and leading(detail.turns, room_for_data)
    entries = detail.entries and leading(detail.entries, room_for_data)
    whole = _with_findings_within(whole, (room_for_data - size_as_data(turns)) * 3 // 4)
    page_size = size_of(text) + size_as_data(lists) + size_as_data(turns) + size_as_data(entries)
    bare = converter.unstructure(_clipped(whole, 0))
    room = RESULT_SIZE - detail.clone.size - page_size - size_of(bare)
    long_fields = [whole.task, whole.report, whole.check and whole.check.output]
    long_fields += [whole.run.command, whole.run.output] if whole.run else []
    long_fields += [text for message in whole.messages for text in (message.text, message.said)]
    sizes = [size_of(clip(field, RESULT_SIZE)) for field in long_fields if field]
    details = _clipped(whole, fair_share(sizes, room))
    return attrs.evolve(
        detail, text=text, lists=lists, turns=turns, entries=entries, details=details
    )


def fitted_race(written: Written) -> tuple[Summary, ...]:
    """Return a write's `clones`, without their long fields if those do not fit beside `clone`."""
    room = RESULT_SIZE - written.clone.size
    if sum(clone.size for clone in written.clones) <= room:
        return written.clones
    return tuple(
        attrs.evolve(
            clone,
            questions=(),
            reason=None,
            outcome=None,
            warnings=(),
            preview=clone.preview and clone.preview.brief(),
            repository=clip(clone.repository, _SHORT_TITLE_SIZE),
            title=clip(clone.title, _SHORT_TITLE_SIZE),
        )
        for clone in written.clones
    )


def fitted_sessions(found: SessionList) -> tuple[SessionInfo, ...]:
    """Return the first sessions that fit in a result."""
    return leading(found.sessions, RESULT_SIZE)


def _with_findings_within(details: Details, size: int) -> Details:
    if not details.findings:
        return details
    shown = leading(details.findings, size)
    more = details.more_findings + len(details.findings) - len(shown)
    return attrs.evolve(details, findings=shown, more_findings=more)


def _clipped(whole: Details, size: int) -> Details:
    """Cut each long field to `size`."""
    return attrs.evolve(
        whole,
        task=whole.task and clip(whole.task, size),
        report=whole.report and clip(whole.report, size, SEE_REPORT),
        check=whole.check and attrs.evolve(whole.check, output=clip(whole.check.output, size)),
        run=whole.run and whole.run.within(size),
        messages=tuple(
            attrs.evolve(each, text=clip(each.text, size), said=each.said and clip(each.said, size))
            for each in whole.messages
        ),
    )
