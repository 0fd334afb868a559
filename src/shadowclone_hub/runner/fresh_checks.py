"""The check in a new workspace and home, which hold nothing that any agent has left."""

import contextlib
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path

from shadowclone_hub import workspaces
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.lock_waits import lock_when_free
from shadowclone_hub.model.results import Base, Check
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal, explain
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.self_test import throwaway
from shadowclone_hub.runner.setup_and_check import run_check
from shadowclone_hub.sandbox import basic_environment


async def check_afresh(
    journal: Journal, commit: str | None, base: Base | None = None
) -> tuple[Check, str]:
    """Run the setup and the check on a commit of the clone's, or with None on its base.

    `base` takes the place of the clone's own.
    """
    script = journal.clone.repository.check
    assert script
    async with fresh_workspace(journal, commit, base) as trial:
        check, said = await run_check(trial, script)
        warnings = trial.clone.work.warnings
    lacked = [each.text for each in warnings if each.code == Warn.SERVICE_FAILED]
    if commit is None and lacked and not check.passed:  # that says nothing about the base
        raise OwnerError(lacked[0])
    return check, said


@contextlib.asynccontextmanager
async def fresh_workspace(
    journal: Journal, commit: str | None, base: Base | None = None
) -> AsyncIterator[Journal]:
    """Give a throwaway clone that has had its setup and is at that commit."""
    context = journal.context
    clone = journal.clone
    async with throwaway(context, clone.repository, clone.agent, base or clone.work.base) as trial:
        trial.asks_in = journal.asks_in
        trial.hide({}, context.secrets_of(clone.id))
        with trial.editing() as copy:
            copy.request.from_fork = clone.request.from_fork
            copy.work.ledger = workspaces.Ledger(saved=commit)
        await prepare_workspace(trial)
        yield trial


async def fails_on_base(journal: Journal, base: Base | None = None) -> bool:
    """Say whether the check is known to fail on a base, or the clone's. All share each answer."""
    base = base or journal.clone.work.base
    receipt = _receipt(journal, base)
    receipt.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    journal.show_activity("Running the check on the base")
    with await lock_when_free(receipt.with_suffix(".lock")):  # a race's clones fail together
        passed = receipt.with_suffix(".passed")
        failed = receipt.with_suffix(".failed")
        is_known = passed.exists() or failed.exists()
        if not is_known and (check := await _check_base(journal, base)):
            (passed if check.passed else failed).touch()
        return failed.exists()


async def _check_base(journal: Journal, base: Base) -> Check | None:
    """Run the check on the base, and return None if it could not be run."""
    journal.doing("node", "Running the check on the base")
    check = None
    try:
        check, _ = await check_afresh(journal, None, base)
    except* OwnerError as failures:
        journal.note("node", f"The check could not run on the base: {explain(first_of(failures))}")
    if check:
        outcome = "passes there." if check.passed else f"fails there too:\n{check.output}"
        journal.note("node", f"The check {outcome}")
    return check


def _receipt(journal: Journal, base: Base) -> Path:
    """Name the result by all that it depends on: the commit, the options and the variables."""
    context = journal.context
    clone = journal.clone
    policy = context.policy(clone)
    variables = basic_environment(policy.environ) | dict(policy.variables)
    facts = (base.commit, clone.repository, sorted(variables.items()))
    name = hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
    return context.home.repository_folder(clone.repository.path) / "base-checks" / name
