"""What this machine says of itself and its clones, and when that has changed."""

import time

from shadowclone_hub.base.version import VERSION
from shadowclone_hub.base.wakeups import SLOW_POLL_SECONDS
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.scheduler import why_queued
from shadowclone_hub.clones.schedules import Schedules
from shadowclone_hub.model.calls import ARCHIVED, ListClones
from shadowclone_hub.model.morning import told
from shadowclone_hub.model.names import choose_repository
from shadowclone_hub.model.node import MOST_REPORTED_CLONES, Report
from shadowclone_hub.model.paging import matches, page, parse_cursor, position
from shadowclone_hub.model.results import Listing, NodeInfo, NodeStatus, State, Summary
from shadowclone_hub.model.schedule_pages import for_clones, with_schedules
from shadowclone_hub.model.since import parse_since
from shadowclone_hub.model.totals import (
    calls_counted,
    figures_of,
    last_active,
    milliseconds,
    with_totals,
)
from shadowclone_hub.node.operations.summaries import summary_of


def _repository_of(call: ListClones, report: Report) -> str | None:
    """Return the whole name, casefolded, of the repository to which a `list` is narrowed."""
    if call.repository is None:
        return None
    known = {*report.status.repositories, *(c.repository for c in report.clones.values())}
    return choose_repository(call.repository, known).casefold()


class Reporter:
    """Keeps the last report, and rebuilds only the summaries that have changed."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._report = Report("", NodeStatus(), {})
        self._version: object = None
        self._made_from: dict[str, object] = {}  # all that each summary depends on
        self._with_archived = False  # there may be thousands, so not until someone asks

    def report(self, *, needs_archived: bool = True) -> Report:
        """Return the present report, which is the same object until something changes."""
        self._with_archived |= needs_archived
        db = self._context.store.db
        # Time counts too, since an agent may have been installed or a quota may have reset.
        version = db.version(), time.monotonic() // SLOW_POLL_SECONDS, self._with_archived
        if version != self._version:
            with db.snapshot():
                report = self._new_report()
            self._report = self._report if report == self._report else report
            self._version = version
        return self._report

    def summary(self, id: str) -> Summary:
        store = self._context.store
        with store.db.snapshot():
            return summary_of(self._context, store.clone(id))

    def matching(self, call: ListClones) -> list[Summary]:
        """Return the clones that pass the filters of a `list`."""
        report = self.report(needs_archived=call.state == ARCHIVED or bool(call.since))
        clones = [clone for clone in report.clones.values() if matches(call, clone)]
        wanted = _repository_of(call, report)
        return [clone for clone in clones if wanted in (None, clone.repository.casefold())]

    def listing(self, call: ListClones) -> Listing:
        """Return one page of a `list` of this machine alone."""
        report = self.report(needs_archived=call.state == ARCHIVED)
        after = parse_cursor(for_clones(call).cursor)
        since = parse_since(call.since, self._context.store.clock()) if call.since else None
        recent = [c for c in self.matching(call) if last_active(c) >= milliseconds(since)]
        clones = sorted((c for c in recent if position(c) > after), key=position)
        node = NodeInfo(
            name=report.name,
            online=True,
            last_seen=self._context.store.clock(),
            repositories=report.status.repositories,
            agents=report.status.agents,
            free_slots=report.status.free_slots,
            quota=report.status.quota,
        )
        rows = (told(clone.brief()) if since else clone.brief() for clone in clones)
        counted = (clone for each in calls_counted(call) for clone in self.matching(each))
        figures = figures_of(counted, milliseconds(since))
        listing = with_totals(page(rows, lambda _: [node], 1), call, since, figures)
        return with_schedules(listing, call, report.status.schedules, _repository_of(call, report))

    def _new_report(self) -> Report:
        store = self._context.store
        registry = self._context.registry
        settings = store.settings()
        repositories = registry.repositories()
        active = dict(store.active())
        busy = sum(state != State.WAITING for state in active.values())
        agents = tuple(agent.name for agent in registry.installed_agents())
        is_any_queued = State.QUEUED in active.values()
        queue_cause = (why_queued(self._context), agents) if is_any_queued else None
        shared = (settings.name, repositories)  # a summary's actions and warnings follow these
        revisions = store.revisions(MOST_REPORTED_CLONES, with_archived=self._with_archived)
        made_from: dict[str, object] = {
            id: (revision, shared, queue_cause if active.get(id) == State.QUEUED else None)
            for id, revision in revisions.items()
        }
        clones = {
            id: self._report.clones[id] if self._made_from.get(id) == facts else self.summary(id)
            for id, facts in made_from.items()
        }
        now = store.clock()
        status = NodeStatus(
            version=VERSION,
            schedules=tuple(
                each.info(settings.name) for each in Schedules(store.db, store.clock).standing()
            ),
            repositories=tuple(repository.name for repository in repositories),
            agents=agents,
            free_slots=0 if settings.is_ending else max(settings.max_clones - busy, 0),
            is_ending=settings.is_ending,
            quota=tuple(
                each for each in store.quota() if not each.resets_at or each.resets_at > now
            ),
        )
        self._made_from = made_from
        return Report(settings.name, status, clones)
