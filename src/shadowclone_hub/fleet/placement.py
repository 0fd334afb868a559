"""Which node a call is for."""

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.fleet.roster import NodeRecord, Roster
from shadowclone_hub.model.names import choose_repository, repositories_named
from shadowclone_hub.model.refusal import Code, Refusal


def holder_of(roster: Roster, id: str, named: str | None) -> str:
    """Return the node that was named, or else the only one that has the clone `id`."""
    if named is not None:
        return roster.known(named).name
    match roster.holders(id):
        case [node]:
            return node
        case []:
            message = f"No node has reported a clone {one_line(id)}. `list` shows the clones."
            raise Refusal(Code.NOT_FOUND, message)
        case nodes:
            message = f"Several nodes have a clone {id}. Say which `node`: {choices(nodes)}."
            raise Refusal(Code.INVALID, message)


def place(roster: Roster, repository: str | None, own_name: str) -> str:
    """Choose the node for a `start` that names none.

    That is the hub's machine if it has the repository, or else the online node with most free
    slots. If all that have it are offline, it is one of those.
    """

    def among(known: tuple[str, ...]) -> bool:
        return bool(known if repository is None else repositories_named(repository, known))

    if among(roster.nodes[own_name].repositories) or not among(tuple(roster.repositories)):
        return own_name
    hosts = roster.nodes_with(choose_repository(repository, roster.repositories))
    return max((roster.nodes[name] for name in sorted(hosts)), key=_room).name


def with_whereabouts(refusal: Refusal, roster: Roster, wanted: str | None, tried: str) -> Refusal:
    """If a `start` failed for want of the repository `wanted`, add where that is."""
    if refusal.code != Code.NOT_FOUND:
        return refusal
    if wanted:
        nodes = roster.nodes_with(wanted)
        what = "It is on"
    else:
        nodes = [name for name, node in roster.nodes.items() if node.repositories]
        what = "There are repositories on"
    if not nodes or tried in nodes:
        return refusal
    where = f"That was on the node {tried}. {what}: {choices(nodes)}. Pass one as `node`."
    return Refusal(refusal.code, f"{refusal.message} {where}", confirm=refusal.confirm)


def _room(node: NodeRecord) -> int:
    """Return a node's free slots, or less than none if it is offline."""
    return node.status.free_slots if node.online and node.status else -1
