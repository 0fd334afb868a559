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
from tests.agents.bench import message
from tests.agents.claude.bench import error, plan_file, unified, write_plan
from tests.support.agents import MADE_UP_KEY
from tests.support.files import write
from tests.support.model import TOKENS_OUT, Events, Run, Say, Use, With

pytestmark = pytest.mark.programs

GUARDED = [Mode.ASK, Mode.SANDBOXED]
# Claude Code ignores a usage window that ends further away than a window lasts.
RESET = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=4)


@pytest.mark.parametrize("mode", GUARDED)
def test_a_subscriber_is_logged_in_and_sees_the_quota_and_the_limit(bench, mode):
    bench.subscribe()
    (bench.home / ".claude").rename(bench.home / ".claude-login")
    write(bench.home, {".claude/.credentials.json": "-> ../.claude-login/.credentials.json"})
    before = {f: f.read_bytes() for f in bench.home.glob(".claude*/*")}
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
    turn = bench.turn(With(Run("ls"), unified(good)), limit, mode=mode)
    assert bench.model.headers[-1]["authorization"] == "Bearer made-up-access"
    assert turn.of(QuotaSeen) == [QuotaSeen(55, RESET), QuotaSeen(100, RESET)]
    assert (turn.ended.outcome, turn.ended.resets_at, turn.of(Said)) == (
        Outcome.LIMITED,
        RESET,
        [],
    )
    assert {f: f.read_bytes() for f in bench.home.glob(".claude*/*")} == before


async def test_what_each_error_of_the_model_leads_to(bench):
    bench.env["CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK"] = "1"  # for the stream that is cut
    too_long = "prompt is too long: 300000 tokens > 200000 maximum"
    async with bench.job() as job, bench.talk(await KIND.launch(job)) as talk:
        for step, outcome, words in [
            (error(529, "overloaded_error", "Overloaded"), Outcome.PASSING_ERROR, "Overloaded"),
            (error(429, "rate_limit_error", "Slow down"), Outcome.PASSING_ERROR, "Slow down"),
            (Events([]), Outcome.PASSING_ERROR, ""),
            (error(400, "invalid_request_error", "The sky fell"), Outcome.FAILED, "The sky fell"),
            (error(401, "authentication_error", "No"), Outcome.FAILED, "`claude auth login`"),
            (error(400, "invalid_request_error", too_long), Outcome.TOO_LONG, "Prompt is too long"),
        ]:
            ended = (await talk.turn(bench.task([step] * 5))).ended
            assert (ended.outcome, words in ended.cause) == (outcome, True), ended


async def test_messages_that_waited_together_are_heard_in_one_request(bench):
    both = [message("The task."), message("And more.")]
    first = await bench.launch_and_converse(*both)
    assert (len(first.requests), "The task.\\n\\nAnd more." in first.heard) == (1, True)
    assert first.of(Heard) == [Heard(each.id) for each in both]
    doubtful = [message("Never sent."), *both, message("The task.")]
    async with bench.job(conversation=first.conversation, doubtful=doubtful) as job:
        _hooks, *heard, _opened = (await KIND.launch(job)).driver.open()
    assert heard == first.of(Heard)


def test_with_no_login_it_says_how_to_log_in(bench):
    del bench.env["ANTHROPIC_API_KEY"]
    assert "`claude auth login`" in bench.turn().ended.cause


@pytest.mark.parametrize("mode", GUARDED)
def test_a_key_helper_in_the_home_logs_in_and_its_expiry_restarts(bench, mode):
    del bench.env["ANTHROPIC_API_KEY"]
    files = {"bin/key": '#!/bin/sh\necho "$(cat ~/key)-$VAULT"', "key": "helped"}
    write(bench.home, files | {".claude/settings.json": {"apiKeyHelper": "~/bin/key"}})
    bench.env["VAULT"] = "made-up"
    turn = bench.turn(Run("env"), error(401, "authentication_error", "Expired"), mode=mode)
    sent = bench.model.headers[-1]
    assert (sent["x-api-key"], sent["authorization"]) == ("helped-made-up", "Bearer helped-made-up")
    assert "helped-made-up" in turn.launch.secrets
    assert "helped" not in turn.heard or mode is Mode.ASK
    assert turn.ended.outcome is Outcome.RESTART


