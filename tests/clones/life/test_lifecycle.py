"""How a clone ends, and that its processes end with it."""

import functools
import signal
import subprocess
import sys

import psutil
import pytest
import trio
import trio.testing

from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.clones.states import Launched
from shadowclone_hub.runner.watch import OrderWatch
from tests.support.in_process import write_program
from tests.support.puppet import HOLD, prompts, prompts_of
from tests.support.waiting import PATIENCE, until

# One in a session of its own, one with no mark, and one that ignores SIGTERM.
STRAYS = (
    "run: (setsid sleep 1001 & env -i HOME=$HOME setsid sleep 1002 & "
    "sh -c 'trap \"\" TERM; sleep 1003' &) >/dev/null 2>&1"
)


@pytest.mark.parametrize(
    ("task", "state", "reason"),
    [
        ("fail: The sky fell", "failed", "The sky fell"),
        ("fail: Usage limit reached", "limited", "usage limit"),
        ("raw: b'Out of memory'\nexit: 3", "failed", "Out of memory"),
    ],
)
def test_a_bad_end_saves_the_work_and_says_why(own_node, task, state, reason):
    clone = own_node.finish(f"run: echo 1 > a\n{task}", state)
    assert reason in clone["reason"]
    assert "`send`" in clone["reason"]
    assert own_node.saved(clone, "a") == "1"


@pytest.mark.parametrize(
    ("waits", "ends_at", "state"), [(120, 60 + 120, "failed"), (4000, 40 + 1800, "waiting")]
)
def test_time_spent_waiting_counts_only_towards_parking(own_node, waits, ends_at, state):
    own_node.configure(max_clones=0, max_minutes=1, keep_awake=False)
    id = own_node.start("A task")
    store = own_node.store
    question = OpenQuestion(clone_id=id, kind="question", text="Which?")

    async def owner_and_agent():
        await trio.sleep(40)
        store.ask(id, [question])
        await trio.sleep(waits)
        store.answer(question, "This one", "the test")

    async def run():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(owner_and_agent)
            ending = await OrderWatch(own_node.context, id).run()
            nursery.cancel_scope.cancel()
        return ending.state, trio.current_time()

    with FileLock.take(own_node.context.home.clone_lock(id)):
        store.apply(id, Launched())
        ended = trio.run(run, clock=trio.testing.MockClock(autojump_threshold=0))
    assert ended == (state, pytest.approx(ends_at, abs=5))


def test_when_the_minutes_run_out_the_work_is_saved(own_node):
    clone = {"id": own_node.start("run: echo 1 > a; touch holding; sleep 1000")}
    own_node.wait_for_file(clone["id"], "holding")
    own_node.configure(max_minutes=0.001)
    clone = own_node.reaches(clone["id"], "failed")
    assert "max-minutes" in clone["reason"]
    assert own_node.saved(clone, "a") == "1"


def test_nothing_that_a_clone_started_outlives_it(own_node):
    id = own_node.start(f"{STRAYS}\n{HOLD}")
    until(lambda: all(own_node.running(f"sleep 100{n}") for n in (1, 2, 3)))
    (own_node.workspace(id) / "go").touch()
    own_node.reaches(id, "done")
    assert not own_node.running("sleep 100")
    until(lambda: not own_node.owner.processes(), "the runner to leave")


def test_a_stop_closes_the_questions_and_returns_once_the_work_is_saved(own_node):
    clone = own_node.finish("run: echo 1 > a\nask: touch never", "waiting")
    stopped = own_node.call("stop", id=clone["id"])["clone"]
    assert stopped["state"] == "stopped"
    assert stopped["questions"] == []
    assert own_node.saved_files(stopped) == {"README.md", "a"}
    assert own_node.call("stop", id=clone["id"])["clone"] == stopped


def test_a_dead_runner_is_noticed_and_its_work_saved(own_node):
    id = own_node.start(f"run: echo 1 > a\n{HOLD}")
    own_node.wait_for_file(id, "holding")
    own_node.kill_runner(id)
    assert own_node.saved_files(own_node.reaches(id, "interrupted")) == {
        "README.md",
        "a",
        "holding",
    }


