"""`start`: all that can be slow or be refused comes first, and then one transaction adds it."""

import re
from datetime import timedelta
from pathlib import Path

import attrs
import trio

from shadowclone_hub import forge
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources
from shadowclone_hub.clones.bases import bases_of, default_base, take_base
from shadowclone_hub.clones.budget import require_budget
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.desk_sessions import Session, local_sessions
from shadowclone_hub.clones.passing import only_runs
from shadowclone_hub.clones.records import (
    NO_BASE,
    Clone,
    PendingSettings,
    PublishPlan,
    Request,
    Source,
    Work,
    random_id,
)
from shadowclone_hub.clones.registry import Repository, require_confinement
from shadowclone_hub.clones.states import first_life
from shadowclone_hub.git import trust
from shadowclone_hub.git.bases import ChosenBase
from shadowclone_hub.git.repository import fetch_pull, inspect_repository
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import LAST, MAX_TITLE, Schedule, Start
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Base
from shadowclone_hub.node.operations import reviews
from shadowclone_hub.node.operations.entrants import default_agent, entrants_of
from shadowclone_hub.node.operations.requirements import (
    require_change,
    require_disk,
    require_publishing,
    require_sandbox,
)
from shadowclone_hub.node.operations.settling import settle


@attrs.frozen
class NewClones:
    """The clones of one `start`, not yet stored."""

    clones: list[Clone]
    first_message: str


async def plan_start(context: NodeContext, call: Start, origin: Origin | None = None) -> NewClones:
    """Check a `start`, and prepare its clones. `origin` names a source on another node."""
    if context.store.settings().is_ending:
        message = "This node was told to end, and takes no work until `link` runs there again."
        raise Refusal(Code.OFFLINE, f"{message} Nothing ran.")
    call = origin.fill(call) if origin else call
    source = await find_source(context, call.from_, call.repository) if not origin else None
    repository = _repository(context, call, source)
    if not isinstance(call, Schedule):  # whose start is only tried out now
        _check_daily_limit(context, len(call.agents) or 1)
        require_budget(context.store)
    if call.publish:
        require_publishing(repository)
    require_disk(context)
    await require_sandbox(context, repository)
    topic, about = await _read_topic(context, call, repository)
    entrants = entrants_of(
        context, call, default_agent(context, call, repository, source, origin, topic)
    )
    choice, merged_in = await _bases(context, call, repository, topic, source)
    base = choice.base
    if merged_in:
        require_change(call.kind)
    task = call.task or _default_task(call, source)
    if call.kind == Kind.REVIEW and topic and topic.is_pull:
        change = await reviews.about_pulls_change(context, repository, topic, base.commit)
        about = f"{change} {about}"
    title = call.title or (topic.title if topic and not call.task else task.strip().split("\n")[0])
    shared = Request(
        repository=repository,
        agent=entrants[0][0],
        effort=call.effort,
        kind=call.kind,
        title=one_line(context.masker()(title), MAX_TITLE),
        task=task,
        source=Source(id=origin.id, origin=origin) if origin else _source_record(source),
        topic=topic,
        from_fork=await _holds_a_fork(context, repository, source, base, merged_in),
        race=random_id(8) if call.agents else None,
        pending_settings=PendingSettings(base=merged_in),
        created_at=context.store.clock(),
    )
    if shared.from_fork:
        require_confinement(repository)
    requests = [attrs.evolve(shared, agent=agent, model=model) for agent, model in entrants]
    clones = [Clone(request=each, life=first_life(each), work=Work(base=base)) for each in requests]
    for clone in clones:
        take_base(clone.work, choice)
        clone.publication.plan = PublishPlan() if call.publish else None
    clones = await _with_their_commits(context, source, clones)
    return NewClones(clones, "\n\n".join(filter(None, (task, about))))


def add(context: NodeContext, new: NewClones) -> None:
    """Store the clones, inside the write's transaction."""
    _check_daily_limit(context, len(new.clones))
    for clone in new.clones:
        context.store.add(clone, new.first_message)


async def clean_up(context: NodeContext, new: NewClones) -> None:
    """Remove what was prepared for clones that were not stored, as for a repeat or a refusal."""
    for clone in new.clones:
        await sources.clean_up_start(context, clone.id)


async def find_source(
    context: NodeContext, id: str | None, repository: str | None
) -> Clone | Session | None:
    """Return the clone or the local session that `from` names, or raise `Refusal`."""
    if id is None:
        return None
    if clone := context.store.find(id):
        if clone.request.awaits_source and clone.has_ended:
            raise Refusal(Code.INVALID, f"{id} never got its own source's work, so it has none.")
        return await settle(context, id)
    registry = context.registry
    known = [registry.repository(repository)] if repository else registry.repositories()
    for session in await local_sessions(context, known):
        if id in (LAST, session.local.id.lower()):
            return session
    raise Refusal(
        Code.NOT_FOUND,
        f"No clone or desk session is known as {one_line(id)}. `list` shows the clones, and "
        "`sessions` the desk sessions of repositories that were added with --sessions.",
    )


