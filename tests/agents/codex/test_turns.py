"""Turns of the real Codex: kinds, questions, subagents, limits and errors."""

import base64
import io
import json

import pytest
import trio
from PIL import Image as Pillow

from shadowclone_hub.agents.codex import KIND
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Asked,
    Deny,
    Did,
    Heard,
    Image,
    Opened,
    Outcome,
    Planned,
    Progressed,
    QuotaSeen,
    Requested,
    Retrying,
    Scope,
    Todo,
    Used,
)
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from tests.agents.bench import message
from tests.agents.codex.bench import patch, spawn
from tests.support.files import write
from tests.support.model import TOKENS_IN, Events, Fail, Run, Say, Use, With
from tests.support.programs import program
from tests.support.waiting import until

pytestmark = pytest.mark.programs

RESETS_AT = 4_102_444_800  # the start of 2100
OPTIONS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
QUESTION = {"id": "colour", "header": "Colour", "question": "Which colour?", "options": OPTIONS}
OVERFLOW = Events(
    [("response.failed", {"response": {"error": {"code": "context_length_exceeded"}}})]
)


def quota(percent):
    facts = {"used-percent": percent, "window-minutes": 300, "reset-at": RESETS_AT}
    return {f"x-codex-primary-{name}": str(value) for name, value in facts.items()}


async def test_a_turn_with_an_image_a_question_and_a_to_do_list(bench, model):
    picture = io.BytesIO()
    Pillow.new("RGB", (4, 4)).save(picture, "PNG")
    todos = [{"step": "Ask", "status": "completed"}, {"step": "Paint", "status": "in_progress"}]
    script = model.script(
        Use("request_user_input", {"questions": [QUESTION]}),
        With(Use("update_plan", {"plan": todos}), quota(40)),
        Say("Here:\n<proposed_plan>\n1. Paint\n</proposed_plan>"),
    )
    turn = await bench.turn(
        script,
        images=(Image("image/png", base64.b64encode(picture.getvalue()).decode()),),
        reply=lambda _: ["Like the sea"],
        effort=Effort.MAX,
    )
    assert "data:image/png;base64," in json.dumps(model.requests[0])
    assert model.requests[0]["reasoning"]["effort"] == "max"
    assert turn.of(Asked)[0].prompts[0].options == ("Red", "Blue")
    assert "Like the sea" in bench.outputs()[0]
    assert turn.of(Progressed) == [Progressed((Todo("Ask", True), Todo("Paint", False)))]
    seen = turn.of(QuotaSeen)[-1]
    assert (seen.used_percent, seen.resets_at.year) == (40, 2100)
    assert (turn.of(Planned), turn.ended.outcome) == ([Planned("1. Paint")], Outcome.DONE)
    assert sum(used.usage.input_tokens for used in turn.of(Used)) == 3 * TOKENS_IN

    later = await bench.turn(
        "More", conversation=turn.conversation, model="gpt-5.5", effort=Effort.MAX
    )
    assert (model.requests[-1]["model"], model.requests[-1]["reasoning"]["effort"]) == (
        "gpt-5.5",
        "xhigh",
    )
    later_requests = len(model.requests) - 3  # another model begins with a summary
    assert sum(used.usage.input_tokens for used in later.of(Used)) == later_requests * TOKENS_IN


@pytest.mark.parametrize("mode", Mode)
async def test_a_plan_writes_nothing_until_it_is_approved(bench, model, mode):
    steps = Run("cat README.md; touch by-command"), patch("*** Add File: by-patch\n+x")
    plan = Say("<proposed_plan>\n1. Touch\n</proposed_plan>")
    first = await bench.turn(
        model.script(*steps, plan), mode, kind=Kind.PLAN, reply=lambda _: Deny("No")
    )
    assert "A project." in bench.outputs()[0]
    assert "You are in **Plan Mode**" in model.heard
    assert {request.scope for request in first.of(Requested)} <= {Scope.ESCAPE}
    assert (first.of(Planned), list(bench.workspace.glob("by-*"))) == ([Planned("1. Touch")], [])

    second = await bench.turn(model.script(*steps), mode, conversation=first.conversation)
    assert (second.of(Planned), len(list(bench.workspace.glob("by-*")))) == ([], 2)
    assert model.heard.rindex("Commit your work") > model.heard.rindex("End with a plan")
    assert model.heard.rindex("now in Default mode") > model.heard.rindex("in **Plan Mode**")


async def test_a_subagent_that_outlasts_the_turn_is_awaited(bench, model):
    work = model.script(Run("until [ -e go ]; do sleep 0.1; done; touch by-subagent"), Say("Did"))
    start = model.script(spawn(work))
    take_step = model.next_step

    def next_step(request, headers):
        """The main thread's request holds the subagent's script too, but must not take from it."""
        text = json.dumps(request["input"])
        return (
            Say("It is on its way.")
            if start in text and work in text
            else take_step(request, headers)
        )

    model.next_step = next_step
    async with bench.job() as job:
        launch = await KIND.launch(job)
        turn = await bench.converse(
            launch,
            AgentMessage("id", start),
            watch=lambda event: (
                event == Did("Wait for its subagents") and (bench.workspace / "go").touch()
            ),
        )
    assert (turn.ended.outcome, turn.report) == (Outcome.DONE, "It is on its way.")
    assert (bench.workspace / "by-subagent").exists()


