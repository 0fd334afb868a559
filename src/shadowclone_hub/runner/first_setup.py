"""A new workspace's setup, which runs on a commit of the owner's, or is copied from an earlier one.

Only this run has the host's network, feeds the package cache and is kept: no agent has run yet.
"""

import functools
from pathlib import Path

import trio

from shadowclone_hub import sandbox
from shadowclone_hub.base.copying import list_tree
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.scripts import Outcome, hints, last_words, run_script
from shadowclone_hub.workspaces import Workspace, kept_setups, set_up_with
from shadowclone_hub.workspaces.relocating import NotReusable

_in_thread = trio.to_thread.run_sync


class SetupFailed(OwnerError):
    """The setup command exited with an error. `output` is the end of what it wrote."""

    def __init__(self, outcome: Outcome, hints: list[str]) -> None:
        sentence = f"The setup command exited with {outcome.status} ({last_words(outcome.tail)})."
        super().__init__(" ".join([sentence, *hints]))
        self.output = outcome.tail


class HalfCopied(Exception):
    """A kept copy could not be copied whole, so the workspace must be made again."""


async def set_up(
    journal: Journal, workspace: Workspace, commit: str, script: str | None, *, may_copy: bool
) -> None:
    """Set up a workspace that has just been made at `commit`, and note with what.

    `script` is None if nothing of the setup is left to run. Raises `SetupFailed` or `HalfCopied`.
    """
    repository = journal.clone.repository
    kept = None
    if script and repository.reuses_setup:
        name = await _in_thread(kept_setups.name_for, workspace, commit, script)
        kept = journal.context.home.kept_setups(repository.path) / name
        if not (may_copy and await _copy(journal, workspace, kept)):
            kept = await _run_and_keep(journal, workspace, script, kept)
    elif script:
        await _run(journal, workspace.policy, script)
    async with workspace.sandboxed() as sandboxed:
        record = set_up_with.SetUpWith(
            files=await set_up_with.install_files(sandboxed),
            folders=tuple(sorted(await set_up_with.installed_folders(sandboxed))),
            kept_copy=kept.name if kept else None,
        )
    set_up_with.write(workspace, record)


async def _run(journal: Journal, policy: sandbox.Policy, script: str) -> None:
    note = functools.partial(journal.note, "node")
    async with sandbox.open_setup(policy, note=note) as command_sandbox:
        outcome = await run_script(journal, command_sandbox, "setup", script)
        if outcome.status != 0:  # raised inside, so that nothing of it is cached
            advice = hints(command_sandbox, outcome, has_network=True)
            if "setup" in journal.clone.repository.found:
                advice.append("`repo add` found that command; the owner sets another with --setup.")
            raise SetupFailed(outcome, advice)
    await end_processes(journal.id)


async def _run_and_keep(
    journal: Journal, workspace: Workspace, script: str, kept: Path
) -> Path | None:
    """Run the setup, and return where a copy of what it left is kept, if one is."""
    before = await _in_thread(list_tree, workspace.path)
    await _run(journal, workspace.policy, script)
    journal.show_activity("Keeping a copy of what the setup left")
    try:
        await _in_thread(kept_setups.keep, workspace, before, kept)
    except (NotReusable, OSError) as error:
        journal.note("node", f"What the setup left is not kept for later clones: {error}.")
        return None
    return kept


async def _copy(journal: Journal, workspace: Workspace, kept: Path) -> bool:
    """Give the workspace the kept copy, and return False if there is none."""
    with kept_setups.reading(kept) as copy:
        if copy is None:
            return False
        journal.doing("node", "Copying what the setup left on this commit, in place of running it")
        try:
            await _in_thread(copy.apply_to, workspace)
        except OSError as error:
            journal.note("node", f"That failed, so the setup runs after all: {error}.")
        else:
            return True
    await _in_thread(kept_setups.discard, kept)
    raise HalfCopied