def _repository(context: NodeContext, call: Start, source: Clone | Session | None) -> Repository:
    if source is None:
        return context.registry.repository(call.repository)
    own = context.registry.successor(source.repository)
    named = context.registry.repository(call.repository) if call.repository else own
    if named.path != own.path:
        message = f"That work is in {own.name}, not {named.name}. Leave out `repository`."
        raise Refusal(Code.INVALID, message)
    return named


async def _read_topic(
    context: NodeContext, call: Start, repository: Repository
) -> tuple[forge.Topic | None, str | None]:
    """Fetch the issue or pull request that the call names, with its text for the agent."""
    if not (call.issue or call.pull):
        return None, None
    with context.github.noting_limits():
        topic, about = await forge.read_topic(
            Path(repository.path), context.environ, issue=call.issue, pull=call.pull
        )
    if topic.fork:
        require_confinement(repository)
    return topic, about


async def _bases(
    context: NodeContext,
    call: Start,
    repository: Repository,
    topic: forge.Topic | None,
    source: Clone | Session | None,
) -> tuple[ChosenBase, Base | None]:
    """Return where the clone starts, and the base that is merged in first, if any."""
    path = Path(repository.path)
    named = await bases_of(context, repository).named(call.base) if call.base else None
    if not (call.from_ or (topic and topic.is_pull)):
        return ChosenBase(named) if named else await default_base(context, repository), None
    if named is None:
        await inspect_repository(path, None, context.environ)
    if topic and topic.is_pull:
        head = await fetch_pull(
            path,
            context.environ,
            topic.remote,
            topic.number,
            fork=topic.fork,
            branch=topic.head_ref,
        )
        has_branch_here = not topic.fork and re.fullmatch(r"[\w.-]+", topic.remote)
        ref = f"{topic.remote}/{topic.head_ref}" if has_branch_here else f"pull/{topic.number}"
        return ChosenBase(Base(ref=ref, commit=head)), named
    return ChosenBase(source.work.base if isinstance(source, Clone) else NO_BASE), named


async def _holds_a_fork(
    context: NodeContext,
    repository: Repository,
    source: Clone | Session | None,
    *bases: Base | None,
) -> bool:
    if isinstance(source, Clone) and source.request.from_fork:
        return True
    for commit in (base.commit for base in bases if base and base.commit):
        if await trust.is_from_a_fork(Path(repository.path), context.environ, commit):
            return True
    return False


def _source_record(source: Clone | Session | None) -> Source | None:
    if source is None:
        return None
    return Source(id=source.id if isinstance(source, Clone) else source.local.id)


async def _with_their_commits(
    context: NodeContext, source: Clone | Session | None, clones: list[Clone]
) -> list[Clone]:
    """Give the clones their source's work unless it goes on, and keep their commits from gc."""
    path = Path(clones[0].repository.path)
    commit = clones[0].work.base.commit
    goes_on = isinstance(source, Clone) and _goes_on(source)
    if source and (clones[0].kind == Kind.REVIEW or not goes_on):
        _note_start(context, clones)
        return await _forked(context, source, clones)
    if commit and await trust.owners_commit(path, context.environ, commit) != commit:
        _note_start(context, clones)
        # So that it is still known as not the owner's once the branch that showed it is gone.
        for clone in clones:
            await trust.hold(path, context.environ, clone.id, commit)
    return clones


def _goes_on(source: Clone) -> bool:
    """Say whether a turn is under way or will come. A `run` leaves its clone as it was."""
    return not only_runs(source) and (not source.has_ended or bool(source.life.resume_at))


def _note_start(context: NodeContext, clones: list[Clone]) -> None:
    """Leave a note before a commit is held, so that it is let go even after a kill."""
    for clone in clones:
        write_private(context.home.start_note(clone.id), clone.repository.path)


async def _forked(
    context: NodeContext, source: Clone | Session, clones: list[Clone]
) -> list[Clone]:
    """Copy the source now, so that what it does later is no part of these clones."""
    packed = context.home.scratch / f"packed-{clones[0].id}"
    try:
        for_review = clones[0].kind == Kind.REVIEW
        if (await sources.pack(context, source, packed, for_review=for_review)).from_fork:
            require_confinement(clones[0].repository)
        for clone in clones:
            sources.adopt(clone, await sources.receive(context, clone, packed))
        return [attrs.evolve(clone, life=first_life(clone.request)) for clone in clones]
    finally:
        with trio.CancelScope(shield=True):
            await remove_folder(packed)


def _default_task(call: Start, source: Clone | Session | None) -> str:
    if call.kind == Kind.REVIEW:
        return reviews.default_task(call, source)
    if call.issue:
        return f"Resolve issue {call.issue}."
    return f"Finish pull request {call.pull}: do what its description and its review still ask for."


def _check_daily_limit(context: NodeContext, more: int) -> None:
    limit = context.store.settings().daily_clones
    if context.store.started_within(timedelta(days=1)) + more > limit:
        raise Refusal(
            Code.LIMIT,
            f"That would pass this node's limit of {limit} clones in 24 hours. Wait, `send` to an "
            "ended one, or have the owner run `shadowclone-hub config set daily-clones N`.",
        )
