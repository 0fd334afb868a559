"""What comes before a turn: a `send`'s settings, the registration, the source, the workspace."""

from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources
from shadowclone_hub.clones.left_out import describe_left_out
from shadowclone_hub.clones.records import Clone, PendingSettings
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.clones.standing import follow_branch
from shadowclone_hub.git import trust
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.results import Usage
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.after_merge import begin_again_if_merged
from shadowclone_hub.runner.catching_up import catch_up
from shadowclone_hub.runner.checkpoints import restore_checkpoint
from shadowclone_hub.runner.first_setup import HalfCopied, set_up
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.self_test import require_self_test
from shadowclone_hub.runner.setting_up_again import note_new_setup, note_what_it_was_set_up_with
from shadowclone_hub.workspaces import found_setup


async def prepare_turn(journal: Journal, saver: Saver) -> None:
    """Make the clone ready for its agent's launch, or raise `OwnerError`. It is safe to repeat."""
    _take_pending_settings(journal)
    journal.context.registry.agent(journal.clone.agent.name)  # it must be installed
    await prepare_workspace(journal)
    await require_self_test(journal)
    saver.expect_changes()
    await catch_up(journal, saver)


async def prepare_workspace(journal: Journal) -> None:
    """Settle what the clone runs with and starts from, and make or refresh its workspace."""
    await _follow_registration(journal)
    await _take_source(journal)
    await _fork_conversation(journal)
    if journal.clone.request.from_fork:  # which its source may have shown only now
        require_confinement(journal.clone.repository)
    await _ready_workspace(journal)


def _take_pending_settings(journal: Journal) -> None:
    """Take all of them but the base, which needs a workspace."""
    if not journal.clone.request.pending_settings:
        return
    with journal.editing() as clone:
        request = clone.request
        pending = request.pending_settings
        if pending.agent not in (None, request.agent.name):
            agent = journal.context.registry.agent(pending.agent)
            journal.note("node", f"Handing over from {request.agent.name} to {agent.name}")
            request.agent = agent
            request.model = None
            clone.conversation.session = None
            clone.conversation.meter = Usage()
            clone.conversation.progress = ()
        request.kind = pending.kind or request.kind
        request.model = pending.model or request.model
        request.effort = pending.effort or request.effort
        request.pending_settings = PendingSettings(base=pending.base)


async def _follow_registration(journal: Journal) -> None:
    """Take the repository and the agent as they are registered now, which may be stricter."""
    context = journal.context
    clone = journal.clone
    repository = context.registry.successor(clone.repository)
    if repository.path != clone.repository.path and clone.work.base.commit:
        owner = owners_git(repository.path, context.environ)
        if await owner.commit_of(clone.work.base.commit) is None:
            raise OwnerError(f"{repository.name} now names another repository. Add this one again.")
    # Before it is stored, or the save that follows the refusal would run git unconfined.
    if clone.request.from_fork:
        require_confinement(repository)
    left_out = describe_left_out(repository, context.environ)
    note_new_setup(journal, repository.setup)
    with journal.editing() as clone:
        clone.request.repository = repository
        clone.request.agent = context.registry.known_agent(clone.agent.name)
        clone.work.set_lasting(Warn.LEFT_OUT, left_out)
    if left_out:
        journal.note("node", left_out)


async def _take_source(journal: Journal) -> None:
    """Take over the work of the clone before this one in a chain, which is done by now."""
    context = journal.context
    clone = journal.clone
    source = clone.request.source
    if source is None or source.taken:
        return
    packed = context.home.scratch / f"packed-{clone.id}"
    if not await sources.pack_pinned(context, clone, packed):
        journal.warn(
            Warn.RECAP,
            f"{source.id} has gone on since it was done. This clone has the work as it was then, "
            "and a recap in place of the conversation.",
        )
    manifest = await sources.receive(context, clone, packed)
    with journal.editing() as clone:
        sources.adopt(clone, manifest)
    await remove_folder(packed)


async def _fork_conversation(journal: Journal) -> None:
    """Give the agent a copy of the source's conversation, if that has arrived and can be read."""
    context = journal.context
    clone = journal.clone
    arrival = context.home.arrival(clone.id)
    if not arrival.exists():
        return
    if clone.conversation.session is None:
        try:
            session = await trio.to_thread.run_sync(sources.fork_conversation, context, clone)
        except OwnerError as error:
            text = f"It starts from a recap, not the conversation itself. {error}"
            journal.warn(Warn.RECAP, text)
        else:
            with journal.editing() as clone:
                clone.conversation.session = session
    await remove_folder(arrival)


