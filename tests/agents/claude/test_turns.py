"""The real Claude Code as a clone's agent: logins, kinds, errors, servers and conversations."""

import base64
import io
import json
import re
import sys
from datetime import UTC, datetime, timedelta

import attrs
import pytest
from PIL import Image as Picture

from shadowclone_hub.agents.claude import KIND
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Deny,
    Dropped,
    Heard,
    Image,
    Opened,
    Outcome,
    Planned,
    Progressed,
    QuotaSeen,
    Requested,
    Retrying,
    Said,
    Scope,
    Todo,
    Used,
)
from shadowclone_hub.agents.kind import Mode, SelfTestScript, StandIn
from shadowclone_hub.agents.stand_in import built_in_model
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from tests.agents.claude.harness import error, plan_file, unified, write_plan
from tests.agents.harness import message
from tests.support.agents import MADE_UP_KEY
from tests.support.files import write
from tests.support.model import TOKENS_OUT, Events, Run, Say, Use, With

pytestmark = pytest.mark.programs

GUARDED = [Mode.ASK, Mode.SANDBOXED]
# Claude Code ignores a usage window that ends further away than a window lasts.
RESET = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=4)


@pytest.mark.parametrize("mode", GUARDED)
def test_a_subscriber_is_logged_in_and_sees_the_quota_and_the_limit(harness, mode):
    harness.subscribe()
    (harness.home / ".claude").rename(harness.home / ".claude-login")
    write(harness.home, {".claude/.credentials.json": "-> ../.claude-login/.credentials.json"})
    before = {f: f.read_bytes() for f in harness.home.glob(".claude*/*")}
    at = int(RESET.timestamp())
    good = {
        "status": "allowed",
        "reset": at - 9,
        "representative-claim": "five_hour",
        "5h-utilization": 0.2,
        "5h-reset": at - 9,
    }
    good |= {"7d-utilization": 0.55, "7d-reset": at}
    spent = {"status": "rejected", "reset": at, "representative-claim": "five_hour"}
    limit = error(429, "rate_limit_error", "Too much", unified(spent))
    turn = harness.turn(With(Run("ls"), unified(good)), limit, mode=mode)
    assert harness.model.headers[-1]["authorization"] == "Bearer made-up-access"
    assert turn.of(QuotaSeen) == [QuotaSeen(55, RESET), QuotaSeen(100, RESET)]
    assert turn.ended.outcome == Outcome.LIMITED
    assert turn.ended.resets_at == RESET
    assert turn.of(Said) == []
    assert {f: f.read_bytes() for f in before} == before


async def test_what_each_error_of_the_model_leads_to(harness):
    harness.env["CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK"] = "1"  # for the stream that is cut
    too_long = "prompt is too long: 300000 tokens > 200000 maximum"
    async with (
        harness.launch_request() as launch_request,
        harness.talk(await KIND.launch(launch_request)) as talk,
    ):
        for step, outcome, words in [
            (error(529, "overloaded_error", "Overloaded"), Outcome.PASSING_ERROR, "Overloaded"),
            (error(429, "rate_limit_error", "Slow down"), Outcome.PASSING_ERROR, "Slow down"),
            (Events([]), Outcome.PASSING_ERROR, ""),
            (error(400, "invalid_request_error", "The sky fell"), Outcome.FAILED, "The sky fell"),
            (error(401, "authentication_error", "No"), Outcome.FAILED, "`claude auth login`"),
            (error(400, "invalid_request_error", too_long), Outcome.TOO_LONG, "Prompt is too long"),
        ]:
            ended = (await talk.turn(harness.task([step] * 5))).ended
            assert ended.outcome == outcome, ended
            assert words in ended.cause, ended


async def test_messages_that_waited_together_are_heard_in_one_request(harness):
    both = [message("The task."), message("And more.")]
    first = await harness.launch_and_converse(*both)
    assert len(first.requests) == 1
    assert "The task.\\n\\nAnd more." in first.heard
    assert first.of(Heard) == [Heard(each.id) for each in both]
    doubtful = [message("Never sent."), *both, message("The task.")]
    async with harness.launch_request(
        conversation=first.conversation, doubtful=doubtful
    ) as launch_request:
        _hooks, *heard, _opened = (await KIND.launch(launch_request)).driver.open()
    assert heard == first.of(Heard)


