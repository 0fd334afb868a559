"""Runs one turn of an ACP agent as a runner does, with no clone around it."""

import json

import attrs
import trio

from shadowclone_hub.agents.acp import KIND
from shadowclone_hub.agents.driver import (
    Allow,
    Emit,
    Ended,
    Later,
    Message,
    Opened,
    Outcome,
    Requested,
)
from shadowclone_hub.agents.kind import Agent, Job, Mode
from shadowclone_hub.base.programs import Lines, started
from shadowclone_hub.sandbox import Policy, open_shop
from tests.support.agents import ACP_COMMANDS, prepare_agent, settings_files
from tests.support.waiting import PATIENCE


class Events(list):
    def of(self, kind):
        return [event for event in self if isinstance(event, kind)]

    def texts(self, kind):
        return [event.text for event in self.of(kind)]


class Bench:
    """One real agent in one workspace. Each turn goes on with the conversation of the last."""

    def __init__(self, owner, name, model):
        self.owner, self.workspace = owner, owner.repository()
        variables = prepare_agent(owner, name, model)
        readable = settings_files(owner, name)
        self.agent = Agent(name=name, command=ACP_COMMANDS[name], env=variables, readable=readable)
        self.conversation = None
        self.private = owner.folder / "private"
        self.private.mkdir()

    async def turn(self, message, *, reply=Allow(), confined=False, **wishes):  # noqa: B008
        """With no message, it ends once the conversation is open."""
        folder, environ = self.owner.folder, self.owner.env
        policy = Policy(
            confined=confined,
            workspace=self.workspace,
            environ=environ,
            hidden=self.owner.home.root,
            storage=folder / "storage",
            cache=folder / "cache",
            programs=[self.agent.program(environ)],
        )
        async with open_shop(policy) as shop:
            job = Job(
                agent=self.agent,
                environ=environ,
                mode=Mode.SANDBOXED if confined else Mode.ASK,
                shop=shop,
                private=self.private,
                checkout=self.workspace,
                project=self.workspace,
                conversation=self.conversation,
            )
            self.launch = await KIND.launch(attrs.evolve(job, **wishes))
            message = Message("id", message) if isinstance(message, str) else message
            with trio.fail_after(PATIENCE):
                events = await _converse(self.launch, message, reply)
        for opened in events.of(Opened):
            self.conversation = opened.conversation
        return events


async def _converse(launch, message, reply):
    driver, events = launch.driver, Events()
    outgoing, to_write = trio.open_memory_channel(100)

    def take(new):
        for event in new:
            events.append(event)
            match event:
                case Emit():
                    outgoing.send_nowait(json.dumps(event.message).encode() + b"\n")
                case Later():
                    nursery.start_soon(wait, event)
                case Requested():
                    take(driver.reply(event.key, reply))
                case Ended():
                    outgoing.close()
                    nursery.cancel_scope.relative_deadline = 2
        if driver.listening and not events.of(Ended):
            take(driver.tell([message]) if message else [Ended(Outcome.DONE)])

    async def wait(later):
        await trio.sleep(later.seconds)
        take(later.then())

    async def show_errors():
        async for block in Lines(child.stderr):
            print(block.decode(errors="replace"))

    def read(block):
        for line in block.split(b"\n"):
            if line.startswith(b"{") and not events.of(Ended):
                take(list(driver.receive(json.loads(line))))

    async def write():
        async with child.stdin:
            async for line in to_write:
                await child.stdin.send_all(line)

    async with started(launch.command) as child, trio.open_nursery() as nursery:
        nursery.start_soon(write)
        nursery.start_soon(show_errors)
        take(driver.open())
        async for block in Lines(child.stdout):
            read(block)
        nursery.cancel_scope.cancel()
    return events
