"""What this machine says of itself and its clones, and when that has changed."""

import time

from shadowclone_hub.base.version import VERSION
from shadowclone_hub.base.wakeups import SLOW_POLL_SECONDS
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.model.calls import ListClones
from shadowclone_hub.model.names import choose_repository
from shadowclone_hub.model.node import MOST_REPORTED_CLONES, Report
from shadowclone_hub.model.paging import matches, page, parse_cursor, position
from shadowclone_hub.model.results import Listing, NodeInfo, NodeStatus, State, Summary
from shadowclone_hub.node.operations.views import summary_of


class Reporter:
    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._report = Report("", NodeStatus(), {})
        self._version: object = None
        self._revisions: dict[str, int] = {}

    def report(self) -> Report:
        db = self._context.store.db
        # Time counts too, since an agent may have been installed or a quota may have reset.
        version = db.version(), time.monotonic() // SLOW_POLL_SECONDS
        if version != self._version:
            with db.snapshot():
                report = self._new_report()
            self._report = self._report if report == self._report else report
            self._version = version
        return self._report

    def summary(self, id: str) -> Summary:
        store = self._context.store
        with store.db.snapshot():
            return summary_of(self._context, store.clone(id), store.settings().name)

    def matching(self, call: ListClones) -> list[Summary]:
        report = self.report()
        clones = [clone for clone in report.clones.values() if matches(call, clone)]
        if call.repository is None:
            return clones
        known = {*report.status.repositories, *(c.repository for c in report.clones.values())}
        wanted = choose_repository(call.repository, known).casefold()
        return [clone for clone in clones if clone.repository.casefold() == wanted]

    def listing(self, call: ListClones) -> Listing:
        report, after = self.report(), parse_cursor(call.cursor)
        clones = sorted((c for c in self.matching(call) if position(c) > after), key=position)
        node = NodeInfo(
            name=report.name,
            online=True,
            last_seen=self._context.store.clock(),
            repositories=report.status.repositories,
            agents=report.status.agents,
            free_slots=report.status.free_slots,
            quota=report.status.quota,
        )
        return page((clone.brief() for clone in clones), lambda _: [node], 1)

    def _new_report(self) -> Report:
        store, registry = self._context.store, self._context.registry
        settings, now = store.settings(), store.clock()
        known = self._revisions if settings.name == self._report.name else {}
        revisions = store.revisions(MOST_REPORTED_CLONES)
        clones = {
            id: self._report.clones[id] if known.get(id) == revision else self.summary(id)
            for id, revision in revisions.items()
        }
        busy = sum(state != State.WAITING for _, state in store.active())
        status = NodeStatus(
            version=VERSION,
            repositories=tuple(repository.name for repository in registry.repositories()),
            agents=tuple(agent.name for agent in registry.installed_agents()),
            free_slots=max(settings.max_clones - busy, 0),
            quota=tuple(q for q in store.quota() if q.resets_at is None or q.resets_at > now),
        )
        self._revisions = revisions
        return Report(settings.name, status, clones)