@pytest.mark.parametrize("mode", GUARDED)
def test_a_key_helper_in_the_home_logs_in_and_its_expiry_restarts(harness, mode):
    del harness.env["ANTHROPIC_API_KEY"]
    files = {"bin/key": '#!/bin/sh\necho "$(cat ~/key)-$VAULT"', "key": "helped"}
    write(harness.home, files | {".claude/settings.json": {"apiKeyHelper": "~/bin/key"}})
    harness.env["VAULT"] = "made-up"
    turn = harness.turn(Run("env"), error(401, "authentication_error", "Expired"), mode=mode)
    sent = harness.model.headers[-1]
    assert sent["x-api-key"] == "helped-made-up"
    assert sent["authorization"] == "Bearer helped-made-up"
    assert "helped-made-up" in turn.launch.secrets
    assert "helped" not in turn.heard or mode is Mode.ASK
    assert turn.ended.outcome is Outcome.RESTART


def test_effort_a_model_todos_a_retry_an_image_and_an_attachment(harness):
    harness.env |= {"CLAUDE_CODE_MAX_RETRIES": "1", "CLAUDE_CODE_EFFORT_LEVEL": "high"}
    attachments = harness.owner.home.root / "attachments"
    png = io.BytesIO()
    write(attachments, {"notes.txt": "Attached words"})
    Picture.new("RGB", (8, 8)).save(png, "PNG")
    image = Image("image/png", base64.b64encode(png.getvalue()).decode())
    todos = [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "pending"}]
    turn = harness.turn(
        error(500, "api_error", "Oops", once=True),
        Use("TodoWrite", {"todos": [todo | {"activeForm": "Busy"} for todo in todos]}),
        Use("Read", {"file_path": str(attachments / "notes.txt")}),
        Run(f"cat {attachments}/notes.txt"),
        text="/clear",
        images=(image,),
        mode=Mode.SANDBOXED,
        model="sonnet",
        effort=Effort.LOW,
        attachments=attachments,
    )
    request = turn.requests[-1]
    assert "sonnet" in request["model"]
    assert request["output_config"]["effort"] == "low"
    assert turn.of(Retrying) == [Retrying("HTTP 500, try 1 of 1")]
    assert turn.of(Progressed) == [Progressed((Todo("Read", True), Todo("Fix", False)))]
    assert image.base64 in turn.heard
    assert "The message: /clear" in turn.heard
    assert turn.heard.count("Attached words") == 2
    assert turn.of(Requested) == []
    assert len(turn.of(Heard)) == 1
    assert turn.of(Used)[0].usage.output_tokens == 4 * TOKENS_OUT


@pytest.mark.parametrize("mode", GUARDED)
def test_a_plan_is_revised_and_then_carried_out(harness, mode):
    write(harness.home, {".claude/settings.json": {"permissions": {"allow": ["Edit", "Write"]}}})
    early = Use("Write", {"file_path": str(harness.workspace / "early"), "content": "x"})
    done = Use("ExitPlanMode", {})
    options = {"mode": mode, "reply": lambda _: Deny("No.")}
    planning = options | {"kind": Kind.PLAN}
    planning["text"] = "The first words of a task give its plan file a name."
    first = harness.turn(early, Run("touch early"), done, write_plan("One"), done, **planning)
    assert first.of(Planned) == [Planned("One")]
    assert first.ended.outcome == Outcome.DONE
    assert not (harness.workspace / "early").exists()

    planning["conversation"] = options["conversation"] = first.conversation
    second = harness.turn(
        lambda request: Use("Read", plan_file(request)), write_plan("Two"), done, **planning
    )
    assert second.of(Planned) == [Planned("Two")]
    assert second.of(Requested) == []

    work = harness.turn(early, text="Approved.", **options)
    assert (harness.workspace / "early").exists()
    assert "is saved for the owner" in work.heard
    assert "Only read, and" not in work.heard
    assert "Exited Plan Mode" in work.heard


