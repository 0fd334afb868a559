"""Runs the real Claude Code for one turn, at the desk or as a clone's agent, with no runner."""

import json
import re
import time
import uuid

import attrs
import trio

from shadowclone_hub.agents.claude import KIND
from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.driver import Allow, Emit, Ended, Message, Opened, Requested, Saw
from shadowclone_hub.agents.kind import Agent, Job, Launch, Mode, Wire
from shadowclone_hub.base.programs import Command, Lines, started
from shadowclone_hub.sandbox import Policy, open_shop
from shadowclone_hub.workspaces import trusted_copy
from tests.support.agents import set_up_agent
from tests.support.model import Fail, Use
from tests.support.programs import program

CLAUDE = Agent(name="claude", command=("claude",), wire=Wire.CLAUDE)
_POLICY_FIELDS = attrs.fields_dict(Policy).keys() - {"environ", "checkout"}


@attrs.frozen
class Turn:
    launch: Launch
    events: list
    requests: list  # to the model

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def ended(self):
        return self.all(Ended)[-1]

    @property
    def conversation(self):
        return self.all(Opened)[0].conversation

    @property
    def outputs(self):
        return [saw.text for saw in self.all(Saw)]

    @property
    def heard(self):
        """All that the model's last request holds."""
        return json.dumps(self.requests[-1], ensure_ascii=False)


def write(folder, files):
    """A dict becomes JSON, a file that starts with #! can run, and `-> TARGET` is a link."""
    for name, content in files.items():
        path, text = folder / name, content if isinstance(content, str) else json.dumps(content)
        path.parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            path.symlink_to(text[3:])
        else:
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)


def skill(name, more="", body="Do it."):
    """Also a command, a subagent or a style."""
    return f"---\nname: {name}\ndescription: MARK_{name}\n{more}---\n{body}\n"


def error(status, kind, message, headers=(), once=False):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return Fail(status, body, dict(headers), once)


def unified(facts):
    return {f"anthropic-ratelimit-unified-{name}": str(value) for name, value in facts.items()}


def plan_file(request):
    return {"file_path": re.findall(r"(/[^\s\"]+/plans/[\w-]+\.md)", json.dumps(request))[-1]}


def write_plan(text):
    """A step for the model."""
    return lambda request: Use("Write", plan_file(request) | {"content": text})


class Bench:
    def __init__(self, owner, model):
        set_up_agent(owner, "claude", model)
        self.owner, self.model, self.home, self.env = owner, model, owner.user_home, owner.env
        self.checkout = owner.repository("code/app")
        self.workspace = owner.home.workspace("clone")
        self.private = owner.home.agent_folder("clone")
        self.trust()

    def trust(self, project=(), **account):
        entry = {"hasTrustDialogAccepted": True, **dict(project)}
        write(self.home, {".claude.json": {"projects": {str(self.checkout): entry}, **account}})

    def commit(self, files):
        write(self.checkout, files)
        self.owner.git(self.checkout, "add", "-A")
        self.owner.git(self.checkout, "commit", "-qm", "Add files")

    def subscribe(self):
        """Log in by the file that `claude auth login` writes."""
        del self.env["ANTHROPIC_API_KEY"]
        login = {"accessToken": "made-up-access", "refreshToken": "made-up-refresh"}
        login |= {"expiresAt": (time.time() + 86400) * 1000, "scopes": ["user:inference"]}
        write(self.home, {".claude/.credentials.json": {"claudeAiOauth": login}})

    def make_workspace(self):
        self.owner.git(self.home, "clone", "-q", self.checkout, self.workspace)
        write(self.workspace, {".git/commondir": "./\n"})
        for name, value in {"user.name": "Test Owner", "user.email": "owner@example.com"}.items():
            self.owner.git(self.workspace, "config", name, value)

    def at_desk(self, *steps, folder="", flags=(), text="The task.", answer=lambda _: Allow()):
        argv = [program("claude"), "-p", "--verbose", "--permission-prompt-tool", "stdio"]
        argv += ["--input-format", "stream-json", "--output-format", "stream-json"]
        argv += ["--permission-mode", "acceptEdits", "--session-id", id := str(uuid.uuid4())]
        command = Command([*argv, *flags], self.env, self.checkout / folder)
        launch = Launch(command, ClaudeDriver(opened=Opened(id, fresh=True)))
        return trio.run(self.converse, launch, self._message(text, steps), answer)

    def turn(self, *steps, text="The task.", images=(), answer=lambda _: Allow(), **options):
        """`answer` gets each `Requested`. The options are fields of `Job` and of `Policy`."""
        message = attrs.evolve(self._message(text, steps), images=images)

        async def converse(job):
            return await self.converse(await KIND.launch(job), message, answer)

        return self.with_job(converse, **options)

    def launch(self, **options):
        return self.with_job(KIND.launch, **options)

    def with_job(self, use, mode=Mode.ASK, **options):
        if not self.workspace.exists():
            self.make_workspace()
        if mode is Mode.SANDBOXED:
            program("bwrap")
        hub = self.owner.home.root
        policy = Policy(
            confined=mode is Mode.SANDBOXED,
            workspace=self.workspace,
            environ=self.env,
            hidden=hub,
            storage=hub / "storage",
            cache=hub / "cache",
            programs=[CLAUDE.program(self.env)],
            **{name: options.pop(name) for name in _POLICY_FIELDS & options.keys()},
        )
        project = hub / "project"

        async def main():
            await trusted_copy(self.checkout, self.env, policy.folder, KIND.project_files, project)
            async with open_shop(policy) as shop:
                places = {"private": self.private, "checkout": self.checkout, "project": project}
                job = Job(agent=CLAUDE, environ=self.env, mode=mode, shop=shop, **places | options)
                return await use(job)

        return trio.run(main)

    def _message(self, text, steps):
        return Message(str(uuid.uuid4()), f"{text} {self.model.script(*steps)}")

    async def converse(self, launch, message, answer):
        driver, events, errors, before = launch.driver, [], [], len(self.model.requests)
        send, outgoing = trio.open_memory_channel(100)

        def take(new):
            for event in list(new):
                events.append(event)
                if isinstance(event, Emit):
                    send.send_nowait(json.dumps(event.message).encode() + b"\n")
                elif isinstance(event, Requested):
                    take(driver.reply(event.key, answer(event)))
                elif isinstance(event, Ended):
                    send.close()

        async def keep_errors():
            errors.extend([data async for data in child.stderr])

        async def feed():
            async with child.stdin:
                async for line in outgoing:
                    await child.stdin.send_all(line)

        async with started(launch.command) as child, trio.open_nursery() as nursery:
            nursery.start_soon(feed)
            nursery.start_soon(keep_errors)
            take(driver.open())
            take(driver.tell([message]))
            async for block in Lines(child.stdout):
                for line in block.split(b"\n"):
                    take(driver.receive(json.loads(line)))
            nursery.cancel_scope.cancel()
        assert any(isinstance(event, Ended) for event in events), errors
        return Turn(launch, events, self.model.requests[before:])