async def test_what_each_error_of_the_model_leads_to(bench, model):
    spent = {"error": {"type": "usage_limit_reached", "resets_at": RESETS_AT}}
    async with bench.job(Mode.UNRESTRICTED) as job, bench.talk(await KIND.launch(job)) as talk:

        async def ending(step):
            return (await talk.turn(message(model.script(step)))).ended

        refused = await ending(Fail(400, {"error": {"message": "The sky fell"}}))
        assert (refused.outcome, "The sky fell" in refused.cause) == (Outcome.FAILED, True)
        assert "OPENAI_API_KEY" in (await ending(Fail(401, {}))).cause
        for step in (Fail(429, {}), Fail(500, {}), Events([])):
            assert (await ending(step)).outcome is Outcome.PASSING_ERROR
        limit = await ending(Fail(429, spent))  # only the message has the time, to the minute
        assert limit.resets_at.timestamp() == RESETS_AT + 60
        limit = await ending(Fail(429, spent, quota(100)))
        assert (limit.outcome, limit.resets_at.timestamp()) == (Outcome.LIMITED, RESETS_AT)


async def test_an_unreachable_model_is_retried_but_not_without_end(bench, model):
    bench.replace_setting("stream_max_retries = 0", "stream_max_retries = 2")
    model.__exit__()
    turn = await bench.turn("Hello", Mode.UNRESTRICTED)
    assert turn.of(Retrying)
    assert turn.ended.outcome is Outcome.PASSING_ERROR


async def test_a_conversation_that_overflows_is_shortened_once(bench, model):
    turn = await bench.turn(model.script(OVERFLOW), Mode.UNRESTRICTED)
    assert Did("Shorten the conversation") in turn
    assert turn.ended.outcome is Outcome.DONE

    turn = await bench.turn(model.script(*[OVERFLOW] * 100), Mode.UNRESTRICTED)
    assert turn.ended.outcome is Outcome.TOO_LONG


async def test_a_conversation_that_is_open_elsewhere_waits_and_a_lost_one_starts_afresh(
    bench, model
):
    both = [message("The task."), message("And more.")]
    first = await bench.launch_and_converse(*both, mode=Mode.ASK)
    assert (len(model.requests), "The task.\\n\\nAnd more." in model.heard) == (1, True)
    assert first.of(Heard) == [Heard(each.id) for each in both]
    async with bench.desk(CODEX_HOME=str(bench.private)) as terminal:
        await terminal.call("thread/resume", threadId=first.conversation, excludeTurns=True)
        held = await bench.turn("More", Mode.ASK, conversation=first.conversation)
    assert (held[-1].outcome, len(model.requests)) == (Outcome.IN_USE, 1)

    await trio.to_thread.run_sync(until, lambda: not bench.owner.processes())
    doubtful = [*both, AgentMessage("never-sent", "")]
    again = await bench.launch_and_converse(
        mode=Mode.ASK, conversation=first.conversation, doubtful=doubtful
    )
    assert again[:3] == [*first.of(Heard), Opened(first.conversation, fresh=False)]

    [rollout] = bench.private.glob("sessions/**/*.jsonl")
    for damage in (lambda: rollout.write_text("junk\n"), rollout.unlink):
        damage()
        lost = await bench.turn("More", Mode.ASK, conversation=first.conversation)
        assert (lost.ended.outcome, lost[0].fresh) == (Outcome.DONE, True)


async def test_a_question_is_answered_where_codex_has_no_sandbox(bench, model):
    launcher = bench.owner.bin / "codex"
    no_nesting = f"{program('bwrap')} --dev-bind / / --unshare-user --disable-userns"
    script = f'#!/bin/sh\nexec {no_nesting} {launcher.resolve()} "$@"'
    launcher.unlink()
    write(bench.owner.bin, {"codex": script})
    turn = await bench.turn(
        model.script(Run("cat README.md")), Mode.UNRESTRICTED, kind=Kind.QUESTION
    )
    assert "A project." in bench.outputs()[0]
    assert "does not start on this machine" in turn.launch.left_out[0]


async def test_a_sandboxed_conversation_of_the_last_release_goes_on_in_the_shop(bench, model):
    bench.make_workspace()
    bench.private.mkdir(parents=True)
    profile = '[permissions.clone]\nextends = ":workspace"\nfilesystem = { "/run/login" = "deny" }'
    (bench.private / "config.toml").write_text(
        f'default_permissions = "clone"\n{bench.config_file.read_text()}\n{profile}'
    )
    (bench.private / "requirements.toml").write_text("experimental_network.enabled = true")
    (bench.private / "auth.json").symlink_to("/run/login/auth.json")
    async with bench.desk(CODEX_HOME=str(bench.private)) as old:
        old.cwd = str(bench.workspace)
        thread = await old.start(permissions="clone", developerInstructions="The old briefing")
        await old.turn(thread, "The task.")
    await trio.to_thread.run_sync(until, lambda: not bench.owner.processes())

    turn = await bench.turn(
        model.script(Run("echo $NODE_USE_ENV_PROXY-in; touch a")), conversation=thread
    )
    assert (turn.conversation, "The task." in model.heard) == (thread, True)
    assert "1-in" in bench.outputs()[-1]
    assert (bench.workspace / "a").exists()