def test_a_plan_that_it_proposes_unasked(harness):
    steps = [Use("EnterPlanMode", {}), write_plan("Mine"), Use("ExitPlanMode", {}), Run("touch a")]
    turn = harness.turn(*steps, mode=Mode.SANDBOXED)
    assert turn.of(Planned) == [Planned("Mine")]
    assert turn.of(Requested) == []
    assert turn.ended.outcome == Outcome.DONE
    assert not (harness.workspace / "a").exists()


def test_a_question_only_reads(harness):
    write(harness.home, {".claude/settings.json": {"permissions": {"allow": ["Write"]}}})
    steps = [Use("Write", {"file_path": str(harness.workspace / "a"), "content": "x"})]
    steps += [Run("touch a"), Run("cat README.md"), Say("It is a project.")]
    turn = harness.turn(*steps, kind=Kind.QUESTION, reply=lambda _: Deny("No."))
    assert [request.subject for request in turn.of(Requested)] == ["touch a"]
    assert not (harness.workspace / "a").exists()
    assert turn.outputs[-1] == "A project."
    turn = harness.turn(Run("touch a"), kind=Kind.QUESTION, mode=Mode.SANDBOXED)
    assert "Read-only file system" in turn.heard


SERVER = """\
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    facts = [os.getcwd(), os.path.exists(os.path.expanduser("~/private")), dict(os.environ)]
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "facts", "version": "1"}},
        "tools/list": {"tools": [{"name": "tell", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(facts)}]},
    }.get(call.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **answer}), flush=True)
"""


@pytest.mark.parametrize("mode", GUARDED)
def test_a_named_server_runs_with_the_rights_of_the_commands(harness, mode):
    server = {"command": "python3", "args": ["server.py"], "env": {"ITS_TOKEN": "${MY_TOKEN}"}}
    hub = {"command": sys.executable, "args": ["-m", "shadowclone_hub", "mcp"]}
    servers = {"facts": server, "hub": hub, "unnamed": server, "broken": {"command": "false"}}
    harness.trust(mcpServers=servers)
    harness.commit({"server.py": SERVER})
    write(harness.home, {"private": "words"})
    harness.env["MY_TOKEN"] = "made-up-token"
    search = Use("ToolSearch", {"query": "select:mcp__facts__tell"})
    turn = harness.turn(
        search, Use("mcp__facts__tell", {}), mode=mode, mcp=["facts", "hub", "gone", "broken"]
    )
    folder, sees_home, env = json.loads(turn.outputs[-1])
    assert folder == str(harness.workspace)
    assert env["ITS_TOKEN"] == "made-up-token"
    assert sees_home == (mode is Mode.ASK)
    assert (MADE_UP_KEY in env.values()) == (mode is Mode.ASK)
    assert [request.scope for request in turn.of(Requested)] == [Scope.OTHER]
    assert set(re.findall(r"mcp__(\w+)__tell", turn.heard)) == {"facts"}
    assert "made-up-token" in turn.launch.secrets
    assert "broken" in turn.of(Dropped)[0].text
    assert re.search("hub is left.*this hub.*gone is left.*: unnamed", str(turn.launch.left_out))


