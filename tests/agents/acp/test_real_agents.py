"""OpenCode and Gemini CLI themselves, against the scripted model."""

import json

import attrs
import pytest

from shadowclone_hub.agents.acp import KIND
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Deny,
    Did,
    Dropped,
    Ended,
    Heard,
    Image,
    Opened,
    Outcome,
    Planned,
    Progressed,
    Requested,
    Retrying,
    Said,
    Todo,
)
from shadowclone_hub.agents.kind import Agent, Mode, StandIn
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from tests.agents.harness import AgentHarness
from tests.support.agents import ACP_COMMANDS, MADE_UP_KEY, prepare_agent, settings_files
from tests.support.model import Fail, Run, Say, Use

pytestmark = pytest.mark.programs

_ONE_PROCESS = "GEMINI_CLI_NO_RELAUNCH"
DONE = Ended(Outcome.DONE)
DOT = (  # a PNG of one pixel
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


class AcpHarness(AgentHarness):
    """Each turn goes on with the conversation of the last."""

    farewell_seconds = 2

    def __init__(self, owner, name, model):
        variables = prepare_agent(owner, name, model)
        readable = settings_files(owner, name)
        if name == "gemini":  # or it starts itself a second time, for a larger heap
            owner.env[_ONE_PROCESS] = "true"
            variables = (*variables, _ONE_PROCESS)
        agent = Agent(name=name, command=ACP_COMMANDS[name], env=variables, readable=readable)
        super().__init__(owner, model, agent, owner.repository())
        self.private.mkdir(parents=True)
        self.conversation = None

    async def turn(self, *said, **options):
        messages = (AgentMessage("id", each) if isinstance(each, str) else each for each in said)
        options["ports"] = [self.model.server_port]
        turn = await self.launch_and_converse(*messages, conversation=self.conversation, **options)
        if turn.of(Opened):
            self.conversation = turn.conversation
        return turn


def methods(turn):
    return [line.get("method") for line in turn.sent]


def refusal(status, message, **more):
    return Fail(status, {"error": {"message": message}}, **more)


async def test_opencode_plans_then_works_on_the_resumed_conversation(owner, model):
    harness = AcpHarness(owner, "opencode", model)
    config = json.loads(owner.env["OPENCODE_CONFIG_CONTENT"])
    second = {"reasoning": True, "modalities": {"input": ["text", "image"], "output": ["text"]}}
    config["provider"]["scripted"]["models"]["second"] = second
    owner.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    file = harness.workspace / "new.txt"
    write = Use("write", {"filePath": str(file), "content": "Hello"})

    script = model.script(write, Say("My plan."))
    events = await harness.turn(script, kind=Kind.PLAN, effort=Effort.LOW, mcp=["docs"])
    assert events.texts(Said) == ["My plan."]
    assert events[-1] == DONE
    assert not file.exists()
    assert "End with a plan" in model.heard
    assert "effort low" in events.texts(Dropped)[0]
    assert "--mcp (docs)" in events.launch.left_out[0]

    todos = [("Write", "completed"), ("Test", "in_progress"), ("Rest", "cancelled")]
    todos = [{"content": text, "status": status, "priority": "low"} for text, status in todos]
    script = model.script(write, Use("todowrite", {"todos": todos}), refusal(400, "The sky fell"))
    message = AgentMessage("id", script, (Image("image/png", DOT),))
    events = await harness.turn(message, model="scripted/second", effort=Effort.MAX)
    assert "session/resume" in methods(events)
    assert model.heard.count("My plan.") == 1
    assert file.read_text() == "Hello"
    assert events.of(Progressed) == [Progressed((Todo("Write", True), Todo("Test", False)))]
    assert model.requests[-1].items() >= {"model": "second", "reasoning_effort": "high"}.items()
    assert f"data:image/png;base64,{DOT}" in model.heard
    assert events[-1].outcome == Outcome.FAILED
    assert "The sky fell" in events[-1].cause


@pytest.mark.thorough
async def test_opencode_names_a_lost_conversation(owner, model):
    harness = AcpHarness(owner, "opencode", model)
    harness.conversation = "ses_that_was_lost"
    events = await harness.turn()
    assert "could not open its earlier conversation" in events.texts(Dropped)[0]
    assert events.of(Opened)[0].fresh


async def test_gemini_plans_then_works_on_the_loaded_conversation(owner, model):
    harness = AcpHarness(owner, "gemini", model)
    plan = Use("write_file", {"file_path": "plan.md", "content": "1. Greet."})
    leave = Use("exit_plan_mode", {"plan_filename": "plan.md"})
    first = AgentMessage("first", model.script(Run("touch early"), plan, leave, Say("Too late.")))
    events = await harness.turn(first, kind=Kind.PLAN)
    assert events.of(Planned) == [Planned("1. Greet.")]
    assert events.of(Requested) == []
    assert events.of(Said) == []
    assert events[-1] == DONE
    assert owner.git(harness.workspace, "status", "--porcelain") == ""

    write = Use("write_file", {"file_path": "new.txt", "content": "Hello"})
    busy = refusal(503, "Overloaded", once=True)
    script = model.script(write, Run("touch late"), busy, Say("I greeted."))
    message = AgentMessage("second", f"$about {script}", (Image("image/png", DOT),))
    events = await harness.turn(message, model="second", doubtful=[first])
    assert events.of(Heard) == [Heard("first"), Heard("second")]
    edit, command = events.of(Requested)
    assert '"newText": "Hello"' in edit.text
    assert command.subject == "touch late"
    assert events.texts(Did)[-1] == "$ touch late"
    assert owner.git(harness.workspace, "status", "--porcelain") == "?? late\n?? new.txt"
    assert "Overloaded" in events.of(Retrying)[0].cause
    assert events.texts(Said) == ["I greeted."]
    assert events[-1] == DONE
    assert model.requests[-1]["model"] == "second"
    assert DOT in model.heard


async def test_gemini_keeps_its_conversation_in_the_sandbox(owner, model):
    harness = AcpHarness(owner, "gemini", model)
    settings = owner.user_home / ".gemini" / "settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"security": {}}))
    script = model.script(Run("touch denied"), Say("The first answer."))
    events = await harness.turn(script, mode=Mode.SANDBOXED, reply=lambda _: Deny("No"))
    assert events[-1] == DONE
    assert not (harness.workspace / "denied").exists()
    assert MADE_UP_KEY in events.launch.secrets
    assert (harness.private / "home" / ".gemini").is_dir()

    events = await harness.turn(model.script(refusal(400, "The sky fell")), mode=Mode.SANDBOXED)
    assert model.heard.count("The first answer.") == 1
    assert events.of(Said) == []
    assert events[-1].outcome == Outcome.FAILED
    assert "The sky fell" in events[-1].cause

    # With a key alone, it loads a conversation only after `authenticate`.
    harness.agent = attrs.evolve(harness.agent, env=("GEMINI_API_KEY", _ONE_PROCESS))
    events = await harness.turn(mode=Mode.SANDBOXED)
    assert methods(events) == ["initialize", "session/load", "authenticate", "session/load"]
    assert not events.of(Opened)[0].fresh


async def test_gemini_without_its_key_says_so_and_keeps_the_owners_other_login(owner, model):
    harness = AcpHarness(owner, "gemini", model)
    saved = owner.user_home / ".gemini" / "oauth_creds.json"
    saved.write_text("{}")
    del owner.env["GEMINI_API_KEY"]
    harness.agent = attrs.evolve(
        harness.agent, env=("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", _ONE_PROCESS)
    )
    events = await harness.turn("Hello")
    assert "gemini is not logged in" in events[-1].cause
    assert "GEMINI_API_KEY" in events.launch.left_out[0]
    assert "authenticate" not in methods(events)
    assert saved.exists()


async def test_a_trial_goes_only_as_far_as_initialize(owner, model):
    async with AcpHarness(owner, "opencode", model).launch_request(
        stand_in=StandIn(model.url, "k")
    ) as launch_request:
        driver = (await KIND.launch(launch_request)).driver
    [hello] = driver.open()
    assert hello.message["method"] == "initialize"
    assert list(driver.receive({"id": hello.message["id"], "result": {}})) == [DONE]
