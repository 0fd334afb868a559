"""All that comes before a turn: the registration, the source, a `send`'s wishes, the workspace."""

from pathlib import Path

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources
from shadowclone_hub.clones.records import Clone, Delivery, PendingSettings, StoredMessage
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.clones.standing import follow_branch
from shadowclone_hub.git import trust
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.git.trusted_files import trusted_copy
from shadowclone_hub.model.results import Base, Usage
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.setup_and_check import run_setup, undo_check
from shadowclone_hub.runner.turn import message_of
from shadowclone_hub.sandbox import Sandbox


async def prepare(journal: Journal) -> None:
    _take_pending_settings(journal)
    await _follow_registration(journal)
    await _take_source(journal)
    _require_mode(journal.clone)
    clone = journal.clone
    if not (clone.set_up and journal.context.workspace(clone).exists):
        journal.record(**await follow_branch(journal.context, clone))
    layout = await _make_workspace(journal)
    if layout is None:
        await undo_check(journal)
        layout = await workspaces.refresh(journal.context.workspace(journal.clone))
        journal.record(workspace=layout)
    for note in layout.notes:
        journal.warn(Warn.WORKSPACE, note)


async def catch_up(journal: Journal) -> bool:
    """Merge the owner's commits and a `send`'s base. True if that left something to save.

    Messages wait while a base is due, so one that cannot be merged is given up.
    """
    clone = journal.clone
    pending, obstacle = clone.pending_settings or PendingSettings(), None
    taken = await workspaces.take_in(journal.context.workspace(clone)) if clone.set_up else None
    if taken:
        with journal.store.db.transaction():
            journal.record(saved=taken.commit)
            _tell_of_merge(journal, f"the owner's own commits on {clone.branch}", taken.conflicts)
        if taken.conflicts:
            obstacle = "the owner's own commits conflict, and git merges one thing at a time"
    if not clone.set_up:
        obstacle = f"a {clone.kind} changes nothing"
    if pending.base and not pending.kind:  # a kind came only just now, and makes it prepare again
        if obstacle is None:
            _require_mode(clone)
            return await _merge_base(journal, pending.base)
        _settle_base(journal, pending.base)
        journal.warn(
            Warn.BASE_NOT_MERGED,
            f"{pending.base.ref} was not merged, since {obstacle}. Send `base` again.",
        )
    return taken is not None and obstacle is None


async def job_for(journal: Journal, command_sandbox: Sandbox) -> LaunchRequest:
    context, clone = journal.context, journal.clone
    kind, checkout = kind_of(clone.agent), Path(clone.repository.path)
    private, project = (
        context.home.agent_folder(clone.id),
        context.home.sandbox_folder(clone.id) / "own",
    )
    await remove_folder(project)
    for folder in (private, project, context.home.attachments(clone.id)):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    is_foreign = False
    if kind.project_files:
        is_foreign = await trust.checkout_is_foreign(checkout, context.environ)
        folder_name, names = clone.repository.folder, kind.project_files
        for note in await trusted_copy(checkout, context.environ, folder_name, names, project):
            journal.warn(Warn.LEFT_OUT, note)
    variables = await trio.to_thread.run_sync(kind.variables, clone.agent, context.environ)
    journal.hide(variables)
    if held_back := clone.repository.held_back:
        journal.warn(Warn.LEFT_OUT, held_back)
    mcp = () if clone.repository.lacks_consent else clone.repository.mcp
    doubtful = context.store.messages(clone.id, Delivery.HANDED)
    return LaunchRequest(
        agent=clone.agent,
        environ=context.environ,
        mode=clone.repository.mode,
        command_sandbox=command_sandbox,
        private=private,
        checkout=checkout,
        checkout_is_foreign=is_foreign,
        project=project,
        kind=clone.kind,
        model=clone.model,
        effort=clone.effort,
        mcp=mcp,
        attachments=context.home.attachments(clone.id),
        conversation=clone.conversation,
        source=clone.source.id if clone.source else None,
        hub_origins=await trio.to_thread.run_sync(context.hub_origins) if mcp else (),
        doubtful=[message_of(journal, message) for message in doubtful],
    )


def _take_pending_settings(journal: Journal) -> None:
    """All but its base, which needs a workspace."""
    with journal.store.db.transaction():
        clone = journal.clone
        if (pending_settings := clone.pending_settings) is None:
            return
        if pending_settings.agent not in (None, clone.agent.name):
            agent = journal.context.registry.agent(pending_settings.agent)
            journal.note("node", f"Handing over from {clone.agent.name} to {agent.name}")
            journal.record(agent=agent, model=None, conversation=None, meter=Usage(), progress=())
        given = {
            "kind": pending_settings.kind,
            "model": pending_settings.model,
            "effort": pending_settings.effort,
        }
        journal.record(**{name: value for name, value in given.items() if value})
        _leave(journal, PendingSettings(base=pending_settings.base))


def _leave(journal: Journal, pending_settings: PendingSettings) -> None:
    journal.record(
        pending_settings=None if pending_settings == PendingSettings() else pending_settings
    )


