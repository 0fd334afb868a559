"""`get`: a clone in full, with a page of one of its views."""

import contextlib

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import DiskFull
from shadowclone_hub.clones import log
from shadowclone_hub.clones.attachments import Attachments
from shadowclone_hub.clones.ci import known_ci
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.merges import merge_status
from shadowclone_hub.clones.records import Clone, Delivery
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.clones.states import has_runner
from shadowclone_hub.model.calls import LATEST, Get, View
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.fitting import MOST_MESSAGES, room_for_text
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.morning import without_advice
from shadowclone_hub.model.paging import bad_cursor
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import (
    Detail,
    Details,
    Message,
)
from shadowclone_hub.model.structured import briefly
from shadowclone_hub.node.operations import history, sent_pictures
from shadowclone_hub.node.operations.summaries import reason_of_state, summary_of


async def detail_of(context: NodeContext, call: Get) -> Detail:
    """Describe a clone in full, with one page of the view that the call names."""
    with context.store.db.snapshot():
        clone = context.store.clone(call.id)
        mask = context.masker(clone)
        summary = summary_of(context, clone)
        details = _details(context, clone, mask)
        if _view_of(call) == View.SUMMARY:  # beside a page they would find no room
            unsent = Attachments(context.home, context.store.db).whole(clone.id)
            details = attrs.evolve(
                details,
                findings=_findings(context, clone, mask),
                state_reason=without_advice(reason_of_state(context, clone)) or None,
                attached=tuple(each.name for each in unsent),
            )
        detail = Detail(clone=summary, details=details)
    size = room_for_text(summary)
    view = _view_of(call)
    if view == View.LOG:
        page = log.Log(context.home.logs / clone.id).page(call.cursor, size)
        cursor = page.resume if page.more else None
        detail = attrs.evolve(detail, text=mask(page.text), cursor=cursor, resume=page.resume)
    elif view in (View.TURNS, View.REPORT):
        add_page = history.with_turns if view == View.TURNS else history.with_report
        # The page has the report and the plan, so their starts would only take its room.
        details = attrs.evolve(detail.details, report=None)
        detail = Detail(clone=summary.without_long_questions(), details=details)
        detail = await add_page(context, clone, mask, detail, call.cursor)
    elif view != View.SUMMARY:
        work = await _page_of_work(context, clone, mask, attrs.evolve(call, view=view), size)
        detail = attrs.evolve(
            detail,
            text=work.text,
            cursor=work.cursor,
            image=work.image,
            lists=work.lists,
            entries=work.entries,
        )
    return briefly(detail) if call.brief else detail


async def look_up_old_secrets(context: NodeContext, clone: Clone) -> None:
    """Learn the secrets of a clone from an earlier release, which knew fewer of them."""
    if clone.work.not_secret is not None or clone.conversation.session is None:
        return

    def remember_the_agents() -> None:
        context.remember_secrets(
            clone.id, kind_of(clone.agent).variables(clone.agent, context.environ)
        )

    with contextlib.suppress(OSError, DiskFull):  # the node's own are still masked
        await trio.to_thread.run_sync(remember_the_agents)
        await learn_secrets(context, clone)


def _view_of(call: Get) -> View:
    """Return the view that a call asks for. A cursor alone says which view it continues."""
    if call.view != View.SUMMARY or call.cursor is None:
        return call.view
    if call.cursor == LATEST or log.CURSOR.fullmatch(call.cursor):
        return View.LOG
    if view := workspaces.view_of_cursor(call.cursor):
        return view
    raise bad_cursor()


async def _page_of_work(
    context: NodeContext, clone: Clone, mask: Masker, call: Get, size: int
) -> workspaces.Page:
    if (
        call.view == View.FILE
        and call.path
        and (sent := await sent_pictures.page_of(context, clone, call.path))
    ):
        return sent
    if not clone.work.base.commit:
        raise Refusal(Code.INVALID, "Its source's work has not arrived, so it has no files yet.")
    workspace = context.workspace(clone)
    cursor = call.cursor
    if not (clone.work.set_up and _has_workspace(context, clone)):
        workspace = attrs.evolve(workspace, layout=None)
    since = history.commit_since(context.store, clone, call.since)
    if call.turn:
        since, end = history.commits_of_turn(context.store, clone, call.turn)
        if end:
            ledger = attrs.evolve(workspace.ledger, saved=end)
            workspace = attrs.evolve(workspace, layout=None, ledger=ledger)
    if call.view == View.FILE:
        return await workspaces.file_page(workspace, mask, path=call.path, cursor=cursor, size=size)
    if call.view == View.CHANGES:
        return await workspaces.changes_page(
            workspace, mask, since=since, cursor=cursor, size=size, with_lists=True
        )
    return await workspaces.diff_page(
        workspace, mask, path=call.path, since=since, cursor=cursor, size=size
    )


def _has_workspace(context: NodeContext, clone: Clone) -> bool:
    workspace = context.workspace(clone)
    return workspace.exists and workspace.has_git()


def _activity(clone: Clone) -> str | None:
    if not has_runner(clone):
        return None
    if clone.life.ending:
        return "Saving its work"
    return clone.conversation.activity or "Starting"


def _findings(context: NodeContext, clone: Clone, mask: Masker) -> tuple[Finding, ...] | None:
    findings = context.store.turns.last_findings(clone.id)
    return findings and tuple(
        attrs.evolve(each, path=mask(each.path), text=mask(each.text)) for each in findings
    )


def _details(context: NodeContext, clone: Clone, mask: Masker) -> Details:
    """Mask all of it again, since a value may have become known as a secret after it was stored."""
    path = context.home.workspace(clone.id)
    check = context.store.turns.check_of_tip(clone)
    report = context.store.turns.last_report(clone.id)
    run = clone.work.last_run
    published = clone.publication.published
    return Details(
        task=mask(clone.request.task),
        report=report and mask(report),
        activity=_activity(clone),
        messages=tuple(
            Message(
                text=mask(m.text),
                said=m.said and mask(m.said),
                by=str(m.caller),
                delivered=m.delivery == Delivery.DELIVERED,
                pictures=tuple(sent_pictures.named(m)),
            )
            for m in context.store.latest_messages(clone.id, MOST_MESSAGES)
        ),
        base=clone.work.base if clone.work.base.commit else None,
        check=check and attrs.evolve(check, output=mask(check.output)),
        run=run and attrs.evolve(run, command=mask(run.command), output=mask(run.output)),
        run_outdated=run is not None and clone.work.last_run_on != clone.tip,
        workspace=str(path) if clone.work.layout and path.exists() else None,
        behind=clone.work.behind,
        ci=known_ci(clone),
        merge=merge_status(clone),
        published=None if published is None else published == clone.tip,
        from_=clone.request.source.id if clone.request.source else None,
        progress=clone.conversation.progress,
    )
