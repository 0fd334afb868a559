"""What a `start` of kind review does otherwise: its agent, its task, and where its change is."""

import contextlib

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.bases import bases_of
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.desk_sessions import Session
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.forge import Topic
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.calls import Start


def reviewer_for(context: NodeContext, repository: Repository, author: str | None) -> str | None:
    """Name another installed agent than the author if there is one, the repository's own first."""
    others = [each.name for each in context.registry.installed_agents() if each.name != author]
    if repository.agent in others:
        return repository.agent
    return next(iter(others), author)


def author_of_pull(context: NodeContext, topic: Topic | None) -> str | None:
    """Name the agent of this node's clone that opened a pull request, if one did."""
    sql = "SELECT json_extract(agent, '$.name') FROM clones WHERE pull_request = ?"
    author: str | None = context.store.db.value(sql, topic.url) if topic else None
    return author


def default_task(call: Start, source: Clone | Session | None) -> str:
    if call.pull:
        return f"Review pull request {call.pull}."
    if isinstance(source, Clone):
        return f'Review the work of {source.id}, "{source.request.title}".'
    return f"Review the work of {source.local.id if source else call.from_}."


async def about_pulls_change(
    context: NodeContext, repository: Repository, topic: Topic, head: str
) -> str:
    """Tell the agent where a pull request's change begins. Its workspace has no base branch."""
    start = None
    with contextlib.suppress(OwnerError):  # this repository may lack that branch
        target = await bases_of(context, repository).default(topic.base_ref, prefers_origin=True)
        git = owners_git(repository.path, context.environ)
        start = await git.ask("merge-base", target.base.commit, head)
    if start in (None, head):
        return "The change to review is the pull request's own commits, the newest in `git log`."
    return f"The change to review is `git diff {start} HEAD`."
