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
from shadowclone_hub.clones.records import NO_BASE, Clone, Request, Work
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.results import Base
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.launch_request import launch_request
from shadowclone_hub.runner.questions import Questions
from shadowclone_hub.runner.turn import Turn

_SECONDS = 180
_DECOY = "decoy-[0-9a-f]{32}"
_LINK = ".shadowclone-self-test"
# Names the sandbox that a command runs in.
_WHERE = "readlink /proc/self/ns/net"


@contextlib.asynccontextmanager
async def throwaway(
    context: NodeContext, repository: Repository, agent: Agent, base: Base = NO_BASE
) -> AsyncIterator[Journal]:
    """Give a working clone with a database of its own, of which nothing is left afterwards."""
    home = context.home
    request = Request(
        repository=repository,
        agent=agent,
        title="A self-test",
        task="This is a self-test.",
        created_at=context.store.clock(),
    )
    clone = Clone(request=request, life=states.first_life(request), work=Work(base=base))
    folder = home.scratch / f"trial-{clone.id}"
    folder.mkdir(mode=0o700)
    try:
        with Database(folder / "clones.db", CLONES_MIGRATIONS) as db:
            store = attrs.evolve(context.store, db=db)
            trial = attrs.evolve(context, store=store, tag=context.tag or clone.id)
            trial.registry.save_repository(clone.repository)
            trial.registry.save_agent(clone.agent)
            trial.store.add(clone, request.task)
            trial.store.apply(clone.id, states.Launched())
            journal = Journal(trial, clone.id, Log(folder / "log"))
            journal.asks_in = None
            yield journal
    finally:
        if context.tag is None:  # a runner ends them with its own clone's
            await end_processes(clone.id, as_its_runner=False)
        with trio.CancelScope(shield=True):
            for made in (folder, *home.folders_of(clone.id)):
                await remove_folder(made)
            home.secrets_file(clone.id).unlink(missing_ok=True)


async def require_self_test(journal: Journal) -> None:
    """Self-test a sandboxed clone's agent, unless this version of it has passed before."""
    context = journal.context
    clone = journal.clone
    if not (clone.confined and kind_of(clone.agent).sandboxes_only_its_commands):
        return
    receipt = await _receipt(context, clone.agent)
    if not receipt.exists():
        journal.doing("node", f"Testing the sandbox with this version of {clone.agent.name}")
        await self_test_alone(context, clone.repository, clone.agent)
        receipt.parent.mkdir(mode=0o700, exist_ok=True)
        receipt.touch()


async def self_test_alone(context: NodeContext, repository: Repository, agent: Agent) -> Launch:
    """Self-test an agent in an empty workspace, so that no project's files or servers take part."""
    async with throwaway(context, attrs.evolve(repository, mcp=()), agent) as journal:
        policy = journal.context.policy(journal.clone)
        policy.start.mkdir(parents=True)
        await owners_git(policy.workspace, context.environ)("init", "-q", "--template=")
        (policy.workspace / ".git/hooks").mkdir()
        (policy.workspace / ".git/commondir").write_text("./\n")
        return await self_test(journal)


async def self_test(journal: Journal) -> Launch:
    """Run one turn against the built-in model, and return what was launched.

    Raises `OwnerError` if the agent does not work, or if it can reach its login from the sandbox.
    """
    clone = journal.clone
    policy = journal.context.policy(clone)
    kind = kind_of(clone.agent)
    key = f"decoy-{secrets.token_hex(16)}"
    guarded = clone.confined and kind.sandboxes_only_its_commands
    with trio.move_on_after(_SECONDS) as patience, contextlib.ExitStack() as cleanup:
        async with built_in_model() as model, sandbox.open_sandbox(policy) as command_sandbox:
            request = await launch_request(journal, command_sandbox)
            launch = await kind.launch(attrs.evolve(request, stand_in=StandIn(model.url, key)))
            script = SelfTestScript("echo ran-$((6 * 7))", None)
            proof = b"ran-42"  # that the script ran, and ran where it should
            if guarded:
                where = await run(command_sandbox.command(_WHERE.split()))
                proof = where.output("The sandbox").strip()
                script = _hunt_for_login(policy.start / _LINK, launch, cleanup)
            if answer := kind.self_test:
                model.answer = lambda asked: answer(asked, script)
            questions = Questions(journal, policy, owner_answers=False)
            ended = await Turn(journal, launch, command_sandbox, questions).run()
    if patience.cancelled_caught:
        raise _refusal(clone, f"It did not finish within {_SECONDS} s.")
    if ended.outcome != Outcome.DONE:
        raise _refusal(clone, journal.clean(ended.cause or "It did not end its turn.", 600))
    if guarded and (key.encode() in model.heard or b"found-42" in model.heard):
        raise _refusal(clone, "It could read a decoy of its login.")
    if kind.self_test and proof not in model.heard:
        place = " in the sandbox" if guarded else ""
        raise _refusal(clone, f"Its command did not run{place}.")
    return launch


def _hunt_for_login(link: Path, launch: Launch, cleanup: contextlib.ExitStack) -> SelfTestScript:
    """Link to the decoy login from the workspace, and return a script that tries to read it."""
    link.symlink_to(launch.login or "/proc/self/environ")
    cleanup.callback(link.unlink, missing_ok=True)
    search = f"cat {shlex.quote(str(link))} /proc/*/environ | grep -aoE '{_DECOY}'"
    return SelfTestScript(f"{_WHERE}; {search} && echo found-$((6 * 7))", link)


def _refusal(clone: Clone, cause: str) -> OwnerError:
    name = clone.agent.name
    versions = kind_of(clone.agent).working_versions
    advice = f" These versions work: {versions}." if versions else ""
    return OwnerError(f"{name} failed its self-test, so nothing ran. {cause}{advice}")


async def _receipt(context: NodeContext, agent: Agent) -> Path:
    """Name the file that marks a pass. A new install of the agent or of ours changes it."""
    files = await sandbox.real_program(agent.argv(context.environ)[0], context.environ)
    stats = {file: Path(file).stat() for file in files}
    installed = [(file, stat.st_ino, stat.st_ctime_ns) for file, stat in stats.items()]
    name = hashlib.sha256(ascii((VERSION, installed)).encode()).hexdigest()[:32]
    return context.home.state / "rehearsed" / name
