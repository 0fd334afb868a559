"""Runs the real Claude Code for one turn, locally or as a clone's agent, with no runner."""

import functools
import json
import re
import time
import uuid

import trio

from shadowclone_hub.agents.claude import KIND
from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.driver import Opened
from shadowclone_hub.agents.kind import Agent, Launch, Wire
from shadowclone_hub.base.programs import Command
from tests.agents.harness import AgentHarness, allow, message
from tests.support.agents import set_up_agent
from tests.support.files import write
from tests.support.model import Fail, Use
from tests.support.programs import program

CLAUDE = Agent(name="claude", command=("claude",), wire=Wire.CLAUDE)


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


class ClaudeHarness(AgentHarness):
    def __init__(self, owner, model):
        set_up_agent(owner, "claude", model)
        super().__init__(owner, model, CLAUDE, owner.repository("code/app"))
        self.trust()

    def trust(self, project=(), **account):
        entry = {"hasTrustDialogAccepted": True, **dict(project)}
        write(self.home, {".claude.json": {"projects": {str(self.checkout): entry}, **account}})

    def subscribe(self):
        """Log in by the file that `claude auth login` writes."""
        del self.env["ANTHROPIC_API_KEY"]
        login = {"accessToken": "made-up-access", "refreshToken": "made-up-refresh"}
        login |= {"expiresAt": (time.time() + 86400) * 1000, "scopes": ["user:inference"]}
        write(self.home, {".claude/.credentials.json": {"claudeAiOauth": login}})

    def local_session(self, *steps, folder="", flags=(), text="The task.", reply=allow):
        argv = [program("claude"), "-p", "--verbose", "--permission-prompt-tool", "stdio"]
        argv += ["--input-format", "stream-json", "--output-format", "stream-json"]
        argv += ["--permission-mode", "acceptEdits", "--session-id", id := str(uuid.uuid4())]
        command = Command([*argv, *flags], self.env, self.checkout / folder)
        launch = Launch(command, ClaudeDriver(opened=Opened(id, fresh=True)))
        return trio.run(
            functools.partial(self.converse, launch, self.task(steps, text), reply=reply)
        )

    def turn(self, *steps, text="The task.", images=(), **options):
        task = self.task(steps, text, images)
        return trio.run(functools.partial(self.launch_and_converse, task, **options))

    def launch(self, **options):
        async def launch():
            async with self.launch_request(**options) as launch_request:
                return await KIND.launch(launch_request)

        return trio.run(launch)

    def task(self, steps, text="The task.", images=()):
        return message(f"{text} {self.model.script(*steps)}", images)