async def _follow_registration(journal: Journal) -> None:
    """The owner may have tightened it while the clone was queued."""
    context, clone = journal.context, journal.clone
    repository = context.registry.successor(clone.repository)
    if repository.path != clone.repository.path and clone.base.commit:
        owner = owners_git(repository.path, context.environ)
        if await owner.commit_of(clone.base.commit) is None:
            raise OwnerError(f"{repository.name} now names another repository. Add this one again.")
    # Before it is noted, or the save that follows the refusal would run git unconfined.
    _require_mode(attrs.evolve(clone, repository=repository))
    journal.record(repository=repository, agent=context.registry.agent(clone.agent.name))
    if missing := set(repository.env) - context.environ.keys():
        journal.warn(
            Warn.LEFT_OUT, f"--env names {choices(missing)}, which this node does not have."
        )


async def _take_source(journal: Journal) -> None:
    context, clone = journal.context, journal.clone
    if clone.source and not clone.source.taken:  # the one before it in a chain is done
        packed = context.home.scratch / f"packed-{clone.id}"
        if not await sources.pack_pinned(context, clone, packed):
            journal.warn(
                Warn.RECAP,
                f"{clone.source.id} has gone on since it was done. This clone has the work as it "
                "was then, and a recap in place of the conversation.",
            )
        journal.record(**await sources.adopt(context, clone, packed))
        await remove_folder(packed)
    if (arrival := context.home.arrival(clone.id)).exists():
        if clone.conversation is None:
            try:
                fork = await trio.to_thread.run_sync(
                    sources.fork_conversation, context, journal.clone
                )
                journal.record(conversation=fork)
            except OwnerError as error:
                journal.warn(
                    Warn.RECAP, f"It starts from a recap, not the conversation itself. {error}"
                )
        await remove_folder(arrival)


async def _make_workspace(journal: Journal) -> workspaces.Layout | None:
    """None if it needs a refresh, since it was there already or a setup has run in it.

    The setup runs on a commit of the owner's, in a workspace and a home that are new.
    """
    context, clone = journal.context, journal.clone
    if clone.workspace and (clone.set_up or not clone.kind.traits.writes):
        if context.workspace(clone).exists:
            await _learn_secrets(journal, clone)
            return None
        journal.warn(
            Warn.WORKSPACE, "Its workspace was gone, so it was made again from what was last saved."
        )
    journal.record(workspace=None, set_up=False, checkpoint=None, unsaved=None)
    journal.doing("node", f"Copying {clone.repository.name} at {clone.base.ref}")
    await remove_folder(context.home.sandbox_folder(clone.id))
    repository = Path(clone.repository.path)
    trusted = await trust.owners_commit(repository, context.environ, clone.base.commit)
    layout = await workspaces.make(context.workspace(journal.clone), trusted)
    await _learn_secrets(journal, attrs.evolve(journal.clone, workspace=layout))
    workspace = context.workspace(attrs.evolve(journal.clone, workspace=layout))
    if setup := clone.kind.traits.writes and clone.repository.setup:
        await run_setup(journal, workspace.policy, setup)
    layout = await workspaces.check_out(workspace, clone.tip)
    if setup and (warning := await workspaces.set_setup_apart(workspace)):
        journal.warn(Warn.SETUP_FILES, warning)
    # Noted only now, so that a kill cannot leave it in use at the wrong commit.
    journal.record(workspace=layout, set_up=clone.kind.traits.writes)
    return None if setup else layout


async def _learn_secrets(journal: Journal, clone: Clone) -> None:
    journal.record(**await learn_secrets(journal.context, clone))
    journal.hide({})
    # A task may quote one, and the title goes into commit messages.
    if (title := journal.mask(clone.title)) != clone.title:
        journal.record(title=title)


async def _merge_base(journal: Journal, base: Base) -> bool:
    """True if nothing conflicts."""
    try:
        merge = await workspaces.merge(journal.context.workspace(journal.clone), base)
    except OwnerError as error:
        _settle_base(journal, base)
        raise OwnerError(f"{error} {base.ref} is merged only if a `send` names it again.") from None
    with journal.store.db.transaction():
        _tell_of_merge(journal, base.ref, merge.conflicts)
        journal.record(base=attrs.evolve(journal.clone.base, ref=base.ref))
        _settle_base(journal, base)
    return not merge.conflicts


def _settle_base(journal: Journal, base: Base) -> None:
    with journal.store.db.transaction():
        if (pending_settings := journal.clone.pending_settings) and pending_settings.base == base:
            _leave(journal, attrs.evolve(pending_settings, base=None))


def _require_mode(clone: Clone) -> None:
    if clone.from_fork:
        require_confinement(clone.repository)


def _tell_of_merge(journal: Journal, what: str, conflicts: tuple[str, ...]) -> None:
    text = f"I merged {what} into your work."
    if conflicts:
        text = (
            f"I began to merge {what} into your work, and these files conflict:\n"
            + "".join(f"- {path}\n" for path in conflicts[:200])
            + "Resolve the conflicts, and commit the merge."
        )
    journal.store.post(StoredMessage(clone_id=journal.id, text=text))
