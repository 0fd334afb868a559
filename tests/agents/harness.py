"""Launches a real agent as a clone's, and talks to it as a runner does, with no clone around it."""

import contextlib
import json
import math
import sys
import uuid

import attrs
import trio

from shadowclone_hub.agents.driver import (
    AgentMessage,
    Allow,
    Asked,
    Emit,
    Ended,
    Later,
    Opened,
    Outcome,
    Requested,
    Said,
    Saw,
)
from shadowclone_hub.agents.kind import LaunchRequest, Mode
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.programs import Lines, started
from shadowclone_hub.git.trusted_files import trusted_copy
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.runner import self_test
from shadowclone_hub.sandbox import Policy, open_sandbox
from tests.support.files import write
from tests.support.programs import program

PROCESS_TAG = {"SHADOWCLONE_HUB_CLONE": "first"}
JUNK = [None, True, -1, 1e300, float("nan"), "", "\ud800", [], [[]], {}, {"a": None}]
_POLICY_FIELDS = attrs.fields_dict(Policy).keys() - {"environ", "checkout"}


def message(text, images=()):
    return AgentMessage(str(uuid.uuid4()), text, images)


def allow(_):
    return Allow()


def skip_self_test(own_node, agent):
    """Spares a launch, in a test of something else."""
    receipt = trio.run(self_test._receipt, own_node.context, agent)
    receipt.parent.mkdir(exist_ok=True)
    receipt.touch()


class Events(list):
    def of(self, kind):
        return [event for event in self if isinstance(event, kind)]

    def texts(self, kind):
        return [event.text for event in self.of(kind)]


class Turn(Events):
    """Its events, apart from the lines that were sent to the agent."""

    def __init__(self, launch):
        self.launch = launch
        self.sent = []
        self.requests = []  # to the model

    @property
    def ended(self):
        [ended] = self.of(Ended)
        return ended

    @property
    def conversation(self):
        return self.of(Opened)[0].conversation

    @property
    def report(self):
        return self.texts(Said)[-1]

    @property
    def outputs(self):
        return self.texts(Saw)

    @property
    def heard(self):
        """All that the model's last request holds."""
        return json.dumps(self.requests[-1], ensure_ascii=False)


class Talk:
    """One process of an agent, which may take several turns."""

    def __init__(self, launch, child, model):
        self._launch = launch
        self._child = child
        self._model = model
        self._blocks = Lines(child.stdout)
        self._lines = []
        self._opening = launch.driver.open()
        self._later = []

    async def turn(self, *messages, reply=allow, watch=lambda _: None):
        """`reply` gets each question and permission. With no message, it only opens."""
        driver = self._launch.driver
        turn = Turn(self._launch)
        before = len(self._model.requests)

        async def take(events):
            for event in list(events):
                if isinstance(event, Emit):
                    turn.sent.append(event.message)
                    await self._child.stdin.send_all(json.dumps(event.message).encode() + b"\n")
                    continue
                print(ascii(event)[:500], file=sys.stderr)  # for a failure's report
                turn.append(event)
                watch(event)
                if isinstance(event, Later):
                    self._later.append((trio.current_time() + event.seconds, event))
                elif isinstance(event, Requested | Asked):
                    await take(driver.reply(event.key, reply(event)))

        await take(self._opening)
        while not (driver.listening or turn.of(Ended)):
            await take(await self._next_events())
        if not turn.of(Ended):
            await take(driver.tell(messages) if messages else [Ended(Outcome.DONE)])
        while not turn.of(Ended):
            await take(await self._next_events())
        turn.requests = self._model.requests[before:]
        return turn

    async def _next_events(self):
        self._later.sort(key=lambda pair: pair[0])
        with trio.move_on_at(self._later[0][0] if self._later else math.inf):
            while not self._lines:
                block = await anext(self._blocks, None)
                assert block is not None, "the agent exited"
                self._lines = [line for line in block.split(b"\n") if line.startswith(b"{")]
            return self._launch.driver.receive(json.loads(self._lines.pop(0)))
        return self._later.pop(0)[1].then()


class AgentHarness:
    """An owner's checkout, and the workspace and private folder of one clone."""

    usual_mode = Mode.ASK
    farewell_seconds = math.inf  # for the agent to exit once its stdin is closed

    def __init__(self, owner, model, agent, checkout):
        self.owner = owner
        self.model = model
        self.agent = agent
        self.checkout = checkout
        self.home = owner.user_home
        self.env = owner.env
        owner.home.create()
        self.workspace = owner.home.workspace("first")
        self.private = owner.home.agent_folder("first")

    def commit(self, files):
        write(self.checkout, files)
        self.owner.git(self.checkout, "add", "-A")
        self.owner.git(self.checkout, "commit", "-qm", "Add files")

    def make_workspace(self):
        if not self.workspace.exists():
            identity = ["-c", "user.name=Test Owner", "-c", "user.email=owner@example.com"]
            self.owner.git(self.home, "clone", "-q", *identity, self.checkout, self.workspace)
            write(self.workspace, {".git/commondir": "./\n"})

    @contextlib.asynccontextmanager
    async def launch_request(self, mode=None, **options):
        """The options are fields of `LaunchRequest` and of `Policy`."""
        mode = mode or self.usual_mode
        hub = self.owner.home.root
        if mode is Mode.SANDBOXED:
            program("bwrap")
        self.make_workspace()
        policy = Policy(
            confined=mode is Mode.SANDBOXED,
            workspace=self.workspace,
            environ=self.env,
            hidden=hub,
            work=self.owner.home.work,
            storage=hub / "storage",
            cache=hub / "cache",
            tag=PROCESS_TAG,
            programs=[self.agent.program(self.env)],
            read_only=options.get("kind", Kind.CHANGE) is not Kind.CHANGE,
            **{name: options.pop(name) for name in _POLICY_FIELDS & options.keys()},
        )
        project = hub / "project"
        names = kind_of(self.agent).project_files
        await trusted_copy(self.checkout, self.env, policy.folder, names, project)
        async with open_sandbox(policy) as command_sandbox:
            places = {"private": self.private, "checkout": self.checkout, "project": project}
            yield LaunchRequest(
                agent=self.agent,
                environ=self.env,
                mode=mode,
                command_sandbox=command_sandbox,
                **places | options,
            )

    @contextlib.asynccontextmanager
    async def talk(self, launch):
        async def show_errors():
            async for block in Lines(child.stderr):
                print(block.decode(errors="replace"), file=sys.stderr)

        async with started(launch.command) as child, trio.open_nursery() as nursery:
            nursery.start_soon(show_errors)
            yield Talk(launch, child, self.model)
            await child.stdin.aclose()
            with trio.move_on_after(self.farewell_seconds):
                async for _ in child.stdout:
                    pass
                await child.wait()
            nursery.cancel_scope.cancel()

    async def converse(self, launch, *messages, **hooks):
        async with self.talk(launch) as talk:
            return await talk.turn(*messages, **hooks)

    async def launch_and_converse(self, *messages, reply=allow, **options):
        async with self.launch_request(**options) as launch_request:
            launch = await kind_of(self.agent).launch(launch_request)
            return await self.converse(launch, *messages, reply=reply)
