"""Keeping a workspace's dependencies true to its install files, whoever has changed those.

The setup then runs on a clone's files, so it gets no more than the agent does: the turn's sandbox
and proxy, or in `ask` a permission. Nothing that it leaves reaches another clone.
"""

import attrs
import trio

from shadowclone_hub import sandbox
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.asking import Asker, asking
from shadowclone_hub.runner.checkpoints import restore_checkpoint, take_checkpoint
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.scripts import Outcome, hints, last_words, run_script
from shadowclone_hub.workspaces import Workspace, giving_up, kept_setups, set_up_with
from shadowclone_hub.workspaces.checkpoints.restoring import spare_new_files
from shadowclone_hub.workspaces.set_up_with import SetUpWith

_MOST_TRIES = 5
_OUTPUT_LENGTH = 1500
_SO = "so the installed dependencies may be missing or out of date"
# Or npm would need its registry, and so the owner's answer, even with every package at hand.
_QUIET = {"NPM_CONFIG_AUDIT": "false", "NPM_CONFIG_PREFER_OFFLINE": "true"}
_in_thread = trio.to_thread.run_sync


async def ensure_set_up(journal: Journal, *, for_agent: bool = False) -> str | None:
    """Run the setup again if the workspace needs that. No sandbox or checkpoint may be open.

    If it fails or is denied, the clone has a lasting warning, and the words for its agent are
    returned. The work goes on, since only the agent can mend an install file that it has broken.
    """
    clone = journal.clone
    script = clone.repository.setup
    workspace = journal.context.workspace(clone)
    record = set_up_with.read(workspace)
    trouble = None
    if record and record.given_up:
        record = await _get_back(journal, workspace, record)
    if script and record:
        files = await set_up_with.install_files(workspace)
        if set_up_with.CONFLICTED in (files[p] for p in record.differences(files) if p in files):
            return None  # it runs once the agent has resolved that
        if record.is_stale or record.differences(files):
            with asking(journal, after_turn=not for_agent) as asker:
                trouble = await _set_up_again(journal, asker, record, files, script)
    if trouble or clone.work.has_lasting(Warn.SETUP_FAILED):
        with journal.editing() as stored:
            stored.work.set_lasting(Warn.SETUP_FAILED, trouble.warning if trouble else None)
    if trouble and for_agent:
        journal.store.tell_agent(journal.id, trouble.for_agent)
    return trouble.for_agent if trouble else None


async def note_what_it_was_set_up_with(journal: Journal) -> None:
    """Take the present install files for a workspace's own, if no setup has noted any."""
    clone = journal.clone
    workspace = journal.context.workspace(clone)
    if clone.repository.setup and clone.work.set_up and not set_up_with.read(workspace):
        set_up_with.write(workspace, SetUpWith(files=await set_up_with.install_files(workspace)))


def note_new_setup(journal: Journal, script: str | None) -> None:
    """Have a workspace set up again if `script` is about to replace the clone's own setup."""
    clone = journal.clone
    workspace = journal.context.workspace(clone)
    if script and script != clone.repository.setup and clone.work.set_up and workspace.exists:
        record = set_up_with.read(workspace) or SetUpWith(files={})
        set_up_with.write(workspace, attrs.evolve(record.stale(), has_new_command=True))


@attrs.frozen
class _Trouble:
    warning: str
    for_agent: str  # without the hints, which say what hidden paths exist


async def _get_back(journal: Journal, workspace: Workspace, record: SetUpWith) -> SetUpWith:
    """Copy back what the workspace gave up. If that is not all of it, the result is stale."""
    repository = journal.clone.repository
    kept = None
    if (name := record.kept_copy) and repository.setup and repository.reuses_setup:
        suits = await _in_thread(kept_setups.still_suits, name, workspace, repository.setup)
        kept = journal.context.home.kept_setups(repository.path) / name if suits else None
    journal.doing("node", "Bringing back the dependencies that it gave up while it was idle")
    await _begin(journal)
    try:
        is_whole = await _in_thread(giving_up.get_back, workspace, record, kept)
    except OSError as error:
        journal.note("node", f"They could not be copied: {error}.")
        is_whole = False
    await _end(journal, workspace)
    record = attrs.evolve(record if is_whole else record.stale(), given_up=False)
    set_up_with.write(workspace, record)
    return record


async def _set_up_again(
    journal: Journal, asker: Asker, record: SetUpWith, files: dict[str, str], script: str
) -> _Trouble | None:
    changed = one_line(choices(record.differences(files)), 200)
    why = f"after a change to {changed}" if record.differences(files) else "to install afresh"
    if record.has_new_command:
        why = "after a change to its command"
    text = f"Run the setup again, unconfined, on the clone's files, {why}:\n{script}"
    if not await asker.may_run(script, text):
        sentence = journal.clean(f"The setup was not allowed to run again {why}, {_SO}.")
        return _Trouble(sentence, sentence)
    journal.note("node", f"The setup runs again {why}")
    workspace = journal.context.workspace(journal.clone)
    set_up_with.write(workspace, record.stale())  # it may remove what is there, and then fail
    before = await set_up_with.installed_folders(workspace)
    await _begin(journal)
    outcome, advice = await _run(journal, asker, script)
    await _end(journal, workspace)
    async with workspace.sandboxed() as sandboxed:
        folders = {*record.folders, *(await set_up_with.installed_folders(sandboxed) - before)}
        if outcome.status == 0:
            record = SetUpWith(files=await set_up_with.install_files(sandboxed))
        else:
            record = record.stale()
    set_up_with.write(workspace, attrs.evolve(record, folders=tuple(sorted(folders))))
    if outcome.status == 0:
        return None
    sentence = journal.clean(f"The setup ran again {why}, and exited with {outcome.status}, {_SO}.")
    journal.note("node", " ".join((sentence, *advice)))
    warning = " ".join((sentence, f"It said: {last_words(outcome.tail)}", *advice))
    return _Trouble(
        one_line(journal.clean(warning), 600),
        f"{sentence} It is `{journal.clean(script)}`, and said:\n{outcome.tail[-_OUTPUT_LENGTH:]}",
    )


async def _run(journal: Journal, asker: Asker, script: str) -> tuple[Outcome, list[str]]:
    """Run the setup, and once more for each time that it gave up on a host which is now allowed."""
    policy = journal.context.policy(journal.clone)
    policy = attrs.evolve(policy, read_only=False, variables={**_QUIET, **policy.variables})
    answered: list[trio.Event] = []
    allowed_late: list[str] = []

    async def may_reach(host: str) -> bool:
        event = trio.Event()
        answered.append(event)
        is_allowed = await asker.may_reach(host)
        if is_allowed and command_sandbox.gave_up_on(host):
            allowed_late.append(host)
        event.set()
        return is_allowed

    async with sandbox.open_sandbox(policy, may_reach) as command_sandbox:
        for _ in range(_MOST_TRIES):
            allowed_late.clear()
            outcome = await run_script(journal, command_sandbox, "setup", script)
            if outcome.status == 0:
                break
            for event in answered:
                await event.wait()
            if not allowed_late:
                break
    await end_processes(journal.id)
    return outcome, hints(command_sandbox, outcome)


async def _begin(journal: Journal) -> None:
    with trio.CancelScope(shield=True):  # an agent may follow, and must find no lock of git's
        await take_checkpoint(journal)


async def _end(journal: Journal, workspace: Workspace) -> None:
    """Put tracked files back, so the work stays the commit. New files stay, as the setup's."""
    with trio.CancelScope(shield=True):
        await spare_new_files(workspace)
        await restore_checkpoint(journal, "setup")
