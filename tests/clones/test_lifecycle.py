"""Every state, and each way into it."""

import json
import signal
import subprocess
import sys

import pytest
import trio
import trio.testing

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.clones import writes
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.clones.registry import Mode
from shadowclone_hub.clones.scheduler import clone_lock
from shadowclone_hub.clones.states import Change, Ending, next_state
from shadowclone_hub.clones.store import Store
from shadowclone_hub.clones.watch import watch
from shadowclone_hub.clones.writes import MOST_UNREAD_MESSAGES
from shadowclone_hub.tools.calls import Send, Stop
from shadowclone_hub.tools.results import UNFINISHED, State
from tests.support.clock import FakeClock
from tests.support.puppet import prompts_of, set_up_puppet
from tests.support.waiting import until

HOLD = "run: touch holding; while [ ! -e go ]; do sleep 0.05; done"
# One in a session of its own, one with no mark, and one that ignores SIGTERM.
STRAYS = (
    "run: (setsid sleep 1001 & env -i HOME=$HOME setsid sleep 1002 & "
    "sh -c 'trap \"\" TERM; sleep 1003' &) >/dev/null 2>&1"
)


def states(desk):
    return {clone["id"]: clone["state"] for clone in desk.call("list")["clones"]}


def prompts(desk, id):
    return [json.loads(line) for line in prompts_of(desk.owner, id).read_text().splitlines()]


def test_only_a_message_leads_out_of_an_ended_state():
    for state in set(State) - UNFINISHED:
        assert next_state(state, Change.SENT) == State.QUEUED
        for change in {*Change, *State} - {Change.SENT}:
            with pytest.raises(RuntimeError):
                next_state(state, change)


def test_the_queue_moves_oldest_first_with_no_hub(desk):
    desk.configure(max_clones=1)
    order = desk.owner.user_home / "order"
    ids = [desk.start(HOLD), *(desk.start(f"run: echo {n} >> {order}") for n in range(3))]
    assert [states(desk)[id] for id in ids] == ["working", "queued", "queued", "queued"]
    assert desk.call("list")["nodes"][0]["free_slots"] == 0
    assert desk.call("stop", id=ids[2])["clone"]["state"] == "stopped"
    desk.wait_for_file(ids[0], "holding")
    (desk.workspace(ids[0]) / "go").touch()
    until(lambda: order.exists() and order.read_text() == "0\n2\n")

    desk.resume({"id": ids[2]}, "say: After all.")
    assert order.read_text() == "0\n2\n1\n"


def test_a_waiting_clone_holds_no_slot_and_goes_on_above_the_limit(desk):
    desk.configure(max_clones=1)
    asking, holding = desk.start("ask: touch allowed"), desk.start(HOLD)
    clone = desk.reaches(asking, "waiting")
    desk.wait_for_file(holding, "holding")
    assert list(states(desk)) == [asking, holding]
    answered = desk.call("answer", id=asking, question=clone["questions"][0]["id"], text="ALLOW")
    assert (answered["clone"]["state"], answered["clone"]["questions"]) in [
        ("working", []),
        ("done", []),
    ]
    assert "allowed" in desk.saved_files(desk.reaches(asking, "done"))
    assert states(desk)[holding] == "working"


def test_always_covers_that_exact_command_for_that_clone(desk):
    clone = desk.finish("ask: echo 1 >> n\nask: echo 1 >> n\nask: echo 1 >> n; true", "waiting")
    clone = desk.answer(clone, "Always", "waiting")
    assert clone["questions"][0]["text"] == "echo 1 >> n; true"
    clone = desk.resume(desk.answer(clone, "deny"), "ask: echo 1 >> n")
    assert desk.saved(clone, "n").split() == ["1"] * 3
    desk.finish("ask: echo 1 >> n", "waiting")


def test_a_permission_is_shown_whole_or_denied(desk):
    command = "touch ran # " + "x" * 11_000
    clone = desk.finish(f"ask: {command}", "waiting")
    assert clone["questions"][0]["text"] == command
    assert "`get` shows" in desk.call("list")["clones"][0]["questions"][0]["text"]
    clone = desk.finish(f"ask: {command}{'x' * 1000}")
    assert "ran" not in desk.saved_files(clone)
    assert "too long for the owner" in desk.text(clone["id"], "log")


def test_an_answer_to_no_open_question_names_those_that_are(desk):
    clone = desk.finish("ask: true", "waiting")
    refusal = desk.refusal("answer", id=clone["id"], question="qaaaaaa", text="allow")
    assert refusal["code"] == "not_found"
    assert clone["questions"][0]["id"] in refusal["message"]


@pytest.mark.parametrize(
    ("task", "state", "reason"),
    [
        ("fail: The sky fell", "failed", "The sky fell"),
        ("fail: Usage limit reached", "limited", "usage limit"),
        ("raw: b'Out of memory'\nexit: 3", "failed", "Out of memory"),
    ],
)
def test_a_bad_end_saves_the_work_and_says_why(desk, task, state, reason):
    clone = desk.finish(f"run: echo 1 > a\n{task}", state)
    assert reason in clone["reason"]
    assert "`send`" in clone["reason"]
    assert desk.saved(clone, "a") == "1"


