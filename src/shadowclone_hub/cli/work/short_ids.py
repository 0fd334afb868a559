"""Ids as a terminal takes them: any start that only one has."""

import re
from collections.abc import Collection

import attrs

from shadowclone_hub.base.text import choices, trimmed
from shadowclone_hub.cli.work.terminal_node import TerminalNode
from shadowclone_hub.model.calls import ARCHIVED, LAST, Get, ListClones
from shadowclone_hub.model.refusal import invalid
from shadowclone_hub.model.results import Detail, Listing

_SHORT_ID = re.compile(r"[a-z0-9]{1,7}")
_SHORT_QUESTION = re.compile(r"q[a-z0-9]{0,5}")
_MOST_NAMED = 8


@attrs.frozen
class ShortIds:
    """Completes ids. What is the start of none is left as it is, for the call to refuse."""

    node: TerminalNode
    # A command that makes many calls keeps to one clone, whichever others start meanwhile.
    _known: dict[str, str] = attrs.field(factory=dict, init=False)

    def complete(self, arguments: dict[str, object]) -> dict[str, object]:
        """Return a call's arguments with whole ids, or refuse a start that several have."""
        whole = dict(arguments)
        node = _plain(whole.get("node")) or None
        if id := _plain(whole.get("id")):
            whole["id"] = id = self.clone(id, node)
        if source := _plain(whole.get("from")):
            whole["from"] = self.clone(source)  # `node` is where the new clone goes
        if id and _SHORT_QUESTION.fullmatch(question := _plain(whole.get("question"))):
            detail = self.node.call(Get(id=id, node=node, brief=True))
            assert isinstance(detail, Detail)
            whole["question"] = only_match(question, [each.id for each in detail.clone.questions])
        return whole

    def clone(self, typed: str, node: str | None = None) -> str:
        """Return the id that begins so, among the clones of every node, archived ones too."""
        start = _plain(typed)
        if start == LAST or not _SHORT_ID.fullmatch(start):
            return start
        if start not in self._known:
            self._known[start] = only_match(start, self._search(start, node))
        return self._known[start]

    def _search(self, start: str, node: str | None) -> set[str]:
        ids: set[str] = set()
        for state in (None, ARCHIVED):
            call = ListClones(search=start, state=state, node=node)
            while True:
                page = self.node.call(call)
                assert isinstance(page, Listing)
                ids.update(clone.id for clone in page.clones)
                if page.cursor is None:
                    break
                call = attrs.evolve(call, cursor=page.cursor)
        return ids


def _plain(typed: object) -> str:
    return trimmed(str(typed or "")).lower()


def only_match(start: str, ids: Collection[str]) -> str:
    """Return the one id that begins so, or `start` if none does. Refuse if several do."""
    matches = sorted(id for id in ids if id.startswith(start))
    if len(matches) > 1:
        raise invalid(
            f"{len(matches)} ids begin with {start}, such as {choices(matches[:_MOST_NAMED])}. "
            "Type more of it."
        )
    return matches[0] if matches else start
