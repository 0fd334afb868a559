"""`undo`: taking a clone back to the end of a turn.

One transaction takes the records back and notes where the work is going. The job then moves the
files and the branch, and so does any later save if that job is cut short.
"""

import contextlib

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.clones import bookmarks, states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.going_back import Moment, find_moment, go_back
from shadowclone_hub.clones.jobs import GoBack
from shadowclone_hub.clones.records import Clone, Delivery
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.clones.trials import named_as_data
from shadowclone_hub.git.repository import ON_ORIGIN
from shadowclone_hub.model.calls import Undo
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import State, Written
from shadowclone_hub.node.clone_locks import LOCK_SECONDS, in_use, take_lock
from shadowclone_hub.node.janitor import free_workspace
from shadowclone_hub.node.operations import settling
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.operations.requirements import require_disk, require_seen
from shadowclone_hub.node.writer import Writer
from shadowclone_hub.workspaces.undoing import NotReverted, Way, way_back
from shadowclone_hub.workspaces.unfinished import unfinished_operation

# Most undos end within the call. One that waits for a slot or a check is followed with `get`.
_WAIT_SECONDS = 15
_MOST_COMMITS = 10  # that a confirmation names


async def undo(writer: Writer, call: Undo, by: str) -> Written:
    """Take a clone back, and give its job a few seconds to end."""
    store = writer.context.store
    if writer.is_repeat(call):
        written = await writer.repeat(call, by)
    else:
        written = await _begin(writer, call, by)
    await writer.upkeep.reconcile()  # its runner could not start while the lock was held
    await writer.upkeep.wait_while(
        lambda: isinstance(store.clone(call.id).life.job, GoBack), _WAIT_SECONDS
    )
    return writer.refreshed(written)


async def _begin(writer: Writer, call: Undo, by: str) -> Written:
    context = writer.context
    await _with_present_work(context, call.id)
    lock = await take_lock(context.home, call.id, LOCK_SECONDS)
    with lock or contextlib.nullcontext():
        if writer.is_repeat(call):  # it ran while this one waited for the lock
            return await writer.repeat(call, by)
        if lock is None:
            raise in_use(call.id)
        return await _write(writer, call, by)


async def _with_present_work(context: NodeContext, id: str) -> None:
    """Save what the owner did since the last turn, and learn whether the work is merged."""
    require_disk(context)
    clone = await settling.settle(context, id)
    if not isinstance(clone.life.job, GoBack):  # which may be this very call's
        _require_idle(clone)
    await look_again(context, clone, ask_github=True)
    if clone.branch and clone.work.layout and not clone.work.set_up:
        await free_workspace(context, id)  # no save keeps such a workspace on the branch


async def _write(writer: Writer, call: Undo, by: str) -> Written:
    """Work out the undo and store it. The caller holds the clone's lock."""
    context = writer.context
    store = context.store
    clone = store.clone(call.id)
    await _require_undoable(context, clone)
    require_seen(clone, call.commit)
    mark = await bookmarks.present_mark(context, clone)
    if clone.has_ended:
        await trio.to_thread.run_sync(store.turns.note_mark, clone, mark)
    target = find_moment(clone, store.turns.of(clone.id), call.turn)
    way = await _way_to(context, clone, target)
    if way.owners:
        risk = await _risk(context, clone, way)
        facts = (clone.id, target.number, clone.tip, way.owners)
        require_confirmation(confirm_key(store.db), call, by, risk, *facts)
    agent = clone.agent
    with contextlib.suppress(OwnerError):  # that turn's agent may have been removed since
        agent = context.registry.known_agent(target.work.agent)
    session = await bookmarks.cut_at(context, clone, agent, target.talk)
    has_workspace = clone.work.set_up and context.workspace(clone).exists

    def change() -> str | None:
        if store.clone(clone.id).life.updated_at != clone.life.updated_at:
            raise Refusal(Code.INVALID, "Nothing was undone, because the clone went on meanwhile.")
        store.turns.end(clone)  # a parked clone's turn is still under way
        store.turns.note_mark(clone, mark)
        go_back(store, clone, target, way, agent, session)
        if not has_workspace and (clone.work.set_up or way.commit != clone.tip):
            with store.editing(clone.id) as current:
                current.work.forget_workspace()
        Repeats(store.db, store.clock).note_stop(clone.id)
        return _news(context, clone, target, way, is_cut=session is not None)

    return await writer.write(call, by, change)


