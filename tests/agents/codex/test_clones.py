"""Whole clones with the real Codex."""

import os
import pty
import re
import select
import subprocess
import termios

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.agents.bench import skip_rehearsal
from tests.agents.codex.bench import CODEX, javascript, patch, skill, skip_npms_launcher, spawn
from tests.clones.conftest import bare_node  # noqa: F401
from tests.support.agents import set_up_agent
from tests.support.files import write
from tests.support.model import Fail, Run, Say, Use
from tests.support.probes import Probes, Site
from tests.support.waiting import until

pytestmark = pytest.mark.programs

RESETS_AT = 4_102_444_800  # the start of 2100


@pytest.fixture
def desk(bare_node, model):  # noqa: F811
    """Not sandboxed unless a test says so, since the sandbox first costs a rehearsal."""
    set_up_agent(bare_node.owner, "codex", model)
    skip_npms_launcher(bare_node.owner)
    bare_node.register(agent="codex", mode=Mode.UNRESTRICTED)
    return bare_node


def test_a_sandboxed_clone_keeps_the_promises_and_the_owners_rules(desk, model):
    owner = desk.owner
    rules = 'prefix_rule(pattern=["touch", "guarded"], decision="prompt")'
    config = owner.user_home / ".codex/config.toml"
    trust = f'[projects."{desk.repository}"]\ntrust_level = "trusted"'
    config.write_text(config.read_text() + trust)
    write(owner.user_home, skill(".codex/skills", "owners"))
    with (
        Probes(owner.user_home, owner.home.root, desk.repository) as probes,
        Site("127.0.0.3") as site,
    ):
        files = {"probe.sh": probes.script, "build/old": "", "AGENTS.md": "Rhyme when you can."}
        owner.commit(desk.repository, files | {".codex/rules/a.rules": rules})
        owner.env |= probes.environ(owner.env)
        desk.register(agent="codex", mode=Mode.SANDBOXED, **probes.grants)
        commands = ["sh probe.sh", "rm -rf build", "touch guarded", f"curl -s {site.url}"]
        commands += ["kill -9 $PPID; sleep 60", "touch after"]
        clone = desk.finish(model.script(*map(Run, commands)), "waiting")
        assert "touch guarded" in clone["questions"][0]["text"]
        clone = desk.answer(clone, "yes", "waiting")
        assert "127.0.0.3" in clone["questions"][0]["text"]
        clone = desk.answer(clone, "no")
    assert probes.possible(model.heard) == probes.allowed
    assert {"guarded", "after", "build/old"} & desk.saved_files(clone) == {"guarded", "after"}
    assert (model.heard.count("Rhyme when you can."), "- owners" in model.heard) == (1, True)
    assert (site.visits, owner.processes()) == (0, desk.runners())


def test_a_question_becomes_a_plan_that_is_revised_and_approved(desk, model):
    steps = Run("touch early; cat README.md"), Say("It holds a line.")
    answered = desk.finish(model.script(*steps), kind="question")
    assert (answered["report"], answered["branch"]) == ("It holds a line.", None)

    def plan(text):
        return model.script(Say(f"<proposed_plan>\n{text}\n</proposed_plan>"))

    clone = desk.finish(plan("Paint it red"), "waiting", kind="plan", effort="low")
    assert (clone["questions"][0]["kind"], clone["questions"][0]["text"]) == (
        "plan",
        "Paint it red",
    )
    assert model.requests[-1]["reasoning"]["effort"] == "low"
    blue = Say("<proposed_plan>\nPaint it blue\n</proposed_plan>")
    todos = Use("update_plan", {"plan": [{"step": "Paint", "status": "completed"}]})
    clone = desk.answer(clone, model.script(blue, todos, Run("echo blue > paint")), "waiting")
    assert clone["questions"][0]["text"] == "Paint it blue"
    clone = desk.answer(clone, "approve")
    assert (desk.saved(clone, "paint"), clone["kind"]) == ("blue", "change")
    assert clone["progress"] == [{"text": "Paint", "done": True}]


