"""The real Codex, run in a local session or launched as a clone's agent, with no runner."""

import contextlib
import json
import uuid

import attrs

from shadowclone_hub.agents.kind import Agent, Mode, Wire
from shadowclone_hub.base.programs import Command, started
from tests.agents.harness import AgentHarness, message
from tests.support.agents import set_up_agent
from tests.support.model import Events
from tests.support.programs import program

CODEX = Agent(name="codex", command=("codex",), wire=Wire.CODEX)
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


def skip_npms_launcher(owner):
    """It starts node for each launch, which costs as much as Codex does."""
    packages = program("codex").resolve().parents[2]
    [native] = packages.glob("codex-*/vendor/*/bin/codex")
    (owner.bin / "codex").unlink()
    (owner.bin / "codex").symlink_to(native)


async def messages_of(child):
    rest = b""
    async for data in child.stdout:
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            yield json.loads(line)
    raise AssertionError(f"Codex exited: {await child.stderr.receive_some()}")


async def send(child, line):
    await child.stdin.send_all(json.dumps(line).encode() + b"\n")


class CodexHarness(AgentHarness):
    usual_mode = Mode.SANDBOXED

    def __init__(self, owner, model, *, by_npms_launcher=False):
        program("bwrap")
        set_up_agent(owner, "codex", model)
        if not by_npms_launcher:
            skip_npms_launcher(owner)
        super().__init__(owner, model, CODEX, owner.repository())
        self.config_file = self.home / ".codex/config.toml"

    def configure(self, top="", tables=""):
        self.config_file.write_text(f"{top}\n{self.config_file.read_text()}\n{tables}\n")

    def replace_setting(self, old, new):
        assert old in self.config_file.read_text()
        self.config_file.write_text(self.config_file.read_text().replace(old, new))

    def trust(self):
        self.configure(tables=f'[projects."{self.checkout}"]\ntrust_level = "trusted"')

    async def turn(self, text, mode=None, *, images=(), **options):
        return await self.launch_and_converse(message(text, images), mode=mode, **options)

    @contextlib.asynccontextmanager
    async def local_session(self, folder="", **variables):
        """The owner's own Codex, which stays open."""
        argv = [self.owner.bin / "codex", "app-server"]
        command = Command(argv, self.owner.env | variables, self.checkout / folder)
        async with started(command) as child, contextlib.aclosing(messages_of(child)) as lines:
            local = LocalCodex(child, lines, str(self.checkout / folder))
            client = {"name": "local", "version": "1"}
            await local.call(
                "initialize", clientInfo=client, capabilities={"experimentalApi": True}
            )
            yield local

    def outputs(self):
        """What the tools gave the model, so far in this conversation."""
        return [
            str(item["output"]) for item in self.model.requests[-1]["input"] if "output" in item
        ]


@attrs.define
class LocalCodex:
    child: object
    lines: object
    cwd: str
    asked: list = attrs.Factory(list)

    async def call(self, method, **params):
        await send(self.child, {"id": method, "method": method, "params": params})
        return (await self._until(lambda line: line.get("id") == method))["result"]

    async def start(self, **params):
        return (await self.call("thread/start", cwd=self.cwd, **params))["thread"]["id"]

    async def turn(self, thread, text, **params):
        await self.call(
            "turn/start", threadId=thread, input=[{"type": "text", "text": text}], **params
        )
        await self._until(lambda line: line.get("method") == "turn/completed")

    async def _until(self, wanted):
        while not wanted(line := await anext(self.lines)):
            if "method" in line and "id" in line:
                self.asked.append(line["params"]["command"])
                await send(self.child, {"id": line["id"], "result": {"decision": "accept"}})
        return line