def test_effort_a_model_todos_a_retry_an_image_and_an_attachment(bench):
    bench.env |= {"CLAUDE_CODE_MAX_RETRIES": "1", "CLAUDE_CODE_EFFORT_LEVEL": "high"}
    attachments, png = bench.owner.home.root / "attachments", io.BytesIO()
    write(attachments, {"notes.txt": "Attached words"})
    Picture.new("RGB", (8, 8)).save(png, "PNG")
    image = Image("image/png", base64.b64encode(png.getvalue()).decode())
    todos = [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "pending"}]
    turn = bench.turn(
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
    assert ("sonnet" in request["model"], request["output_config"]["effort"]) == (True, "low")
    assert turn.of(Retrying) == [Retrying("HTTP 500, try 1 of 1")]
    assert turn.of(Progressed) == [Progressed((Todo("Read", True), Todo("Fix", False)))]
    assert (image.base64 in turn.heard, "The message: /clear" in turn.heard) == (True, True)
    assert (turn.heard.count("Attached words"), turn.of(Requested)) == (2, [])
    assert (len(turn.of(Heard)), turn.of(Used)[0].usage.output_tokens) == (1, 4 * TOKENS_OUT)


@pytest.mark.parametrize("mode", GUARDED)
def test_a_plan_is_revised_and_then_carried_out(bench, mode):
    write(bench.home, {".claude/settings.json": {"permissions": {"allow": ["Edit", "Write"]}}})
    early = Use("Write", {"file_path": str(bench.workspace / "early"), "content": "x"})
    done, options = Use("ExitPlanMode", {}), {"mode": mode, "reply": lambda _: Deny("No.")}
    planning = options | {"kind": Kind.PLAN}
    planning["text"] = "The first words of a task give its plan file a name."
    first = bench.turn(early, Run("touch early"), done, write_plan("One"), done, **planning)
    assert (first.of(Planned), first.ended.outcome) == ([Planned("One")], Outcome.DONE)
    assert not (bench.workspace / "early").exists()

    planning["conversation"] = options["conversation"] = first.conversation
    second = bench.turn(
        lambda request: Use("Read", plan_file(request)), write_plan("Two"), done, **planning
    )
    assert (second.of(Planned), second.of(Requested)) == ([Planned("Two")], [])

    work = bench.turn(early, text="Approved.", **options)
    assert (bench.workspace / "early").exists()
    assert ("Commit your work" in work.heard, "Only read, and" in work.heard) == (True, False)
    assert "Exited Plan Mode" in work.heard


def test_a_plan_that_it_proposes_unasked(bench):
    steps = [Use("EnterPlanMode", {}), write_plan("Mine"), Use("ExitPlanMode", {}), Run("touch a")]
    turn = bench.turn(*steps, mode=Mode.SANDBOXED)
    assert (turn.of(Planned), turn.of(Requested)) == ([Planned("Mine")], [])
    assert (turn.ended.outcome, (bench.workspace / "a").exists()) == (Outcome.DONE, False)


def test_a_question_only_reads(bench):
    write(bench.home, {".claude/settings.json": {"permissions": {"allow": ["Write"]}}})
    steps = [Use("Write", {"file_path": str(bench.workspace / "a"), "content": "x"})]
    steps += [Run("touch a"), Run("cat README.md"), Say("It is a project.")]
    turn = bench.turn(*steps, kind=Kind.QUESTION, reply=lambda _: Deny("No."))
    assert [request.subject for request in turn.of(Requested)] == ["touch a"]
    assert ((bench.workspace / "a").exists(), turn.outputs[-1]) == (False, "A project.")
    turn = bench.turn(Run("touch a"), kind=Kind.QUESTION, mode=Mode.SANDBOXED)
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
def test_a_named_server_runs_with_the_rights_of_the_commands(bench, mode):
    server = {"command": "python3", "args": ["server.py"], "env": {"ITS_TOKEN": "${MY_TOKEN}"}}
    hub = {"command": sys.executable, "args": ["-m", "shadowclone_hub", "mcp"]}
    servers = {"facts": server, "hub": hub, "unnamed": server, "broken": {"command": "false"}}
    bench.trust(mcpServers=servers)
    bench.commit({"server.py": SERVER})
    write(bench.home, {"private": "words"})
    bench.env["MY_TOKEN"] = "made-up-token"
    search = Use("ToolSearch", {"query": "select:mcp__facts__tell"})
    turn = bench.turn(
        search, Use("mcp__facts__tell", {}), mode=mode, mcp=["facts", "hub", "gone", "broken"]
    )
    folder, sees_home, env = json.loads(turn.outputs[-1])
    assert (folder, env["ITS_TOKEN"]) == (str(bench.workspace), "made-up-token")
    assert (sees_home, MADE_UP_KEY in env.values()) == (mode is Mode.ASK,) * 2
    assert [request.scope for request in turn.of(Requested)] == [Scope.OTHER]
    assert set(re.findall(r"mcp__(\w+)__tell", turn.heard)) == {"facts"}
    assert "made-up-token" in turn.launch.secrets
    assert "broken did not start" in turn.of(Dropped)[0].text
    assert re.search("hub is left.*this hub.*gone is left.*: unnamed", str(turn.launch.left_out))


def test_a_desk_session_is_forked_and_the_fork_moves_on(bench, tmp_path):
    conversations, folders = KIND.conversations, [tmp_path / name for name in ("one", "two")]
    for folder in folders:
        folder.mkdir()
    bench.local_sessions(Run("echo desk output"), Say("Desk answer."), text="Desk task.")
    [session] = conversations.local_sessions(
        bench.env, bench.checkout, datetime(2000, 1, 1, tzinfo=UTC)
    )
    before = session.file.read_bytes()
    assert session.title.startswith("Desk task.")

    id = conversations.pack_local(session, bench.env, folders[0])
    fork = conversations.unpack(folders[0], id, bench.private)
    turn = bench.turn(Run("pwd"), text="Next task.", conversation=fork, mode=Mode.SANDBOXED)
    assert turn.of(Opened) == [Opened(fork, fresh=False)]
    assert turn.outputs == [str(bench.workspace)]
    assert re.search("Desk task.*desk output.*Desk answer.*Next task", turn.heard)
    assert (fork != id, session.file.read_bytes()) == (True, before)

    assert conversations.pack(bench.private, fork, folders[1])
    said = re.sub(r" script-\w+", "", conversations.recap(folders[1], fork)).split("\n\n")
    assert said == [
        "Owner: Desk task.",
        "Agent: Desk answer.",
        "Owner: Next task.",
        "Agent: Finished.",
    ]
    bench.private = tmp_path / "elsewhere"
    bench.subscribe()  # another account
    moved = bench.turn(conversation=conversations.unpack(folders[1], fork, bench.private))
    assert re.search("Desk task.*Next task", moved.heard)
    assert moved.ended.outcome is Outcome.DONE


def test_a_conversation_of_the_last_release_resumes(bench):
    """That release gave it the same folder, but no settings and its own system prompt."""
    bench.make_workspace()
    env, checkout = dict(bench.env), bench.checkout
    bench.env["CLAUDE_CONFIG_DIR"], bench.checkout = str(bench.private), bench.workspace
    flags = ["--setting-sources", "", "--disable-slash-commands", "--add-dir", bench.workspace]
    old = bench.local_sessions(text="Old task.", flags=flags)
    bench.env, bench.checkout = env, checkout
    doubtful = [AgentMessage(id, "") for id in (old.of(Heard)[0].message_id, "never-sent")]
    turn = bench.turn(conversation=old.conversation, doubtful=doubtful, mode=Mode.SANDBOXED)
    assert turn[:2] == [old.of(Heard)[0], Opened(old.conversation, fresh=False)]
    assert turn.heard.count("Old task.") == 1


@pytest.mark.parametrize("mode", GUARDED)
async def test_a_rehearsal_has_a_decoy_in_place_of_the_login(bench, mode):
    bench.subscribe()
    write(
        bench.home,
        {
            ".claude/settings.json": {
                "apiKeyHelper": "exit 1",
                "forceLoginMethod": "claudeai",
                "env": {"CLAUDE_CODE_USE_BEDROCK": "1"},
            }
        },
    )

    async with bench.job(mode) as job, built_in_model() as model:
        launch = await KIND.launch(attrs.evolve(job, stand_in=StandIn(model.url, "the-decoy")))
        script = SelfTestScript(f"echo ran-$((6*7)); env; cat {launch.login}", launch.login)
        model.answer = lambda request: KIND.self_test(request, script)
        turn, heard = await bench.converse(launch, message("Go")), model.heard
    assert (turn.ended.outcome, len(turn.outputs), turn.requests) == (Outcome.DONE, 2, [])
    assert b"ran-42" in heard
    assert (b"the-decoy" in heard, b"made-up-access" in heard) == (mode is Mode.ASK, False)


def test_everyday_commands_work_through_the_shop(bench):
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
    turn = bench.turn(*steps, Run("sleep 1000", {"timeout": 100}), mode=Mode.SANDBOXED)
    assert (turn.outputs[:4], turn.outputs[5]) == ([*expected.values()], "1\t1")
    assert ("timed out" in turn.outputs[6], turn.of(Requested)) == (True, [])