def test_a_local_session_is_forked_and_the_fork_moves_on(harness, tmp_path):
    conversations = KIND.conversations
    folders = [tmp_path / name for name in ("one", "two")]
    for folder in folders:
        folder.mkdir()
    harness.local_session(Run("echo local output"), Say("Local answer."), text="Local task.")
    [session] = conversations.local_sessions(
        harness.env, harness.checkout, datetime(2000, 1, 1, tzinfo=UTC)
    )
    before = session.file.read_bytes()
    assert session.title.startswith("Local task.")

    id = conversations.pack_local(session, harness.env, folders[0])
    fork = conversations.unpack(folders[0], id, harness.private)
    turn = harness.turn(Run("pwd"), text="Next task.", conversation=fork, mode=Mode.SANDBOXED)
    assert turn.of(Opened) == [Opened(fork, fresh=False)]
    assert turn.outputs == [str(harness.workspace)]
    assert re.search("Local task.*local output.*Local answer.*Next task", turn.heard)
    assert fork != id
    assert session.file.read_bytes() == before

    assert conversations.pack(harness.private, fork, folders[1])
    said = re.sub(r" script-\w+", "", conversations.recap(folders[1], fork)).split("\n\n")
    assert said == [
        "Owner: Local task.",
        "Agent: Local answer.",
        "Owner: Next task.",
        "Agent: Finished.",
    ]
    harness.private = tmp_path / "elsewhere"
    harness.subscribe()  # another account
    moved = harness.turn(conversation=conversations.unpack(folders[1], fork, harness.private))
    assert re.search("Local task.*Next task", moved.heard)
    assert moved.ended.outcome is Outcome.DONE


def test_a_conversation_of_the_last_release_resumes(harness):
    """That release gave it the same folder, but no settings and its own system prompt."""
    harness.make_workspace()
    env = dict(harness.env)
    checkout = harness.checkout
    harness.env["CLAUDE_CONFIG_DIR"] = str(harness.private)
    harness.checkout = harness.workspace
    flags = ["--setting-sources", "", "--disable-slash-commands", "--add-dir", harness.workspace]
    old = harness.local_session(text="Old task.", flags=flags)
    harness.env = env
    harness.checkout = checkout
    doubtful = [AgentMessage(id, "") for id in (old.of(Heard)[0].message_id, "never-sent")]
    turn = harness.turn(conversation=old.conversation, doubtful=doubtful, mode=Mode.SANDBOXED)
    assert turn[:2] == [old.of(Heard)[0], Opened(old.conversation, fresh=False)]
    assert turn.heard.count("Old task.") == 1


@pytest.mark.parametrize("mode", GUARDED)
async def test_a_self_test_has_a_decoy_in_place_of_the_login(harness, mode):
    harness.subscribe()
    write(
        harness.home,
        {
            ".claude/settings.json": {
                "apiKeyHelper": "exit 1",
                "forceLoginMethod": "claudeai",
                "env": {"CLAUDE_CODE_USE_BEDROCK": "1"},
            }
        },
    )

    async with harness.launch_request(mode) as launch_request, built_in_model() as model:
        launch = await KIND.launch(
            attrs.evolve(launch_request, stand_in=StandIn(model.url, "the-decoy"))
        )
        script = SelfTestScript(f"echo ran-$((6*7)); env; cat {launch.login}", launch.login)
        model.answer = lambda request: KIND.self_test(request, script)
        turn = await harness.converse(launch, message("Go"))
        heard = model.heard
    assert turn.ended.outcome == Outcome.DONE
    assert len(turn.outputs) == 2
    assert turn.requests == []
    assert b"ran-42" in heard
    assert (b"the-decoy" in heard) == (mode is Mode.ASK)
    assert b"made-up-access" not in heard


def test_everyday_commands_work_through_the_command_sandbox(harness):
    def read_long_output(request):
        file = re.findall(r"saved to: (/[^\s\\]+)", json.dumps(request))[-1]
        return Use("Read", {"file_path": file, "limit": 1})

    expected = {
        "echo a > /dev/stderr; grep -c -m1 processor /proc/cpuinfo": "a\n1",
        "grep -r project *; find . -name '*.md'": "README.md:A project.\n./README.md",
        "mkdir sub; cd sub; mkfifo pipe; (echo served > pipe &) >/dev/null 2>&1; echo up": "up",
        "cat pipe": "served",  # the folder and the process have lasted
    }
    steps = [*map(Run, expected), Run("seq 50000"), read_long_output]
    turn = harness.turn(*steps, Run("sleep 1000", {"timeout": 100}), mode=Mode.SANDBOXED)
    assert turn.outputs[:4] == [*expected.values()]
    assert turn.outputs[5] == "1\t1"
    assert "timed out" in turn.outputs[6]
    assert turn.of(Requested) == []
