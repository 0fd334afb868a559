"""One set of scenarios, on each real agent against the scripted model."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.agents.claude.harness import write_plan
from tests.agents.codex.harness import skip_npms_launcher
from tests.support.agents import ACP_COMMANDS, MADE_UP_KEY, REAL_AGENTS, set_up_agent
from tests.support.files import write
from tests.support.model import TOKENS_OUT, Run, Say, Use
from tests.support.waiting import until

pytestmark = pytest.mark.programs

COMMIT = "echo hello > new.txt && git add new.txt && git commit -qm 'Add a greeting'"
HOLD = "touch holding; while [ ! -e go ]; do sleep 0.1; done"
# The slowest to start. Gemini CLI takes the same driver through these scenarios.
OPENCODE = pytest.param("opencode", marks=pytest.mark.thorough)
ACP_AGENTS = [OPENCODE if name == "opencode" else name for name in ACP_COMMANDS]
AGENTS = [OPENCODE if name == "opencode" else name for name in REAL_AGENTS]


@pytest.fixture(params=AGENTS)
def agent(request, bare_node, model):
    set_up_agent(bare_node.owner, request.param, model)
    bare_node.register(agent=request.param, mode=Mode.UNRESTRICTED)
    return request.param


@pytest.fixture
def own_node(bare_node, agent):
    return bare_node


def with_its_usual_processes(own_node):
    """Gemini CLI starts itself again as its own child, which the other scenarios spare it."""
    own_node.owner.env["GEMINI_CLI_NO_RELAUNCH"] = ""


def guarded(agent, name):
    """A command that each agent asks about at a terminal."""
    more = {
        "codex": {"sandbox_permissions": "require_escalated", "justification": "To commit"},
        "claude": {"dangerouslyDisableSandbox": True},
    }
    return Run(f"git commit -q --allow-empty -m {name}-guarded", more.get(agent, {}))


def propose(agent, plan):
    """The steps in which a model proposes a plan."""
    if agent == "claude":
        return [write_plan(plan), Use("ExitPlanMode", {})]
    return [Say(f"<proposed_plan>\n{plan}\n</proposed_plan>")]


def tick_off(agent, text):
    """The step in which a model makes a to-do list of one finished entry."""
    if agent == "claude":
        todo = {"content": text, "activeForm": text, "status": "completed"}
        return Use("TodoWrite", {"todos": [todo]})
    return Use("update_plan", {"plan": [{"step": text, "status": "completed"}]})


def test_a_commit_arrives_and_a_message_resumes_the_conversation(own_node, model):
    clone = own_node.finish("Greet. " + model.script(Run(COMMIT), Say("I greeted.")))
    assert clone["branch"] == f"shadowclone/{clone['id']}"
    assert (
        own_node.git("log", "-1", "--format=%s %an", clone["branch"]) == "Add a greeting Test Owner"
    )
    assert clone["report"] == "I greeted."
    assert "git add new.txt" in own_node.text(clone["id"], "log")
    first_usage = clone["usage"]["output_tokens"]
    assert first_usage >= TOKENS_OUT

    steps = Run(f"echo {MADE_UP_KEY} > more.txt"), Say("Some\u2028more.")
    clone = own_node.resume(clone, "/clear " + model.script(*steps))
    assert model.heard.count("I greeted.") == 1
    assert "/clear" in model.heard
    assert own_node.saved_files(clone) == {"README.md", "new.txt", "more.txt"}
    assert clone["report"] == "Some\\u2028more."
    assert clone["usage"]["output_tokens"] == 2 * first_usage
    assert [message["delivered"] for message in clone["messages"]] == [True]
    until(lambda: not own_node.owner.processes(), "every process to be gone")


def test_a_permission_is_allowed_and_another_denied(own_node, model, agent):
    own_node.register(agent=agent, mode=Mode.ASK)
    clone = own_node.finish(
        model.script(guarded(agent, "first"), guarded(agent, "second")), "waiting"
    )
    [question] = clone["questions"]
    assert question["kind"] == "permission"
    assert "git commit -q --allow-empty -m first-guarded" in question["text"]

    clone = own_node.answer(clone, " Allow. ", "waiting")
    assert "second-guarded" in clone["questions"][0]["text"]
    clone = own_node.answer(clone, "No, one is plenty")
    assert own_node.git("log", "--format=%s", f"main..{clone['branch']}") == "first-guarded"
    assert model.heard.count("No, one is plenty") == 1


def test_a_message_during_a_turn_arrives_once(own_node, model, agent):
    id = own_node.start(model.script(Run(HOLD), Say("Held.")))
    own_node.wait_for_file(id, "holding")
    sent = own_node.call("send", id=id, text="Also mind the gap")
    assert sent["clone"]["state"] == "working"
    if agent not in ACP_COMMANDS:
        until(lambda: "to agent: Also" in own_node.text(id, "log"))
    (own_node.workspace(id) / "go").touch()
    clone = own_node.reaches(id, "done")
    assert model.heard.count("Also mind the gap") == 1
    assert ("Held." in model.heard) == (agent in ACP_COMMANDS)  # the others heard it in the turn
    sent = {"text": "Also mind the gap", "by": "the test", "delivered": True}
    assert clone["messages"] == [sent | {"said": None, "pictures": []}]


def test_a_stop_and_a_crash_save_the_work_and_leave_no_process(own_node, model):
    with_its_usual_processes(own_node)
    id = own_node.start("The first task. " + model.script(Run("echo 1 > one; sleep 1001")))
    until(lambda: own_node.running("sleep 1001") and (own_node.workspace(id) / "one").exists())
    own_node.call("stop", id=id)
    assert own_node.saved(own_node.reaches(id, "stopped"), "one") == "1"
    assert not own_node.running("sleep 1001")

    own_node.call(
        "send", id=id, text="The second. " + model.script(Run("echo 2 > two; sleep 1002"))
    )
    until(lambda: own_node.running("sleep 1002") and (own_node.workspace(id) / "two").exists())
    own_node.kill_runner(id)
    own_node.call("send", id=id, text="Go on. " + model.script())
    clone = own_node.reaches(id, "done")
    assert own_node.saved(clone, "two") == "2"
    assert not own_node.running("sleep 1002")
    assert model.heard.count("The first task.") == 1
    assert model.heard.count("The second.") == 1


@pytest.mark.parametrize("agent", ACP_AGENTS, indirect=True)
def test_a_sandboxed_plan_changes_nothing_until_it_is_approved(own_node, model, agent):
    with_its_usual_processes(own_node)
    own_node.register(agent=agent, mode=Mode.SANDBOXED)
    work = Run("echo 1 > late")
    script = model.script(Run("echo 1 > early"), Say("1. Count."), work, Say("I counted."))
    clone = own_node.finish(script, "waiting", kind="plan", effort="high")
    assert [(q["kind"], q["text"]) for q in clone["questions"]] == [("plan", "1. Count.")]
    assert not (own_node.workspace(clone["id"]) / "early").exists()
    assert "effort high was not applied" in own_node.text(clone["id"], "log")

    clone = own_node.answer(clone, "approve")
    assert clone["report"] == "I counted."
    assert own_node.saved_files(clone) == {"README.md", "late"}
    assert "recap" not in own_node.text(clone["id"], "log")


@pytest.mark.parametrize("agent", ACP_AGENTS, indirect=True)
def test_what_is_allowed_while_parked_is_not_asked_again(own_node, model, agent):
    own_node.register(agent=agent, mode=Mode.ASK)
    command = "sh -c 'echo 1 >> guarded'"
    tries = (Run(command, {"description": words}) for words in ("Count", "Once more"))
    clone = own_node.park(own_node.finish(model.script(*tries), "waiting"))
    assert own_node.saved(own_node.answer(clone, "allow"), "guarded") == "1"


@pytest.mark.parametrize("agent", ["claude", "codex"], indirect=True)
def test_a_question_then_a_plan_that_is_revised_and_approved(own_node, model, agent):
    if agent == "codex":
        skip_npms_launcher(own_node.owner)
    own_node.register(agent=agent, mode=Mode.UNRESTRICTED, check="test -f paint")
    script = model.script(Run("touch early"), Say("It is a project."))
    clone = own_node.finish(f"What does the README of this project say? {script}", kind="question")
    assert clone["report"] == "It is a project."
    assert clone["branch"] is None

    task = "Make a plan for some more work on it. " + model.script(*propose(agent, "Paint it red"))
    clone = own_node.finish(task, "waiting", kind="plan", effort="low")
    [question] = clone["questions"]
    assert question["kind"] == "plan"
    assert question["text"] == "Paint it red"
    effort = "output_config" if agent == "claude" else "reasoning"
    assert model.requests[-1][effort]["effort"] == "low"

    work = tick_off(agent, "Paint"), Run("echo blue > paint"), Say("Did it.")
    revised = model.script(*propose(agent, "Paint it blue"), *work)
    clone = own_node.answer(clone, f"Another way. {revised}", "waiting")
    assert clone["questions"][0]["text"] == "Paint it blue"
    assert clone["branch"] is None

    clone = own_node.answer(clone, "approve")
    assert clone["kind"] == "change"
    assert clone["report"] == "Did it."
    assert clone["check"]["passed"]
    assert "`test -f paint`" in str(model.requests[-1])
    assert clone["progress"] == [{"text": "Paint", "done": True}]
    assert own_node.saved_files(clone) == {"README.md", "paint"}
    assert own_node.saved(clone, "paint") == "blue"


CLAUDES_HOOKS = {
    ".claude/settings.json": {
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]},
        "permissions": {"deny": ["Bash(sh *)"]},  # which must not stop the self-test
    }
}


@pytest.mark.parametrize(
    ("agent", "mode", "files", "words"),
    [
        ("claude", Mode.ASK, CLAUDES_HOOKS, "left out: hooks"),
        ("claude", Mode.SANDBOXED, CLAUDES_HOOKS, "left out: hooks"),
        ("codex", Mode.UNRESTRICTED, {".codex/hooks.json": "{}"}, "Hooks are left out."),
    ],
    indirect=["agent"],
)
def test_repo_try_names_what_is_left_out_and_calls_no_model(
    own_node, model, agent, mode, files, words
):
    own_node.register(agent=agent, mode=mode)
    write(own_node.owner.user_home, files)
    assert words in own_node.owner.run("repo", "try").stdout
    assert model.requests == []