def _require_idle(clone: Clone) -> None:
    if not states.allows(clone, states.JobAsked):
        advice = "`stop` it first." if clone.state == State.WAITING else "Let it end, or `stop` it."
        raise Refusal(Code.INVALID, f"Nothing was undone. The clone is {clone.state}. {advice}")


async def _require_undoable(context: NodeContext, clone: Clone) -> None:
    _require_idle(clone)
    workspace = context.workspace(clone)
    unfinished = unfinished_operation(workspace) if workspace.exists else None
    if clone.work.merged:
        cause = "its work is merged. `send` can ask the agent to revert it, on a new branch"
    elif await workspaces.branch_is_gone(workspace):
        cause = f"the owner has deleted or renamed {clone.branch}. A `send` makes it again"
    elif clone.work.ledger.going_to or await workspaces.owners_moves(workspace):
        cause = f"it has yet to follow a change to {clone.branch}. `stop` it, and undo again"
    elif unfinished not in (None, "merge"):  # no save holds what is done of it
        cause = f"a {unfinished} is unfinished in its workspace. `send` has the agent end that"
    else:
        return
    raise Refusal(Code.INVALID, f"Nothing was undone, because {cause}.")


async def _way_to(context: NodeContext, clone: Clone, target: Moment) -> Way:
    """Choose the commit that will be the work, or raise `Refusal`."""
    if target.commit == clone.tip:
        return Way(clone.tip)
    workspace = context.workspace(clone)
    place = target.job.place
    if not await workspace.owner().commit_of(target.commit):
        message = f"It cannot go back to {place}: the repository no longer has that commit."
        raise Refusal(Code.NOT_FOUND, message)
    publication = clone.publication
    name = publication.origin_branch.name if publication.origin_branch else clone.branch
    on_origin = [publication.published, await workspace.owner().commit_of(f"{ON_ORIGIN}{name}")]
    turns = context.store.turns.standing(clone.id)
    undone = [turn for turn in turns if turn.number not in target.standing]
    passed = [commit for turn in undone for commit in (turn.start_commit, turn.end_commit)]
    try:
        return await way_back(
            workspace,
            target.commit,
            on_origin=list(filter(None, on_origin)),
            gained=publication.taken_in,
            passed=list(filter(None, passed)),
            subject=f"Go back to {place}",
        )
    except NotReverted as error:
        message = (
            "Nothing was undone. That work is published, and what others added cannot be kept "
            "without it. `send` can ask the agent to revert it."
        )
        if not error.conflicts:
            message += " The node itself does such a merge only with git 2.38 or later."
        else:
            files = named_as_data(context, clone, error.conflicts)
            message += f" They conflict in these files:\n{files}"
        raise Refusal(Code.INVALID, message) from None


async def _risk(context: NodeContext, clone: Clone, way: Way) -> str:
    """Name for the owner their own commits that the undo takes off the branch."""
    shape = ("--no-walk", "--abbrev=12", "--format=%h %s", *way.owners[-_MOST_COMMITS:], "--")
    subjects = await context.workspace(clone).owner().paths("log", *shape)
    listing = "\n".join(one_line(context.masker(clone)(each)) for each in subjects)
    return (
        f"This also undoes {counted(len(way.owners), 'commit')} made by hand, on the branch "
        f"or from edits in the workspace. The repository keeps {clone.tip[:12]}, the present work, "
        f"under refs/shadowclone/{clone.id}/. It undoes:\n{quote_data(listing)}"
    )


def _news(
    context: NodeContext, clone: Clone, target: Moment, way: Way, *, is_cut: bool
) -> str | None:
    """Say what is not simply as it was then."""
    unread = sum(bool(each.caller) for each in context.store.messages(clone.id, Delivery.PENDING))
    sentences = {
        "That work was published, so a new commit reverts it. `publish` takes that to origin.": (
            way.is_revert
        ),
        "Its conversation cannot be cut, so the agent will go on from a recap.": (
            target.talk.session and not is_cut
        ),
        f"It still has {counted(unread, 'unread message')}, for its next turn.": unread,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies) or None
