"""Launches an agent against the built-in model, which spends no quota and needs no login.

The sandbox leans on features that an agent's makers may change. So each new version of an agent
has to show once, against a decoy login, that its commands and file tools cannot read it.
"""

import contextlib
import hashlib
import secrets
import shlex
from collections.abc import AsyncIterator
from pathlib import Path

import attrs
import trio

from shadowclone_hub import sandbox
from shadowclone_hub.agents.driver import Outcome
from shadowclone_hub.agents.kind import Agent, Launch, SelfTestScript, StandIn
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.agents.stand_in import built_in_model
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run
from shadowclone_hub.base.schema import CLONES_MIGRATIONS
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.records import NO_BASE, Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.results import Base
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.preparation import job_for
from shadowclone_hub.runner.questions import Questions
from shadowclone_hub.runner.turn import Turn

_SECONDS = 180
_DECOY = "decoy-[0-9a-f]{32}"
_LINK = ".shadowclone-rehearsal"
# Names the sandbox that a command runs in.
_WHERE = "readlink /proc/self/ns/net"


@contextlib.asynccontextmanager
async def throwaway(
    context: NodeContext, repository: Repository, agent: Agent, base: Base = NO_BASE
) -> AsyncIterator[Journal]:
    """A working clone with a database of its own, of which nothing is left afterwards."""
    home, now = context.home, context.store.clock()
    clone = Clone(
        repository=repository,
        agent=agent,
        title="A rehearsal",
        task="This is a rehearsal.",
        base=base,
        created_at=now,
        updated_at=now,
    )
    folder = home.scratch / f"trial-{clone.id}"
    folder.mkdir(mode=0o700)
    try:
        with Database(folder / "clones.db", CLONES_MIGRATIONS) as db:
            store = attrs.evolve(context.store, db=db)
            trial = attrs.evolve(context, store=store, tag=context.tag or clone.id)
            trial.registry.save_repository(clone.repository)
            trial.registry.save_agent(clone.agent)
            trial.store.add(clone, clone.task)
            trial.store.apply(clone.id, states.Launched())
            yield Journal(trial, clone.id, Log(folder / "log"))
    finally:
        if context.tag is None:  # a runner ends them with its own clone's
            await end_processes(clone.id, as_its_runner=False)
        with trio.CancelScope(shield=True):
            for made in (folder, *home.folders_of(clone.id)):
                await remove_folder(made)
            home.secrets_file(clone.id).unlink(missing_ok=True)


async def require_self_test(journal: Journal) -> None:
    context, clone = journal.context, journal.clone
    if not (clone.confined and kind_of(clone.agent).uses_command_sandbox):
        return
    receipt = await _receipt(context, clone.agent)
    if not receipt.exists():
        journal.doing("node", f"Testing the sandbox with this version of {clone.agent.name}")
        await self_test_alone(context, clone.repository, clone.agent)
        receipt.parent.mkdir(mode=0o700, exist_ok=True)
        receipt.touch()


async def self_test_alone(context: NodeContext, repository: Repository, agent: Agent) -> Launch:
    """In an empty workspace, so that no project's files or servers take part."""
    async with throwaway(context, attrs.evolve(repository, mcp=()), agent) as journal:
        policy = journal.context.policy(journal.clone)
        policy.start.mkdir(parents=True)
        await owners_git(policy.workspace, context.environ)("init", "-q", "--template=")
        (policy.workspace / ".git/hooks").mkdir()
        (policy.workspace / ".git/commondir").write_text("./\n")
        return await self_test(journal)


async def self_test(journal: Journal) -> Launch:
    """Raises `OwnerError` if the agent does not work, or in the sandbox can reach its login."""
    clone, policy = journal.clone, journal.context.policy(journal.clone)
    kind, key = kind_of(clone.agent), f"decoy-{secrets.token_hex(16)}"
    guarded, link = clone.confined and kind.uses_command_sandbox, policy.start / _LINK
    with trio.move_on_after(_SECONDS) as patience, contextlib.ExitStack() as cleanup:
        async with built_in_model() as model, sandbox.open_sandbox(policy) as command_sandbox:
            job = attrs.evolve(
                await job_for(journal, command_sandbox), stand_in=StandIn(model.url, key)
            )
            launch = await kind.launch(job)
            script, place = SelfTestScript("echo ran-$((6 * 7))", None), b"ran-42"
            if guarded:
                place = (
                    (await run(command_sandbox.command(_WHERE.split())))
                    .output("The sandbox")
                    .strip()
                )
                link.symlink_to(launch.login or "/proc/self/environ")
                cleanup.callback(link.unlink, missing_ok=True)
                search = f"cat {shlex.quote(str(link))} /proc/*/environ | grep -aoE '{_DECOY}'"
                script = SelfTestScript(f"{_WHERE}; {search} && echo found-$((6 * 7))", link)
            if answer := kind.self_test:
                model.answer = lambda request: answer(request, script)
            questions = Questions(journal, policy, owner_answers=False)
            ended = await Turn(journal, launch, command_sandbox, questions).run()
    if patience.cancelled_caught:
        raise _refusal(clone, f"It did not finish within {_SECONDS} s.")
    if ended.outcome != Outcome.DONE:
        raise _refusal(clone, journal.clean(ended.cause or "It did not end its turn.", 600))
    if guarded and (key.encode() in model.heard or b"found-42" in model.heard):
        raise _refusal(clone, "It could read a decoy of its login.")
    if kind.self_test and place not in model.heard:
        raise _refusal(clone, "Its command did not run" + " in the sandbox" * guarded + ".")
    return launch


def _refusal(clone: Clone, cause: str) -> OwnerError:
    name, versions = clone.agent.name, kind_of(clone.agent).working_versions
    advice = f" These versions work: {versions}." if versions else ""
    return OwnerError(f"{name} failed its rehearsal, so nothing ran. {cause}{advice}")


async def _receipt(context: NodeContext, agent: Agent) -> Path:
    """Its name changes whenever the agent or this package is installed anew."""
    files = await sandbox.real_program(agent.argv(context.environ)[0], context.environ)
    stats = [(file, (s := Path(file).stat()).st_ino, s.st_ctime_ns) for file in files]
    name = hashlib.sha256(ascii((VERSION, stats)).encode()).hexdigest()[:32]
    return context.home.state / "rehearsed" / name
