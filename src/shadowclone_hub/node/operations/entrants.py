"""Which agents and models the clones of a `start` get."""

import re

from shadowclone_hub import forge
from shadowclone_hub.agents.kind import Agent
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.desk_sessions import Session
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Start
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.node.operations import reviews

_MODEL = re.compile(r"\w[\w.:/@+\[\] -]*")


def check_model(name: str | None) -> None:
    if name and not _MODEL.fullmatch(name):
        raise Refusal(Code.INVALID, f"{one_line(name)} is not a model's name.")


def default_agent(
    context: NodeContext,
    call: Start,
    repository: Repository,
    source: Clone | Session | None,
    origin: Origin | None,
    topic: forge.Topic | None,
) -> str | None:
    """Name the source's agent, or for a review another. None leaves it to the node."""
    author = source.agent.name if source else origin and origin.agent
    if call.kind == Kind.REVIEW:
        author = author or reviews.author_of_pull(context, topic)
        return reviews.reviewer_for(context, repository, author)
    return author or repository.agent


def entrants_of(
    context: NodeContext, call: Start, default: str | None
) -> list[tuple[Agent, str | None]]:
    """Return each clone's agent and model."""
    named = [entry.partition(":")[::2] for entry in call.agents]
    entrants = [(context.registry.agent(agent), model or None) for agent, model in named]
    entrants = entrants or [(context.registry.agent(call.agent or default), call.model)]
    for _, model in entrants:
        check_model(model)
    return entrants