async def _ready_workspace(journal: Journal) -> None:
    """Refresh the workspace, or make one if there is none that suits the clone's kind."""
    clone = journal.clone
    work = clone.work
    exists = journal.context.workspace(clone).exists
    is_suitable = work.layout and (work.set_up or not clone.kind.traits.writes)
    if not (is_suitable and exists):
        await _spare_old_folder(journal)
    if not (work.set_up and exists):
        await follow_branch(journal.context, journal.id)
        await begin_again_if_merged(journal, has_workspace=False)
    if is_suitable and exists:
        await _learn_secrets(journal, journal.clone)
        layout = await _refresh_workspace(journal)
        await note_what_it_was_set_up_with(journal)
        await begin_again_if_merged(journal, has_workspace=True)
    else:
        if is_suitable:
            gone = "Its workspace was gone, so it was made again from what was last saved."
            journal.warn(Warn.WORKSPACE, gone)
        try:
            layout = await _make_workspace(journal, may_copy=not journal.is_owners_trial)
        except HalfCopied:
            layout = await _make_workspace(journal, may_copy=False)
    for each in layout.warnings:
        journal.warn(Warn(each.code), each.text)


async def _spare_old_folder(journal: Journal) -> None:
    """Move a folder that holds work out of the new workspace's way."""
    clone = journal.clone
    workspace = journal.context.workspace(clone)
    if (await workspaces.examine(workspace, is_merged=clone.work.merged)).unsaved:
        place = workspaces.set_folder_aside(workspace, journal.context.home.set_aside)
        text = f"Its earlier workspace may hold work that its branch lacks, and is now {place}."
        journal.warn(Warn.WORKSPACE, text)


async def _refresh_workspace(journal: Journal) -> workspaces.Layout:
    await restore_checkpoint(journal)
    layout = await workspaces.refresh(journal.context.workspace(journal.clone))
    with journal.editing() as clone:
        clone.work.layout = layout
    return layout


async def _make_workspace(journal: Journal, *, may_copy: bool) -> workspaces.Layout:
    """Make a workspace and a home, run the setup on a commit of the owner's, and check out."""
    context = journal.context
    with journal.editing() as clone:
        clone.work.forget_workspace()
    journal.doing("node", f"Copying {clone.repository.name} at {clone.work.base.ref}")
    await remove_folder(context.home.sandbox_folder(clone.id))
    repository = Path(clone.repository.path)
    trusted = await trust.owners_commit(repository, context.environ, clone.work.base.commit)
    # Only this copy has the layout so far, so a kill cannot leave it in use at the wrong commit.
    clone.work.layout = await workspaces.make(context.workspace(clone), trusted)
    await _learn_secrets(journal, clone)
    workspace = context.workspace(clone)
    setup = clone.repository.setup if clone.kind.traits.builds else None
    has_setup = bool(setup)
    if setup and "setup" in clone.repository.found:
        found_setup.ignore_dependencies(workspace, setup)
        setup = found_setup.steps_left(setup, clone.repository.folder, clone.work.layout.included)
        if setup != clone.repository.setup:
            journal.note("node", "The setup skips the dependencies that .worktreeinclude brought.")
    if has_setup:
        await set_up(journal, workspace, trusted, setup, may_copy=may_copy)
    layout = await workspaces.check_out(workspace, clone.tip)
    if setup and (warning := await workspaces.set_setup_apart(workspace)):
        journal.warn(Warn(warning.code), warning.text)
    with journal.editing() as clone:
        clone.work.layout = layout
        clone.work.set_up = clone.kind.traits.writes
    return await _refresh_workspace(journal) if setup else layout


async def _learn_secrets(journal: Journal, clone: Clone) -> None:
    await learn_secrets(journal.context, clone)
    journal.hide({})
    # A task may quote one, and the title goes into commit messages.
    if (title := journal.mask(clone.request.title)) != clone.request.title:
        clone.request.title = title
        with journal.editing() as stored:
            stored.request.title = title
