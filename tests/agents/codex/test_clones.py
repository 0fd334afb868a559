"""Whole clones with the real Codex."""

import os
import pty
import re
import select
import subprocess
import termios

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.agents.codex.harness import CODEX, javascript, patch, skill, skip_npms_launcher, spawn
from tests.agents.harness import skip_self_test
from tests.support.agents import set_up_agent
from tests.support.files import write
from tests.support.model import Run, Say, Use
from tests.support.probes import Site
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture
def own_node(bare_node, model):
    """Not sandboxed unless a test says so, since the sandbox first costs a self-test."""
    set_up_agent(bare_node.owner, "codex", model)
    skip_npms_launcher(bare_node.owner)
    bare_node.register(agent="codex", mode=Mode.UNRESTRICTED)
    return bare_node


def test_a_sandboxed_clone_keeps_the_owners_rules(own_node, model):
    owner = own_node.owner
    rules = 'prefix_rule(pattern=["touch", "guarded"], decision="prompt")'
    config = owner.user_home / ".codex/config.toml"
    trust = f'[projects."{own_node.repository}"]\ntrust_level = "trusted"'
    config.write_text(config.read_text() + trust)
    write(owner.user_home, skill(".codex/skills", "owners"))
    files = {"build/old": "", "AGENTS.md": "Rhyme when you can.", ".codex/rules/a.rules": rules}
    owner.commit(own_node.repository, files)
    own_node.register(agent="codex", mode=Mode.SANDBOXED)
    skip_self_test(own_node, CODEX)
    with Site("127.0.0.3") as site:
        commands = ["rm -rf build", "touch guarded", f"curl -s {site.url}"]
        commands += ["kill -9 $PPID; sleep 60", "touch after"]
        clone = own_node.finish(model.script(*map(Run, commands)), "waiting")
        assert "touch guarded" in clone["questions"][0]["text"]
        clone = own_node.answer(clone, "yes", "waiting")
        assert "127.0.0.3" in clone["questions"][0]["text"]
        clone = own_node.answer(clone, "no")
    assert {"guarded", "after", "build/old"} & own_node.saved_files(clone) == {"guarded", "after"}
    assert model.heard.count("Rhyme when you can.") == 1
    assert "- owners" in model.heard
    assert site.visits == 0
    until(lambda: owner.processes() == own_node.runners(), "all but the runners to end")


def test_questions_outlast_the_turn_and_parking(own_node, model):
    ask = Use("request_user_input_async", {"questions": [{"title": "Which?", "options": ["Red"]}]})
    id = own_node.start(model.script(Run("echo 1 > a"), ask, Say("Over to you.")))
    until(lambda: own_node.store.clone(id).life.hold, "the turn to end")
    clone = own_node.reaches(id, "waiting")
    assert own_node.saved(clone, "a") == "1"
    assert clone["questions"][0]["options"] == ["Red"]

    options = [{"label": name, "description": name} for name in ("Dark", "Light")]
    question = {"id": "shade", "header": "Shade", "question": "What shade?", "options": options}
    script = model.script(Use("request_user_input", {"questions": [question]}), Run("echo 2 > a"))
    clone = own_node.park(own_node.answer(clone, script, "waiting"))
    clone = own_node.answer(clone, "Like the sea")
    assert own_node.saved(clone, "a") == "2"
    assert model.heard.count("You asked: Which?") == 1
    assert model.heard.count("Like the sea") == 1


def test_it_follows_a_goal_and_a_stop_ends_its_command(own_node, model):
    goal = javascript('await tools.goals__create_goal({objective: "Sleep"})')
    id = own_node.start(model.script(goal, Say("Not yet."), Run("touch started; sleep 987")))
    own_node.wait_for_file(id, "started")
    own_node.call("stop", id=id)
    assert "started" in own_node.saved_files(own_node.reaches(id, "stopped"))
    assert not own_node.running("sleep 987")


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.ASK])
def test_clone_open_adds_a_turn_within_the_clones_mode(own_node, model, mode):
    own_node.register(agent="codex", mode=mode)
    skip_self_test(own_node, CODEX)
    clone = own_node.finish("The task.")
    steps = (
        Run(f"touch {own_node.repository}/stray"),
        Run("echo in-$NODE_USE_ENV_PROXY-sandbox > typed"),
    )
    script = model.script(*steps, Say("Typed-back"))
    take_step = model.next_step
    # The terminal also asks for a title, with the same words but an answer's format.
    model.next_step = lambda request, headers: (
        Say("{}") if "format" in request.get("text", {}) else take_step(request, headers)
    )
    with Terminal(own_node.owner, "clone", "open", clone["id"]) as terminal:
        terminal.type(b"", until_it_shows=b"restricted")  # it does not trust the workspace
        terminal.type(b"\r", until_it_shows=b"Finished.")
        if mode is Mode.SANDBOXED:  # the next message must go to the new conversation
            terminal.type(b"\x1b[200~/new\x1b[201~", until_it_shows=b"/new")
            terminal.screen.clear()
            terminal.type(b"\r", until_it_shows="⣿".encode())  # its logo
        terminal.type(b"\x1b[200~" + script.encode() + b"\x1b[201~", script[-8:].encode())
        terminal.type(b"\r", until_it_shows=b"Typed-back")
        own_node.call("send", id=clone["id"], text="A message that waits")
        assert own_node.clone(clone["id"])["state"] == "working"
        assert "A message that waits" not in model.heard
        terminal.type(b"\x04", until_it_shows=None)
    clone = own_node.reaches(clone["id"], "done")
    assert (own_node.saved(clone, "typed") == "in-1-sandbox") == (mode is Mode.SANDBOXED)
    assert own_node.git("status", "--short") == ""
    assert model.heard.index("Typed-back") < model.heard.index("A message that waits")
    assert ("The task." in model.heard) == (mode is Mode.ASK)


@pytest.mark.parametrize("mode", Mode)
def test_paths_of_the_checkout_lead_to_the_workspace(own_node, model, mode):
    checkout = own_node.repository
    codex = own_node.owner.user_home / ".codex"
    (own_node.owner.user_home / "link").symlink_to(checkout)
    roots = f'[sandbox_workspace_write]\nwritable_roots = ["{checkout}", "{checkout.parent}"]'
    config = (codex / "config.toml").read_text() + roots
    write(codex, {"config.toml": config, "rules/a.rules": 'prefix_rule(pattern=["touch"])'})
    own_node.register(agent="codex", mode=mode)
    skip_self_test(own_node, CODEX)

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
    clone = own_node.finish(f"Work on {checkout}. {model.script(*steps)}")
    assert own_node.git("status", "--short") == ""
    assert own_node.saved(clone, "new") == "Mine"

    if mode is Mode.SANDBOXED:
        return
    # The hook also holds for a thread that is resumed, and for its subagent.
    helper = spawn(model.script(Run(f"touch {checkout}/delegated")))
    own_node.resume(clone, model.script(Run(f"touch {checkout}/later"), helper))
    assert own_node.git("status", "--short") == ""
    assert f"use {own_node.workspace(clone['id'])}/delegated instead" in str(model.requests)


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