def test_time_spent_waiting_is_not_counted(desk):
    desk.configure(max_clones=0, max_minutes=1)
    id, home, store = desk.start("A task"), desk.owner.home, Store(desk.db)
    question = OpenQuestion(clone_id=id, kind="question", text="Which?")

    async def owner_and_agent():
        await trio.sleep(40)
        store.ask(id, [question])
        await trio.sleep(120)
        store.answer(question, "This one", "the test")

    async def stretch():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(owner_and_agent)
            await watch(home, store, id)
            return trio.current_time()

    with FileLock.take(clone_lock(home, id)):
        store.launch(id)
        ended_at = trio.run(stretch, clock=trio.testing.MockClock(autojump_threshold=0))
    assert ended_at == pytest.approx(60 + 120, abs=1)


def test_when_the_minutes_run_out_the_work_is_saved(desk):
    clone = {"id": desk.start("run: echo 1 > a; touch holding; sleep 1000")}
    desk.wait_for_file(clone["id"], "holding")
    desk.configure(max_minutes=0.001)
    clone = desk.reaches(clone["id"], "failed")
    assert "max-minutes" in clone["reason"]
    assert desk.saved(clone, "a") == "1"


def test_nothing_that_a_clone_started_outlives_it(desk):
    id = desk.start(f"{STRAYS}\n{HOLD}")
    until(lambda: all(desk.running(f"sleep 100{n}") for n in (1, 2, 3)))
    (desk.workspace(id) / "go").touch()
    desk.reaches(id, "done")
    assert not desk.running("sleep 100")
    until(lambda: not desk.owner.processes(), "the runner to leave")


def test_a_stop_closes_the_questions_and_returns_once_the_work_is_saved(desk):
    clone = desk.finish("run: echo 1 > a\nask: touch never", "waiting")
    stopped = desk.call("stop", id=clone["id"])["clone"]
    assert (stopped["state"], stopped["questions"]) == ("stopped", [])
    assert desk.saved_files(stopped) == {"README.md", "a"}
    assert desk.call("stop", id=clone["id"])["clone"] == stopped


def test_a_dead_runner_is_noticed_and_its_work_saved(desk):
    clone = desk.finish("run: echo 1 > a\nask: touch never", "waiting")
    desk.kill_runner(clone["id"])
    question = clone["questions"][0]["id"]
    assert (
        desk.refusal("answer", id=clone["id"], question=question, text="allow")["code"]
        == "not_found"
    )
    clone = desk.reaches(clone["id"], "interrupted")
    assert (desk.saved_files(clone), clone["questions"]) == ({"README.md", "a"}, [])


def test_after_a_kill_the_old_processes_are_gone_before_the_new_agent_starts(desk):
    id = desk.start("run: trap '' TERM; echo $$ > pid; touch holding; sleep 1000")
    desk.wait_for_file(id, "holding")
    desk.kill_runner(id)
    assert desk.running("sleep 1000")
    clone = desk.resume({"id": id}, "run: grep -qs sleep /proc/$(cat pid)/cmdline || touch gone")
    assert "gone" in desk.saved_files(clone)
    assert len(prompts(desk, id)) == 2


@pytest.mark.slow
def test_clones_outlive_the_hub(desk):
    desk.configure(max_clones=1)
    hub = desk.owner.serve()
    first, second = (
        desk.owner.json("clone", "start", task)["clone"]["id"] for task in (HOLD, "ask: true")
    )
    desk.wait_for_file(first, "holding")
    hub.end(signal.SIGKILL)
    (desk.workspace(first) / "go").touch()
    until(lambda: prompts_of(desk.owner, second).exists(), "the queue to move on")
    desk.reaches(first, "done")


def test_an_agent_that_cannot_load_is_told_the_task_and_its_last_report(desk):
    set_up_puppet(desk.owner, "--forgetful")
    clone = desk.resume(desk.finish("Paint it. say: no\nsay: I painted."), "Now varnish it.")
    for words in ("Paint it.", "last report was:\nI painted.", "Now varnish it."):
        assert words in prompts(desk, clone["id"])[-1]


def test_a_message_that_arrived_unconfirmed_is_not_given_again(desk):
    clone = desk.finish("Only once.\nexit: 1", "failed")
    desk.resume(clone, "say: Go on.")
    assert prompts(desk, clone["id"]) == ["Only once.\nexit: 1", "say: Go on."]


def test_a_message_follows_the_repository_as_it_is_registered_now(desk):
    desk.register(mode=Mode.UNRESTRICTED)
    clone = desk.finish("ask: true")
    desk.register(mode=Mode.ASK)
    clone = desk.answer(desk.resume(clone, "ask: true", "waiting"), "deny")
    desk.owner.run("repo", "remove", "project")
    assert "no longer registered" in desk.refusal("send", id=clone["id"], text="More")["message"]


def test_a_queued_clone_takes_the_mode_of_the_moment_that_it_starts(desk):
    desk.configure(max_clones=0)
    desk.register(mode=Mode.UNRESTRICTED)
    id = desk.start("ask: true")
    desk.owner.run("repo", "add", desk.repository, "--mode", "ask", "--name", "renamed")
    desk.configure(max_clones=1)
    assert desk.reaches(id, "waiting")["repository"] == "renamed"


