"""What a start or a schedule takes from stdin and from the folder that it is typed in."""

import re
from typing import TYPE_CHECKING

from shadowclone_hub.base.text import trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.names import repositories_named

if TYPE_CHECKING:
    from shadowclone_hub.cli.work.clone_calls import Caller


def _own_name() -> str:
    return resources.node_settings().read().name


def _from_checkout(node: str | None, arguments: dict[str, str]) -> dict[str, str]:
    """Return the repository and the base that a start takes from the folder that it is typed in."""
    import trio

    from shadowclone_hub.cli.work.standing_in import checkout_here

    if node and trimmed(node).lower() != _own_name():
        return {}
    checkout = trio.run(checkout_here, resources.registry(), arguments["repository"])
    if checkout is None:
        return {}
    if trimmed(arguments["base"] or "") or arguments["pull"]:
        return {"repository": checkout.repository}
    return {"repository": checkout.repository, "base": checkout.head}


def _default_node(caller: "Caller", repository: str | None, source: str | None) -> str | None:
    """Name this machine for a start, or None if it lacks the repository or the source.

    Then the hub chooses.
    """
    registered = [each.name for each in resources.registry().repositories()]
    repository = trimmed(repository or "")
    source = trimmed(source or "").lower()
    if repository and not repositories_named(repository, registered):
        return None if caller.has_other_nodes() else _own_name()
    is_a_clone = re.fullmatch(r"[a-z0-9]{8}", source)
    is_elsewhere = is_a_clone and source not in caller.node.report().clones
    return None if is_elsewhere else _own_name()


def new_work(
    caller: "Caller", task: tuple[str, ...], node: str | None, typed: dict[str, str]
) -> dict[str, object]:
    """Return the arguments of a start, with what stdin and the present folder add to them."""
    is_review = trimmed(typed["kind"] or "").lower() == Kind.REVIEW
    words = caller.text(task, "task", optional=bool(is_review or typed["issue"] or typed["pull"]))
    if typed["from"]:
        arguments = typed | {"from": caller.whole_id(typed["from"])}
    else:
        arguments = typed | _from_checkout(node, typed)
    node = node or _default_node(caller, arguments["repository"], arguments["from"])
    return {"task": words, "node": node, **arguments}
