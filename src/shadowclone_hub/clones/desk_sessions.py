"""Finding the owner's own sessions with agents, in the checkouts of registered repositories."""

import contextlib
from datetime import timedelta
from pathlib import Path

import attrs
import trio

from shadowclone_hub.agents.kind import Agent, LocalSession
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.git.worktrees import worktrees_of
from shadowclone_hub.model.results import MOST_SESSIONS

_SESSION_AGE = timedelta(days=7)


@attrs.frozen
class Session:
    """One of the owner's local sessions, with the repository and the agent that it belongs to."""

    repository: Repository
    agent: Agent
    local: LocalSession
    checkout: Path  # the repository's own, or the worktree beside it in which the session began


async def local_sessions(context: NodeContext, repositories: list[Repository]) -> list[Session]:
    """Return the owner's recent sessions in these repositories' worktrees, the newest first."""
    shared = [repository for repository in repositories if repository.sessions]
    # A subfolder's registration comes last, and so claims the sessions in it.
    places = [
        (repository, checkout)
        for repository in sorted(shared, key=lambda each: each.folder)
        for checkout in await _checkouts(context, repository)
    ]
    return await trio.to_thread.run_sync(_sessions_in, context, places)


async def _checkouts(context: NodeContext, repository: Repository) -> list[Path]:
    """List a repository's folder and worktrees, but none that is registered by itself."""
    registered = {Path(each.path) for each in context.registry.repositories()}
    worktrees = []
    with contextlib.suppress(OwnerError):  # a repository that has moved must not hide the others
        worktrees = await worktrees_of(repository.path, context.environ)
    return [Path(repository.path), *(each for each in worktrees if each not in registered)]


def _sessions_in(context: NodeContext, places: list[tuple[Repository, Path]]) -> list[Session]:
    since = context.store.clock() - _SESSION_AGE
    found = {}
    for repository, checkout in places:
        folder = checkout / repository.folder
        for agent in context.registry.agents():
            if conversations := kind_of(agent).conversations:
                for local in conversations.local_sessions(context.environ, folder, since):
                    found[local.id] = Session(repository, agent, local, checkout)
    newest_first = sorted(found.values(), key=lambda each: each.local.updated_at, reverse=True)
    return newest_first[:MOST_SESSIONS]
