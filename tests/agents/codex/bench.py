"""The real Codex, run at an owner's desk or launched as a clone's agent, with no runner."""

import contextlib
import json
import shutil
import sys
import uuid

import attrs

from shadowclone_hub.agents.codex import KIND
from shadowclone_hub.agents.driver import (
    Allow,
    Emit,
    Ended,
    Message,
    Opened,
    Requested,
    Said,
)
from shadowclone_hub.agents.kind import Agent, Job, Mode, Wire
from shadowclone_hub.base.programs import Command, started
from shadowclone_hub.sandbox import Policy, open_shop
from shadowclone_hub.tools.calls import Kind
from tests.support.agents import set_up_agent
from tests.support.model import Events
from tests.support.programs import program

CODEX = Agent(name="codex", command=("codex",), wire=Wire.CODEX)
MARK = {"SHADOWCLONE_HUB_CLONE": "first"}
# A server with one tool, which shows where it runs.
MCP_SERVER = """\
import json, os, sys
open(os.environ.get("TRACE", os.devnull), "w")
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "test", "version": "1"}},
    "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": f"looked {dict(os.environ)}"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def answer_with(**item):
    done = {"response": {"id": "response"}}
    item = {"call_id": uuid.uuid4().hex} | item
    return Events([("response.output_item.done", {"item": item}), ("response.completed", done)])


def javascript(code):
    return answer_with(type="custom_tool_call", name="exec", input=code)


def patch(body):
    text = f"*** Begin Patch\n{body}\n*** End Patch\n"
    return answer_with(type="custom_tool_call", name="apply_patch", input=text)


def spawn(task, **more):
    arguments = json.dumps({"task_name": "helper", "message": task, "fork_turns": "none", **more})
    return answer_with(
        type="function_call", namespace="collaboration", name="spawn_agent", arguments=arguments
    )


def skill(folder, name):
    return {f"{folder}/{name}/SKILL.md": f"---\nname: {name}\ndescription: D\n---\nBody of {name}"}


def server(name, **env):
    words = json.dumps(["-IS", "-c", MCP_SERVER])
    variables = "".join(f'env.{key} = "{value}"\n' for key, value in env.items())
    return f'[mcp_servers.{name}]\ncommand = "{program("python3")}"\nargs = {words}\n{variables}'


def write(folder, files):
    """A text that begins with `-> ` is a link, and one that begins with `#!` can run."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            (folder / name).symlink_to(text[3:])
        else:
            (folder / name).write_text(text)
            (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


@attrs.define
class Turn:
    launch: object
    events: list = attrs.Factory(list)

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def ended(self):
        [ended] = self.all(Ended)
        return ended

    @property
    def conversation(self):
        return self.all(Opened)[0].conversation

    @property
    def report(self):
        return self.all(Said)[-1].text


async def messages_of(child):
    rest = b""
    async for data in child.stdout:
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            yield json.loads(line)
    raise AssertionError(f"Codex exited: {await child.stderr.receive_some()}")


async def send(child, message):
    await child.stdin.send_all(json.dumps(message).encode() + b"\n")


class Bench:
    def __init__(self, owner, model):
        program("bwrap")
        set_up_agent(owner, "codex", model)
        self.owner, self.model, self.home = owner, model, owner.user_home
        self.checkout = owner.repository()
        self.workspace = owner.home.workspace("first")
        self.private = owner.home.agent_folder("first")
        self.config_file = self.home / ".codex/config.toml"

    def configure(self, top="", tables=""):
        self.config_file.write_text(f"{top}\n{self.config_file.read_text()}\n{tables}\n")

    def replace_setting(self, old, new):
        assert old in self.config_file.read_text()
        self.config_file.write_text(self.config_file.read_text().replace(old, new))

    def trust(self):
        self.configure(tables=f'[projects."{self.checkout}"]\ntrust_level = "trusted"')

    def make_workspace(self):
        if not self.workspace.exists():
            self.owner.git(self.home, "clone", "-q", self.checkout, self.workspace)
            write(self.workspace, {".git/commondir": "./\n"})
            self.owner.git(self.workspace, "config", "user.name", "Owner")
            self.owner.git(self.workspace, "config", "user.email", "owner@example.com")

    @contextlib.asynccontextmanager
    async def job(self, mode=Mode.SANDBOXED, grants=(), folder="", **fields):
        self.make_workspace()
        hub, project = self.owner.home.root, self.owner.home.root / "project"
        shutil.rmtree(project, ignore_errors=True)
        project.mkdir()
        for name in KIND.project_files:
            for found in self.checkout.rglob(name):
                copy = project / found.relative_to(self.checkout)
                copy.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if found.is_dir() else shutil.copy)(found, copy)
        policy = Policy(
            confined=mode is Mode.SANDBOXED,
            workspace=self.workspace,
            environ=self.owner.env,
            hidden=hub,
            storage=hub / "storage",
            cache=hub / "cache",
            folder=folder,
            mark=MARK,
            programs=[CODEX.program(self.owner.env)],
            read_only=fields.get("kind", Kind.CHANGE) is not Kind.CHANGE,
            **dict(grants),
        )
        async with open_shop(policy) as shop:
            places = {"private": self.private, "checkout": self.checkout, "project": project}
            yield Job(agent=CODEX, environ=self.owner.env, mode=mode, shop=shop, **places | fields)

    async def turn(self, text, mode=Mode.SANDBOXED, *, images=(), reply=lambda _: Allow(), **job):
        async with self.job(mode, **job) as made:
            message = Message(str(uuid.uuid4()), text, images)
            return await self.converse(await KIND.launch(made), message, reply)

    async def converse(self, launch, message, reply=lambda _: Allow(), watch=lambda _: None):
        turn, driver = Turn(launch), launch.driver

        async def take(events):
            for event in events:
                if isinstance(event, Emit):
                    await send(child, event.message)
                    continue
                print(str(event)[:500], file=sys.stderr)  # for a failure's report
                turn.events.append(event)
                watch(event)
                if isinstance(event, Opened):
                    await take(driver.tell([message]))
                elif isinstance(event, Requested) or getattr(event, "prompts", None):
                    await take(driver.reply(event.key, reply(event)))

        async with (
            started(launch.command) as child,
            contextlib.aclosing(messages_of(child)) as lines,
        ):
            await take(driver.open())
            while not turn.all(Ended):
                await take(driver.receive(await anext(lines)))
            await child.stdin.aclose()
            await child.wait()
        return turn

    @contextlib.asynccontextmanager
    async def desk(self, folder="", **variables):
        """The owner's own Codex, which stays open."""
        argv = [self.owner.bin / "codex", "app-server"]
        command = Command(argv, self.owner.env | variables, self.checkout / folder)
        async with started(command) as child, contextlib.aclosing(messages_of(child)) as lines:
            desk = Desk(child, lines, str(self.checkout / folder))
            client = {"name": "desk", "version": "1"}
            await desk.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            yield desk

    def outputs(self):
        """What the tools gave the model, so far in this conversation."""
        return [
            str(item["output"]) for item in self.model.requests[-1]["input"] if "output" in item
        ]


@attrs.define
class Desk:
    child: object
    lines: object
    cwd: str
    asked: list = attrs.Factory(list)

    async def call(self, method, **params):
        await send(self.child, {"id": method, "method": method, "params": params})
        return (await self._until(lambda message: message.get("id") == method))["result"]

    async def start(self, **params):
        return (await self.call("thread/start", cwd=self.cwd, **params))["thread"]["id"]

    async def turn(self, thread, text, **params):
        await self.call(
            "turn/start", threadId=thread, input=[{"type": "text", "text": text}], **params
        )
        await self._until(lambda message: message.get("method") == "turn/completed")

    async def _until(self, wanted):
        while not wanted(message := await anext(self.lines)):
            if "method" in message and "id" in message:
                self.asked.append(message["params"]["command"])
                await send(self.child, {"id": message["id"], "result": {"decision": "accept"}})
        return message
