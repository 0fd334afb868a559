"""Which node a call is for."""

from collections.abc import Iterable

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.fleet.records import NodeRecord
from shadowclone_hub.fleet.room import Room
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.calls import Start
from shadowclone_hub.model.names import choose_repository, repositories_named
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.schedules import is_schedule_id


def holder_of(roster: Roster, id: str, named: str | None) -> str:
    """Return the node that was named, or else the only one that has the clone or schedule `id`.

    If a pool was named, only its members count.
    """
    if named is not None and named not in roster.pools.members:
        return roster.known(named).name
    what = "schedule" if is_schedule_id(id) else "clone"
    match [node for node in roster.holders(id) if named in (None, roster.pools.of(node))]:
        case [node]:
            return node
        case []:
            nodes = f"member of {named}" if named else "node"
            message = f"No {nodes} has reported a {what} {one_line(id)}. `list` shows the {what}s."
            raise Refusal(Code.NOT_FOUND, message)
        case several:
            message = f"Several nodes have a {what} {id}. Say which `node`: {choices(several)}."
            raise Refusal(Code.INVALID, message)


def place(roster: Roster, room: Room, call: Start, own_name: str) -> str:
    """Choose the node for a `start` that names none.

    That is the hub's machine if it has the repository, the agents and room, or else the node with
    most room. Members of pools count only if no other node has the repository.
    """
    wanted = call.repository
    own = roster.nodes[own_name]
    if _meanings(own, wanted) and _has_agents(own, call) and room.of(own_name) > 0:
        return own_name
    hosts = _hosts(roster.nodes.values(), wanted)
    hosts = [node for node in hosts if not roster.pools.of(node.name)] or hosts
    if not hosts:
        return own_name  # which says what it lacks
    if own not in hosts:
        return _roomiest(_of_one_repository(hosts, wanted), room, call)
    # The name means what it does here, whatever else it could mean elsewhere.
    meant = _meanings(own, wanted)
    others = [node for node in hosts if node is not own and _meanings(node, wanted) == meant]
    return _roomiest([own, *others], room, call)


def place_in_pool(roster: Roster, room: Room, call: Start, pool: str) -> str:
    """Choose the member for a `start` that names a pool."""
    members = [roster.nodes[name] for name in roster.pools.members[pool]]
    if not members:
        message = f"No member has joined the pool {pool}, so this call ran nothing. Start one."
        raise Refusal(Code.OFFLINE, message)
    hosts = _hosts(members, call.repository)
    # With no host, any member says what it lacks.
    return _roomiest(_of_one_repository(hosts, call.repository) if hosts else members, room, call)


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
    names = (roster.pools.of(node) or node for node in nodes)
    where = f"That was on the node {tried}. {what}: {choices(names)}. Pass one as `node`."
    return Refusal(refusal.code, f"{refusal.message} {where}", refusal.request_id)


def _meanings(node: NodeRecord, wanted: str | None) -> set[str]:
    """Return the whole names, casefolded, of the repositories that `wanted` may mean on a node."""
    known = node.repositories
    return set(map(str.casefold, known if wanted is None else repositories_named(wanted, known)))


def _hosts(nodes: Iterable[NodeRecord], wanted: str | None) -> list[NodeRecord]:
    return [node for node in nodes if _meanings(node, wanted)]


def _of_one_repository(hosts: list[NodeRecord], wanted: str | None) -> list[NodeRecord]:
    """Keep the hosts of the one repository that `wanted` means among them all, or refuse."""
    known = {name for node in hosts for name in node.repositories}
    meant = choose_repository(wanted, known).casefold()
    kept = (node for node in hosts if meant in _meanings(node, wanted))
    return sorted(kept, key=lambda node: (len(node.name), node.name))


def _has_agents(node: NodeRecord, call: Start) -> bool:
    agents = {entrant.partition(":")[0] for entrant in (*call.agents, call.agent) if entrant}
    return node.status is not None and agents.issubset(node.status.agents)


def _roomiest(nodes: list[NodeRecord], room: Room, call: Start) -> str:
    """Choose by room, among the nodes that can take the call if any can. The first wins a tie."""

    def fitness(node: NodeRecord) -> tuple[bool, bool, int]:
        return node.takes_work, _has_agents(node, call), room.of(node.name)

    return max(nodes, key=fitness).name
