"""What the owner has allowed for a whole repository, by answering `remember`."""

import attrs

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones import answers
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, OpenQuestion
from shadowclone_hub.sandbox.hosts import as_address, is_allowed, is_public, normal_host


def why_not(context: NodeContext, clone: Clone, permission: OpenQuestion) -> str | None:
    """Say why such a permission is neither remembered, nor answered from what is."""
    if _follows_a_stranger(context, clone):
        return "this clone comes from an issue or a pull request, which anyone may have written"
    repository = context.registry.find_successor(clone.repository)
    if repository is None:
        return "its repository is no longer registered"
    if permission.host and normal_host(permission.host) == permission.host:
        address = as_address(permission.host)
        is_private = address and not is_public(address)
        return "a private address takes `repo add --allow-host`" if is_private else None
    if permission.command and clone.repository.mode == repository.mode == Mode.ASK:
        return None
    return "only a host can be, or in the mode ask a plain command"


def covers(context: NodeContext, clone: Clone, permission: OpenQuestion) -> bool:
    """Say whether the repository's list allows this, as that list is now."""
    repository = context.registry.find_successor(clone.repository)
    is_listed = repository is not None and (
        permission.host in repository.remembered_hosts
        or permission.command in repository.remembered_commands
    )
    return is_listed and why_not(context, clone, permission) is None


def remembered_hosts(context: NodeContext, clone: Clone) -> tuple[str, ...]:
    """Return the hosts on the repository's list that hold for this clone."""
    repository = context.registry.find_successor(clone.repository)
    hosts = repository.remembered_hosts if repository else ()
    return () if hosts and _follows_a_stranger(context, clone) else hosts


def remember(context: NodeContext, clone: Clone, permission: OpenQuestion) -> None:
    """Add a permission to its repository's list. Call this inside a transaction."""
    repository = context.registry.successor(clone.repository)
    hosts = repository.remembered_hosts
    commands = repository.remembered_commands
    if permission.host:
        hosts = tuple(dict.fromkeys((*hosts, permission.host)))
    elif permission.command:
        commands = tuple(dict.fromkeys((*commands, permission.command)))
    context.registry.save_repository(
        attrs.evolve(repository, remembered_hosts=hosts, remembered_commands=commands)
    )


def answer_granted(context: NodeContext, by: str) -> list[str]:
    """Allow each open permission that is granted by now, and return the ids of their clones."""
    store = context.store
    answered = []
    with store.db.transaction():
        waiting = store.db.rows("SELECT DISTINCT clone_id FROM questions WHERE answer IS NULL")
        for clone in [store.clone(id) for (id,) in waiting]:
            for question in store.unanswered(clone.id):
                if _is_granted(context, clone, question):
                    store.answer(question, answers.ALLOW, by)
                    answered.append(clone.id)
    return list(dict.fromkeys(answered))


def _is_granted(context: NodeContext, clone: Clone, question: OpenQuestion) -> bool:
    if not question.host:
        return covers(context, clone, question)
    if not question.by_proxy:  # only that keeps a remembered name from a private address
        return False
    repository = context.registry.find_successor(clone.repository)
    hosts = [*repository.allow_hosts] if repository else []
    for agent in context.registry.agents():
        hosts += agent.allow_hosts if agent.name == clone.agent.name else ()
    return is_allowed(question.host, hosts) or covers(context, clone, question)


def _follows_a_stranger(context: NodeContext, clone: Clone) -> bool:
    """Say whether it began on an issue or a pull request, or goes on from one here that did."""
    link: Clone | None = clone
    while link:
        request = link.request
        if request.topic or request.from_fork:
            return True
        link = context.store.find(request.source.id) if request.source else None
    return False