def test_questions_outlast_the_turn_and_parking(desk, model):
    ask = Use("request_user_input_async", {"questions": [{"title": "Which?", "options": ["Red"]}]})
    id = desk.start(model.script(Run("echo 1 > a"), ask, Say("Over to you.")))
    until(lambda: desk.store.clone(id).hold, "the turn to end")
    clone = desk.reaches(id, "waiting")
    assert (desk.saved(clone, "a"), clone["questions"][0]["options"]) == ("1", ["Red"])

    options = [{"label": name, "description": name} for name in ("Dark", "Light")]
    question = {"id": "shade", "header": "Shade", "question": "What shade?", "options": options}
    script = model.script(Use("request_user_input", {"questions": [question]}), Run("echo 2 > a"))
    clone = desk.park(desk.answer(clone, script, "waiting"))
    clone = desk.answer(clone, "Like the sea")
    assert desk.saved(clone, "a") == "2"
    assert (model.heard.count("You asked: Which?"), model.heard.count("Like the sea")) == (1, 1)


def test_it_goes_on_by_itself_after_a_limit_and_a_passing_error(desk, model):
    facts = {"used-percent": 100, "window-minutes": 300, "reset-at": RESETS_AT}
    headers = {f"x-codex-primary-{name}": str(value) for name, value in facts.items()}
    limit = Fail(429, {"error": {"type": "usage_limit_reached"}}, headers, once=True)
    script = model.script(Run("touch half"), limit, Fail(500, {}, once=True), Run("touch whole"))
    clone = desk.finish(f"The task. {script}", "limited")
    assert clone["resume_at"].startswith("2100-01-01T00:0")
    for state in ("failed", "done"):
        desk.wait_for_runners()
        desk.at(clone["resume_at"])
        desk.upkeep()
        clone = desk.reaches(clone["id"], state)
    assert {"half", "whole"} <= desk.saved_files(clone)
    assert model.heard.count("The task.") == 1


def test_it_follows_a_goal_and_a_stop_ends_its_command(desk, model):
    goal = javascript('await tools.goals__create_goal({objective: "Sleep"})')
    id = desk.start(model.script(goal, Say("Not yet."), Run("touch started; sleep 987")))
    desk.wait_for_file(id, "started")
    desk.call("stop", id=id)
    assert "started" in desk.saved_files(desk.reaches(id, "stopped"))
    assert not desk.running("sleep 987")


def test_a_desk_session_becomes_a_clone_and_that_one_another(desk, model):
    desk.register(agent="codex", mode=Mode.UNRESTRICTED, sessions=True)
    headless = [desk.owner.bin / "codex", "exec", "Words at the desk"]
    subprocess.run(headless, env=desk.owner.env, cwd=desk.repository, input=b"", check=True)
    (desk.repository / "README.md").write_text("Not committed")
    [session] = desk.call("sessions")["sessions"]
    assert (session["agent"], session["title"]) == ("codex", "Words at the desk")

    first = desk.finish(model.script(Run("cp README.md copy")), **{"from": session["id"]})
    assert desk.saved(first, "copy") == "Not committed"
    desk.finish("Words for the second", **{"from": first["id"]})
    assert ("Words at the desk" in model.heard, "cp README.md copy" in model.heard) == (True, True)
    desk.resume(first, "More")
    assert "Words for the second" not in model.heard


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.ASK])
def test_clone_open_adds_a_turn_within_the_clones_mode(desk, model, mode):
    desk.register(agent="codex", mode=mode)
    skip_rehearsal(desk, CODEX)
    clone = desk.finish("The task.")
    steps = Run(f"touch {desk.repository}/stray"), Run("echo in-$NODE_USE_ENV_PROXY-shop > typed")
    script = model.script(*steps, Say("Typed-back"))
    take_step = model.next_step
    # The terminal also asks for a title, with the same words but an answer's format.
    model.next_step = lambda request, headers: (
        Say("{}") if "format" in request.get("text", {}) else take_step(request, headers)
    )
    with Terminal(desk.owner, "clone", "open", clone["id"]) as terminal:
        terminal.type(b"", until_it_shows=b"restricted")  # it does not trust the workspace
        terminal.type(b"\r", until_it_shows=b"Finished.")
        terminal.type(b"\x1b[200~" + script.encode() + b"\x1b[201~", script[-8:].encode())
        terminal.type(b"\r", until_it_shows=b"Typed-back")
        desk.call("send", id=clone["id"], text="A message that waits")
        assert desk.clone(clone["id"])["state"] == "working"
        assert "A message that waits" not in model.heard
        terminal.type(b"\x04", until_it_shows=None)
    clone = desk.reaches(clone["id"], "done")
    assert (desk.saved(clone, "typed") == "in-1-shop") == (mode is Mode.SANDBOXED)
    assert desk.git("status", "--short") == ""
    assert model.heard.index("Typed-back") < model.heard.index("A message that waits")


