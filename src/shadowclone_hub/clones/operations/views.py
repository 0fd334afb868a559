"""Clones' records as the tools show them."""

import attrs
import trio

from shadowclone_hub.base.home import Home
from shadowclone_hub.clones.environment import masker_for
from shadowclone_hub.clones.store import log
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.records import Clone, Delivery
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.tools.calls import LATEST, Get, View
from shadowclone_hub.tools.masking import Masker
from shadowclone_hub.tools.paging import bad_cursor
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import Detail, Message, Particulars, Question, Summary
from shadowclone_hub.tools.structured import MOST_MESSAGES, room_for_text
from shadowclone_hub.workspaces import diff

_DIFF_SECONDS = 45


def summary_of(store: Store, clone: Clone, node: str) -> Summary:
    # It names files, and a clone chooses their names.
    unsaved = clone.unsaved and masker_for(clone.agent, clone.repository)(clone.unsaved)
    return Summary(
        id=clone.id,
        node=node,
        repository=clone.repository.name,
        title=clone.title,
        agent=clone.agent.name,
        mode=clone.repository.mode,
        state=clone.state,
        reason=" ".join(filter(None, (unsaved, clone.reason))) or None,
        branch=clone.branch,
        pull_request=clone.pull_request,
        updated_at=clone.updated_at,
        questions=tuple(
            Question(id=each.id, kind=each.kind, text=each.text, options=each.options)
            for each in store.unanswered(clone.id)
        ),
    )


async def detail_of(home: Home, store: Store, call: Get) -> Detail:
    with store.db.snapshot():
        clone = store.clone(call.id)
        summary, mask = (
            summary_of(store, clone, store.settings().name),
            masker_for(clone.agent, clone.repository),
        )
        detail = Detail(clone=summary, particulars=_particulars(home, store, clone, mask))
    size = room_for_text(summary)
    match _view(call):
        case View.LOG:
            page = log.Log(home.logs / clone.id).page(call.cursor, size)
            cursor = page.resume if page.more else None
            return attrs.evolve(detail, text=page.text, cursor=cursor, resume=page.resume)
        case View.DIFF:
            with trio.move_on_after(_DIFF_SECONDS):
                sandbox = Sandbox(home, clone)
                text, cursor = await diff.diff_page(sandbox, mask, call.path, call.cursor, size)
                return attrs.evolve(detail, text=text, cursor=cursor)
            raise Refusal(Code.LIMIT, f"The diff took over {_DIFF_SECONDS} s. Try again later.")
    return detail


def _view(call: Get) -> View:
    """A cursor says which view it continues."""
    if call.view != View.SUMMARY or call.cursor is None:
        return call.view
    if call.cursor == LATEST or log.CURSOR.fullmatch(call.cursor):
        return View.LOG
    if diff.CURSOR.fullmatch(call.cursor):
        return View.DIFF
    raise bad_cursor()


def _particulars(home: Home, store: Store, clone: Clone, mask: Masker) -> Particulars:
    return Particulars(
        task=mask(clone.task),
        report=clone.report,
        activity=clone.activity,
        messages=tuple(
            Message(text=mask(m.text), by=str(m.caller), delivered=m.delivery == Delivery.DELIVERED)
            for m in store.latest_messages(clone.id, MOST_MESSAGES)
        ),
        base=clone.base,
        check=clone.last_check,
        usage=clone.usage,
        workspace=str(home.workspace(clone.id)) if clone.workspace else None,
    )
