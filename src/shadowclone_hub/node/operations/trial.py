"""`repo try` and `doctor`: a throwaway clone, which spends no quota and leaves nothing behind."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping

import attrs

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.bases import default_base
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.clones.store import Store
from shadowclone_hub.git.command import GitError, owners_git
from shadowclone_hub.git.store import remove_unused_stores
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.operations.requirements import require_disk, require_sandbox
from shadowclone_hub.runner.first_setup import SetupFailed
from shadowclone_hub.runner.journal import Journal, explain
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.self_test import self_test, self_test_alone, throwaway
from shadowclone_hub.runner.setup_and_check import run_check
from shadowclone_hub.sandbox import desk


@attrs.define
class TrialStep:
    name: str
    ok: bool = True
    text: str = ""
    notes: list[str] = attrs.Factory(list)
    output: str = ""  # the end of a failed command's


async def try_repository(
    context: NodeContext, repository: Repository, agent: Agent, report: Callable[[TrialStep], None]
) -> None:
    """Run a throwaway clone's setup, agent and check. `report` gets each step as it ends."""
    require_disk(context)
    await require_sandbox(context, repository)
    base = (await default_base(context, repository)).base
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(remove_unused_stores, context.home.store_users)
        journal = await stack.enter_async_context(throwaway(context, repository, agent, base))
        journal.is_owners_trial = True
        name = "setup" if repository.setup else "workspace"
        async with _step(name, journal, report, repository.setup) as made:
            await prepare_workspace(journal)
            made.text = f"{repository.name} at {base.ref}, {repository.mode}"
            work = journal.clone.work
            made.notes += (warning.text for warning in (*work.lasting, *work.warnings))
        if not made.ok:
            return
        async with _step("login", journal, report) as step:
            step.text = await kind_of(agent).login(agent, context.environ)
        async with _step("agent", journal, report) as step:
            launch = await self_test(journal)
            step.text = _launched(agent)
            step.notes += map(journal.clean, launch.left_out)
        if repository.check:
            async with _step("check", journal, report, repository.check) as step:
                check, _ = await run_check(journal, repository.check)
                step.ok = check.passed
                step.text = "passed" if check.passed else "failed"
                step.output = "" if check.passed else check.output
                warnings = journal.clone.work.warnings if check.passed else ()
                step.notes += (each.text for each in warnings if each.code == Warn.SERVICE_FAILED)


async def try_launch(
    home: Home, environ: Mapping[str, str], repository: Repository | None, agent: Agent
) -> str:
    """Launch an agent as a clone of this repository would, or raise `OwnerError`."""
    with open_clones_database(home) as db, tempfile.TemporaryDirectory(dir=home.scratch) as empty:
        context = NodeContext(home, Store(db), environ)
        if repository is None:
            await owners_git(empty, environ)("init", "-q", "--template=")
            repository = Repository(name="none", path=empty, mode=Mode.ASK)
        await require_sandbox(context, repository)
        try:
            await self_test_alone(context, repository, agent)
            return _launched(agent)
        except* (OwnerError, OSError) as failures:
            cause = explain(first_of(failures))
    raise OwnerError(cause)  # inside `except*`, Python before 3.11.4 would put a group around it


def _launched(agent: Agent) -> str:
    if kind_of(agent).self_test:
        return f"{agent.name} starts, and runs a command for the built-in model"
    return f"{agent.name} starts, and answers `initialize`"


@contextlib.asynccontextmanager
async def _step(
    name: str, journal: Journal, report: Callable[[TrialStep], None], script: str | None = None
) -> AsyncIterator[TrialStep]:
    step = TrialStep(name)
    try:
        yield step
    except* (OwnerError, OSError) as failures:
        error = first_of(failures)
        step.ok = False
        step.text = journal.clean(explain(error))
        step.output = error.output if isinstance(error, SetupFailed) else ""
    if script and not step.ok:
        step.notes += map(journal.clean, await _suspects(journal, step, script))
    report(step)


async def _suspects(journal: Journal, step: TrialStep, script: str) -> list[str]:
    """Name what a failed script has at the desk and lacks here, beyond what its output shows."""
    policy = journal.context.policy(journal.clone)
    agent = journal.clone.agent
    agents_own = kind_of(agent).variables(agent, policy.environ)  # never offer the model's key
    withheld = [name for name in desk.withheld_variables(policy) if name not in agents_own]
    read = desk.granted_settings(policy, f"{script} {step.output}")
    read += "\n" + await _mentioned(journal, withheld)
    phrases = [
        *desk.missing_variables(policy, read),
        *desk.missing_behind(policy, script, step.output, has_network=step.name == "setup"),
    ]
    said = f"{step.text} {step.output}"
    notes = [f"It may need {phrase}." for phrase in phrases if phrase not in said]
    has_failed_service = any(w.code == Warn.SERVICE_FAILED for w in journal.clone.work.warnings)
    if step.name == "check" and not has_failed_service:  # the setup has no services
        notes += desk.missing_server(policy, step.output)
    if withheld:  # a program may read one that nothing names, as ssh does SSH_AUTH_SOCK
        names = ", ".join(withheld)
        notes.append(f"If nothing else helps, --env gives it a variable of this shell: {names}.")
    return notes


async def _mentioned(journal: Journal, names: list[str]) -> str:
    """Return those of the names that the project's files hold, one to a line."""
    clone = journal.clone
    patterns = [word for name in names for word in ("-e", name)]
    # It also fails if nothing is found, or if a partial clone lacks the files.
    with contextlib.suppress(GitError):
        if patterns:
            git = journal.context.workspace(clone).owner()
            return await git("grep", "-IFwoh", *patterns, clone.work.base.commit, "--")
    return ""