def test_repo_try_names_what_is_left_out_and_calls_no_model(desk, model):
    write(desk.owner.user_home, {".codex/hooks.json": "{}"})
    assert "Hooks." in desk.owner.run("repo", "try", "project").stdout
    assert model.requests == []


@pytest.mark.parametrize("mode", Mode)
def test_paths_of_the_checkout_lead_to_the_workspace(desk, model, mode):
    checkout, codex = desk.repository, desk.owner.user_home / ".codex"
    (desk.owner.user_home / "link").symlink_to(checkout)
    roots = f'[sandbox_workspace_write]\nwritable_roots = ["{checkout}", "{checkout.parent}"]'
    config = (codex / "config.toml").read_text() + roots
    write(codex, {"config.toml": config, "rules/a.rules": 'prefix_rule(pattern=["touch"])'})
    desk.register(agent="codex", mode=mode)
    skip_rehearsal(desk, CODEX)

    def follow_the_lead(request):
        path = re.findall(r"so use (\S+/new) instead", str(request))[-1]
        return patch(f"*** Add File: {path}\n+Mine")

    steps = [
        patch(f"*** Add File: {checkout}/new\n+Stray"),
        patch(f"*** Update File: {checkout}/README.md\n@@\n-A project.\n+Stray"),
        Run("touch here", {"workdir": str(checkout)}),
        Run("touch ~/link/linked"),
        javascript(f'await tools.exec_command({{cmd: "touch {checkout}/scripted"}})'),
        follow_the_lead,
    ]
    clone = desk.finish(f"Work on {checkout}. {model.script(*steps)}")
    assert desk.git("status", "--short") == ""
    assert desk.saved(clone, "new") == "Mine"

    if mode is Mode.SANDBOXED:
        return
    # The hook also holds for a thread that is resumed, and for its subagent.
    helper = spawn(model.script(Run(f"touch {checkout}/delegated")))
    desk.resume(clone, model.script(Run(f"touch {checkout}/later"), helper))
    assert desk.git("status", "--short") == ""
    assert f"use {desk.workspace(clone['id'])}/delegated instead" in str(model.requests)


class Terminal:
    def __init__(self, owner, *arguments):
        self.ours, self.theirs = pty.openpty()
        termios.tcsetwinsize(self.ours, (40, 160))
        self.screen = bytearray()
        self.process = subprocess.Popen(
            [*owner.command, *arguments],
            env=owner.env | {"TERM": "xterm"},
            preexec_fn=lambda: os.login_tty(self.theirs),
        )

    def type(self, keys, until_it_shows):
        """Again and again, since Codex drops keys while it is busy. None waits for its exit."""

        def arrived():
            if until_it_shows is None:
                return self.process.poll() is not None
            assert self.process.poll() is None
            return until_it_shows in self.screen

        def try_once():
            os.write(self.ours, keys)
            for _ in range(200):
                if not arrived() and select.select([self.ours], [], [], 0.01)[0]:
                    self.screen += os.read(self.ours, 65536)
            return arrived()

        until(try_once, until_it_shows)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        print(re.sub(rb"(\x1b\[[0-9;?]*\w|\s)+", b" ", self.screen)[-2000:])
        self.process.kill()
        assert self.process.wait() == 0 or failure
        os.close(self.ours)
        os.close(self.theirs)
