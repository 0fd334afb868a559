"""`list`, answered from the view alone."""

import itertools
from collections.abc import Iterable, Iterator

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.fleet.view import View
from shadowclone_hub.tools.calls import ListClones
from shadowclone_hub.tools.names import choose_repository, repositories_named
from shadowclone_hub.tools.paging import START, page, parse_cursor
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import Listing, NodeInfo, Summary


def list_clones(view: View, call: ListClones, own_name: str) -> Listing:
    only = None if call.node is None else [known_node(view, call.node)]
    clones = _clones(view, call, only)
    if call.repository is not None:
        wanted = _repository(view, call.repository, only)
        clones = (clone for clone in clones if clone.repository.casefold() == wanted)
        only = only or nodes_with(view, wanted)

    def nodes_for(shown: Iterable[Summary]) -> Iterator[NodeInfo]:
        """The hub's machine, those of this page's clones, and then whichever fit."""
        names = itertools.chain([own_name], (clone.node for clone in shown), view.names())
        seen = set()
        for name in names if only is None else only:
            if name not in seen:
                seen.add(name)
                yield view.info(name)

    return page(clones, nodes_for, len(view.nodes if only is None else only))


def known_node(view: View, name: str) -> str:
    if name not in view.nodes:
        message = f"No node is named {one_line(name)}. Known nodes: {choices(view.nodes)}."
        raise Refusal(Code.NOT_FOUND, message)
    return name


def nodes_with(view: View, repository: str) -> list[str]:
    return [
        node.name
        for node in view.nodes.values()
        if node.status and repositories_named(repository, node.status.repositories)
    ]


def _clones(view: View, call: ListClones, only: list[str] | None) -> Iterator[Summary]:
    keys = view.clones_after(parse_cursor(call.cursor), only)
    return filter(None, itertools.starmap(view.clone, keys))


def _repository(view: View, wanted: str, only: list[str] | None) -> str:
    statuses = (view.nodes[name].status for name in only or view.nodes)
    known = {name for status in statuses if status for name in status.repositories}
    if not repositories_named(wanted, known):
        # One that was removed may still have clones.
        clones = itertools.starmap(view.clone, view.clones_after(START, only))
        known |= {clone.repository for clone in clones if clone}
    return choose_repository(wanted, known).casefold()