def test_another_repository_of_the_same_name_gets_none_of_its_work(desk):
    clone = desk.finish("run: echo 1 > a")
    desk.register(desk.owner.repository("other", {"other": "x"}))
    assert "another repository" in desk.resume(clone, "run: echo 2 > a", "failed")["reason"]
    assert desk.git("branch") == "* main"


@pytest.mark.parametrize("end", ["failed", "interrupted"])
def test_an_unread_message_does_not_hide_a_bad_end(desk, end):
    id = desk.start(f"{HOLD}\nfail: The sky fell")
    desk.wait_for_file(id, "holding")
    desk.call("send", id=id, text="run: touch read")
    until(lambda: not Store(desk.db).clone(id).wake, "the runner to notice")
    if end == "failed":
        (desk.workspace(id) / "go").touch()
    else:
        desk.kill_runner(id)
    clone = desk.reaches(id, end)
    assert [message["delivered"] for message in clone["messages"]] == [False]
    assert "read" in desk.saved_files(desk.resume(clone, "say: Go on."))


def test_a_message_that_a_dying_runner_never_noticed_starts_another(desk):
    id = desk.start(HOLD)
    desk.wait_for_file(id, "holding")
    [runner] = desk.runners(id)
    until(lambda: desk.clone(id)["activity"].startswith("$ "), "the runner to fall idle")
    with desk.db.transaction():  # so that it is not frozen inside one of its own
        runner.suspend()
    desk.call("send", id=id, text="run: touch read")
    desk.kill_runner(id)
    assert "read" in desk.saved_files(desk.reaches(id, "done"))


def test_a_message_right_after_a_stop_is_kept_from_the_dying_agent(desk):
    desk.configure(max_clones=0)
    id, store = desk.start("A task"), Store(desk.db)
    store.launch(id)
    writes.stop(store, Stop(id=id))
    writes.send(store, Send(id=id, text="Another way"), "the test")
    assert store.hand_over(id) == []
    store.finish(id, Ending(State.STOPPED))
    assert store.clone(id).state == "queued"


def test_an_agents_environment_holds_only_what_was_named(desk):
    desk.owner.env |= {
        "GIVEN": "1",
        "AWS_SECRET": "2",
        "https_proxy": "x",
        "ANTHROPIC_API_KEY": "3",
    }
    desk.register(env=("GIVEN",))
    clone = desk.finish("run: tr '\\0' '\\n' < /proc/$PPID/environ | cut -d= -f1 > names")
    assert set(desk.saved(clone, "names").split()) == {
        *("PATH", "HOME", "USER", "SHELL", "LANG", "https_proxy", "GIVEN"),
        *("SHADOWCLONE_HUB_CLONE", "OPENCODE_SERVER_PASSWORD"),
    }


def test_the_daily_limit_at_and_just_past(desk):
    desk.clock = FakeClock()
    desk.configure(daily_clones=2, max_clones=0)
    desk.start("One"), desk.start("Two")
    refusal = desk.refusal("start", task="Three")
    assert (refusal["code"], len(states(desk))) == ("limit", 2)
    assert "daily-clones" in refusal["message"]
    desk.clock.advance(days=1)
    desk.start("Three")


def test_unread_messages_are_bounded(desk):
    desk.configure(max_clones=0)
    id = desk.start("The task")
    for number in range(MOST_UNREAD_MESSAGES - 1):
        desk.call("send", id=id, text=f"Message {number}")
    assert desk.refusal("send", id=id, text="One more")["code"] == "limit"


@pytest.mark.parametrize(
    ("arguments", "code", "choice"),
    [
        ({"repository": "/etc"}, "not_found", "project"),
        ({"agent": "nobody"}, "not_found", "puppet"),
        ({"agent": "claude"}, "not_found", "not on PATH"),
        ({"model": "--settings=x"}, "invalid", "model"),
    ],
)
def test_a_mistaken_start_names_the_choices(desk, arguments, code, choice):
    refusal = desk.refusal("start", task="say: Hi", **arguments)
    assert (refusal["code"], states(desk)) == (code, {})
    assert choice in refusal["message"]


def test_a_runner_imports_all_its_code_at_the_start_and_no_web_stack(desk):
    desk.configure(max_clones=0)
    id = desk.start("run: echo 1 > a")
    script = f"""
import sys
from shadowclone_hub.clones import runner, scheduler
before = set(sys.modules)
home = runner.Home({str(desk.owner.home.root)!r})
runner.main(home.root, {id!r}, runner.FileLock.take(scheduler.clone_lock(home, {id!r})).descriptor)
late = {{name.partition(".")[0] for name in set(sys.modules) - before}}
print(*late - sys.stdlib_module_names)
print(*{{"mcp", "quart", "hypercorn", "httpx2", "rich", "asyncio"}} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=desk.owner.env, capture_output=True, check=True
    )
    assert done.stdout.split() == []
    assert desk.saved(desk.reaches(id, "done"), "a") == "1"