def test_a_command_that_waits_with_no_hub_notices_a_dead_runner(own_node):
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    following = own_node.owner.spawn("clone", "logs", "-f", id)
    following.wait_for("touch holding")
    own_node.kill_runner(id)
    following.wait_for("node: interrupted")


def test_after_a_kill_the_old_processes_are_gone_before_the_new_agent_starts(own_node):
    id = own_node.start("run: trap '' TERM; echo $$ > pid; touch holding; sleep 1000")
    own_node.wait_for_file(id, "holding")
    own_node.kill_runner(id)
    assert own_node.running("sleep 1000")
    clone = own_node.resume(
        {"id": id}, "run: grep -qs sleep /proc/$(cat pid)/cmdline || touch gone"
    )
    assert "gone" in own_node.saved_files(clone)
    assert len(prompts(own_node, id)) == 2


@pytest.mark.slow
def test_clones_outlive_the_hub(own_node):
    own_node.configure(max_clones=1)
    hub = own_node.owner.serve()
    first, second = (
        own_node.owner.json("clone", "start", task)["clone"]["id"] for task in (HOLD, "ask: true")
    )
    own_node.wait_for_file(first, "holding")
    hub.end(signal.SIGKILL)
    (own_node.workspace(first) / "go").touch()
    until(lambda: prompts_of(own_node.owner, second).exists(), "the queue to move on")
    own_node.reaches(first, "done")


def test_an_agents_environment_holds_only_what_was_named(own_node):
    own_node.owner.env |= {
        "GIVEN": "1",
        "AWS_SECRET": "2",
        "https_proxy": "x",
        "ANTHROPIC_API_KEY": "3",
    }
    own_node.register(env=("GIVEN",))
    clone = own_node.finish("run: tr '\\0' '\\n' < /proc/$PPID/environ | cut -d= -f1 > names")
    assert set(own_node.saved(clone, "names").split()) == {
        *("PATH", "HOME", "USER", "SHELL", "LANG", "https_proxy", "GIVEN"),
        *("SHADOWCLONE_HUB_CLONE", "OPENCODE_PERMISSION", "OPENCODE_SERVER_PASSWORD", "PWD"),
    }


def test_a_runner_imports_all_its_code_at_the_start_and_no_web_stack(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("run: echo 1 > a")
    own_node.store.apply(id, Launched())
    script = f"""
import sys
from shadowclone_hub.runner import __main__ as runner
before = set(sys.modules)
home = runner.Home({str(own_node.owner.home.root)!r})
runner.main(home.root, {id!r}, runner.FileLock.take(home.lock_file("clone-{id}")).descriptor)
late = {{name.partition(".")[0] for name in set(sys.modules) - before}}
print(*late - sys.stdlib_module_names)
print(*{{"mcp", "quart", "hypercorn", "httpx2", "rich", "asyncio"}} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=own_node.owner.env, capture_output=True, check=True
    )
    assert done.stdout.split() == []
    assert own_node.saved(own_node.reaches(id, "done"), "a") == "1"


@pytest.mark.parametrize("fault", [SystemError("returned a result with an error set"), OSError(0)])
def test_a_process_that_cannot_be_read_hides_no_other(monkeypatch, fault):
    marked = subprocess.Popen(["sleep", "1000"], env={PROCESS_TAG: "aaaaaaaa"})
    environ = psutil.Process.environ

    def as_on_macos(process):
        if process.pid != marked.pid:
            raise fault
        return environ(process)

    monkeypatch.setattr(psutil.Process, "environ", as_on_macos)
    try:
        trio.run(functools.partial(end_processes, "aaaaaaaa", as_its_runner=False))
        assert marked.wait(PATIENCE) == -signal.SIGTERM
    finally:
        marked.kill()


@pytest.mark.parametrize("wanted", [True, False])
def test_the_machine_is_kept_awake_only_while_a_clone_works(own_node, wanted):
    held = own_node.owner.folder / "inhibiting"
    write_program(own_node.owner, "systemd-inhibit", f"exec flock {held} cat")
    own_node.configure(keep_awake=wanted)
    id = own_node.start(f"{HOLD}\nask: true")
    own_node.wait_for_file(id, "holding")
    until(lambda: is_held(held) == wanted)
    (own_node.workspace(id) / "go").touch()
    own_node.reaches(id, "waiting")
    until(lambda: not is_held(held))
    assert held.exists() == wanted
