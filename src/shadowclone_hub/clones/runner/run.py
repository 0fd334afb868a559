"""A stretch of work, from `working` to an ended state: prepare, take turns, save, check."""

import contextlib
import traceback

import attrs
import trio

from shadowclone_hub.agents.acp.launch import launch_acp
from shadowclone_hub.agents.claude.launch import launch_claude
from shadowclone_hub.agents.codex.launch import launch_codex
from shadowclone_hub.agents.launch import Plan
from shadowclone_hub.base.causes import explain_os_error, first_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.environment import MARK, masker_for
from shadowclone_hub.clones.runner.journal import Journal
from shadowclone_hub.clones.runner.questions import Inquiries
from shadowclone_hub.clones.runner.setup_and_check import run_check, run_chore
from shadowclone_hub.clones.runner.sweep import sweep
from shadowclone_hub.clones.runner.turn import Turn
from shadowclone_hub.clones.runner.watch import watch
from shadowclone_hub.clones.store.clones import POLL_SECONDS, Store
from shadowclone_hub.clones.store.records import Clone, Delivery, Letter
from shadowclone_hub.clones.store.registry import Registry, Wire
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.sandbox.commands import Role, Sandbox
from shadowclone_hub.tools.results import State
from shadowclone_hub.workspaces.git import owners_git
from shadowclone_hub.workspaces.making import create_workspace
from shadowclone_hub.workspaces.saving import save

CHECK_RETRIES = 2
_SAVE_SECONDS = 600
_LOGIN_SECONDS = 20
_LAUNCHERS = {Wire.CLAUDE: launch_claude, Wire.CODEX: launch_codex, Wire.ACP: launch_acp}


@attrs.define
class Run:
    home: Home
    journal: Journal
    _all_saved: bool = attrs.field(default=False, init=False)

    @property
    def _store(self) -> Store:
        return self.journal.store

    @property
    def _clone(self) -> Clone:
        return self._store.clone(self.journal.id)

    @property
    def _sandbox(self) -> Sandbox:
        return Sandbox(self.home, self._clone, {MARK: self.journal.id})

    async def run(self) -> None:
        id = self.journal.id
        await sweep(id)  # what a dead runner left must be gone before a new agent starts
        try:
            ending = Ending(self._clone.ending) if self._clone.ending else await self._race()
        except* Exception as failures:
            ending = Ending(State.FAILED, _explain(first_of(failures)))
        self._store.close_questions(id)
        await sweep(id)
        try:
            if self._clone.workspace and not self._all_saved:
                await self._save()
        except* Exception as failures:
            ending = Ending(
                State.FAILED, f"Its work could not be saved: {_explain(first_of(failures))}"
            )
            self._store.update(id, unsaved="Its workspace is kept, with all its work.")
        else:
            if self._clone.ending == State.STOPPED:
                ending = Ending(State.STOPPED)
        ending = attrs.evolve(ending, cause=ending.cause and self.journal.clean(ending.cause, 900))
        self.journal.note("node", " ".join(filter(None, (f"{ending.state}.", ending.cause))))
        self._store.finish(id, ending)

    async def _race(self) -> Ending:
        """The work against the owner's stop and the clock."""
        endings = []

        async def work() -> None:
            endings.append(await self._work())
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            endings.append(await watch(self.home, self._store, self.journal.id))
            nursery.cancel_scope.cancel()
        return endings[0]

    async def _work(self) -> Ending:
        await self._follow_registration()
        await self._prepare()
        failed_checks = 0
        while True:
            ending = await self._take_turn()
            if ending.state != State.DONE:
                return ending
            commit, self._all_saved = await self._save(), True
            script = self._clone.repository.check
            if script and not self._has_mail() and (failure := await self._check(script, commit)):
                failed_checks += 1
                if failed_checks > CHECK_RETRIES:
                    return Ending(State.FAILED, f"The check failed {failed_checks} times.")
                self._store.post(Letter(clone_id=self.journal.id, text=failure))
            if not self._has_mail():
                return ending

    async def _follow_registration(self) -> None:
        """The owner may have tightened it while the clone was queued."""
        clone, registry = self._clone, Registry(self._store.db)
        repository, agent = registry.successor(clone.repository), registry.agent(clone.agent.name)
        moved = repository.path != clone.repository.path
        if moved and await owners_git(repository.path).commit_of(clone.base.commit) is None:
            raise OwnerError(f"{repository.name} now names another repository. Add this one again.")
        self._store.update(clone.id, repository=repository, agent=agent)
        self.journal = attrs.evolve(self.journal, mask=masker_for(agent, repository))

    async def _prepare(self) -> None:
        clone = self._clone
        if clone.workspace is None or not self.home.workspace(clone.id).exists():
            self._store.update(clone.id, workspace=None, set_up=False)
            self.journal.doing("node", f"Copying {clone.repository.name} at {clone.base.ref}")
            self._store.update(clone.id, workspace=await create_workspace(self._sandbox))
        if clone.repository.setup and not self._clone.set_up:
            outcome = await run_chore(
                self.journal, self._sandbox, Role.SETUP, clone.repository.setup
            )
            if outcome.status != 0:
                last_line = one_line(outcome.tail.strip().rpartition("\n")[2]) or "no output"
                raise OwnerError(f"The setup command exited with {outcome.status} ({last_line}).")
        self._store.update(clone.id, set_up=True)

    async def _take_turn(self) -> Ending:
        sandbox, id = self._sandbox, self.journal.id
        plan = Plan(sandbox, self._store.letters(id, Delivery.HANDED))
        launch = await _LAUNCHERS[sandbox.clone.agent.wire](plan)
        self._all_saved = False
        with contextlib.ExitStack() as login:
            if sandbox.clone.agent.wire == Wire.CODEX:
                await self._wait_for_login(login)
            inquiries = Inquiries(self.journal, sandbox.workspace)
            ending = await Turn(self.journal, launch, inquiries, login.close, self._save).run()
        await sweep(id)
        return ending

    async def _wait_for_login(self, held: contextlib.ExitStack) -> None:
        """Two that start together would spend the same refresh token."""
        with trio.move_on_after(_LOGIN_SECONDS):
            while not (lock := FileLock.take(self.home.lock_file("codex-login"), patience=0)):
                await trio.sleep(POLL_SECONDS)
            held.enter_context(lock)

    async def _save(self) -> str:
        # Shielded, since a git that is killed leaves its lock in the owner's repository.
        with trio.move_on_after(_SAVE_SECONDS, shield=True):
            commit = await save(self._store, self._sandbox)
            self.journal.note("node", f"Saved {commit[:12]} to {self._clone.branch}")
            return commit
        raise OwnerError(f"git took over {_SAVE_SECONDS} s.")

    async def _check(self, script: str, commit: str) -> str | None:
        """What to tell the agent if the check fails."""
        check = await run_check(self.journal, self._sandbox, script, commit)
        self._store.update(self.journal.id, last_check=check)
        if check.passed:
            return None
        return (
            f"The check `{script}` failed on your work. Mend the cause. It said:\n\n{check.output}"
        )

    def _has_mail(self) -> bool:
        return bool(self._store.letters(self.journal.id, Delivery.PENDING))


def _explain(error: BaseException) -> str:
    if isinstance(error, OwnerError):
        return str(error)
    if isinstance(error, OSError):
        return explain_os_error(error)
    traceback.print_exception(error)
    return f"The runner hit a fault ({type(error).__name__}); state/logs/runners.log has it."
