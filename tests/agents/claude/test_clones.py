"""Whole clones with the real Claude Code."""

import os
import pty
import re
import subprocess
import threading

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.agents.claude.harness import error
from tests.agents.harness import skip_self_test
from tests.support.files import write
from tests.support.model import Run, Say, Use
from tests.support.waiting import PATIENCE, until
from tests.support.warnings import codes

pytestmark = pytest.mark.programs


@pytest.fixture
def own_node(bare_node, harness):
    bare_node.register(harness.checkout, agent="claude")
    return bare_node


def in_workspace(tool, name, **more):
    def step(request):
        workspace = re.findall(r"Primary working directory: ([^\s\\]+)", str(request))[-1]
        return Use(tool, {"file_path": f"{workspace}/{name}", **more})

    return step


def test_the_owners_rules_and_grants_hold_for_its_file_tools(own_node, harness, model):
    rules = {"ask": ["Edit(migrations/**)"], "deny": ["Read(./.env)"]}
    harness.commit({".claude/settings.json": {"permissions": rules}, ".env": "hidden-words"})
    write(harness.home, {"shown/file": "shown-words"})
    own_node.register(agent="claude", mode=Mode.SANDBOXED, readable=(f"{harness.home}/shown",))
    skip_self_test(own_node, harness.agent)
    steps = [
        Run("echo shared-$((6*7)) > /tmp/a"),
        in_workspace("Read", ".env"),
        Use("Read", {"file_path": "/tmp/a"}),
        Use("Read", {"file_path": f"{harness.home}/shown/file"}),
        in_workspace("Write", ".vscode/a", content="x"),
        in_workspace("Write", "migrations/1", content="x"),
    ]
    clone = own_node.finish(model.script(*steps), "waiting")
    [question] = clone["questions"]
    assert "migrations/1" in question["text"]
    clone = own_node.answer(clone, "Yes")
    assert "hidden-words" not in model.heard
    assert "shared-42" in model.heard
    assert "shown-words" in model.heard
    assert {".vscode/a", "migrations/1"} < own_node.saved_files(clone)


def test_questions_and_a_permission_that_outlasts_parking(own_node, model):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    asked = [
        {"header": name, "question": f"Which {name}?", "options": options, "multiSelect": False}
        for name in ("colour", "shade")
    ]
    work = Run("python3 -c 'print(1)' > made", {"dangerouslyDisableSandbox": True})
    clone = own_node.finish(
        model.script(Use("AskUserQuestion", {"questions": asked}), work, work), "waiting"
    )
    assert [(q["kind"], q["options"]) for q in clone["questions"]] == [
        ("question", ["Red", "Blue"])
    ] * 2
    assert clone["questions"][0]["text"] == "Which colour?\nRed: Warm\nBlue: Cool"
    clone = own_node.answer(own_node.answer(clone, "blue", "waiting"), "Like the sea", "waiting")
    assert re.search(r"colour\W+Blue.*shade\W+Like the sea", model.heard.rpartition("Cool")[2])

    clone = own_node.answer(own_node.park(clone), "allow")
    assert own_node.saved(clone, "made") == "1"


def test_it_goes_on_after_too_long_a_conversation(own_node, model):
    # The first line goes into a commit's subject, and from there into the recap below.
    clone = own_node.finish("The task.\n" + model.script(Run("touch a")))
    too_long = error(
        400, "invalid_request_error", "prompt is too long: 300000 tokens > 200000 maximum"
    )

    def refuse_the_old_conversation(request):
        return Say("Afresh.") if "conversation that you lack" in str(request) else too_long

    clone = own_node.resume(clone, "More. " + model.script(*[refuse_the_old_conversation] * 30))
    assert clone["report"] == "Afresh."
    assert "recap" in codes(clone)
    assert re.search("The task.*More", model.heard)


def test_with_no_login_the_task_is_not_lost(own_node, harness, model):
    key = harness.env.pop("ANTHROPIC_API_KEY")
    clone = own_node.finish("The task.", "failed")
    assert "`claude auth login`" in clone["reason"]
    write(harness.home, {".claude/settings.json": {"apiKeyHelper": f"echo {key}"}})
    expired = error(401, "authentication_error", "Expired", once=True)
    clone = own_node.resume(clone, model.script(Run("ls"), expired, Say(f"Done, with {key}.")))
    assert model.heard.count("The task.") == 1
    assert clone["report"] == "Done, with [masked]."


class Terminal:
    """A terminal, and what has been shown in it."""

    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        self.shown = b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            while data := os.read(self.keyboard, 65536):
                self.shown += data
        except OSError:
            os.close(self.keyboard)

    def wait_for(self, word):
        until(lambda: word.encode() in self.shown, f"{word} on the screen")

    def enter(self, words):
        os.write(self.keyboard, words.encode())
        self.wait_for(words.split()[-1])
        os.write(self.keyboard, b"\r")


@pytest.mark.parametrize(("mode", "clears"), [(Mode.ASK, False), (Mode.SANDBOXED, True)])
def test_clone_open_adds_a_turn_to_its_conversation(own_node, harness, model, mode, clears):
    own_node.register(agent="claude", mode=mode)
    skip_self_test(own_node, harness.agent)
    clone = own_node.finish(model.script(Run("touch earlier"), Say("Clone-answer")))
    assert "earlier" in own_node.saved_files(clone)

    screen = Terminal()
    owner = own_node.owner
    argv = ["setsid", "--ctty", "--wait", *owner.command, "clone", "open", clone["id"]]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen.device)
    with subprocess.Popen(argv, env=owner.env | {"TERM": "xterm-256color"}, **streams) as process:
        os.close(screen.device)
        try:
            screen.wait_for("Clone-answer")
            if clears:
                screen.enter("/clear")
                folder = owner.home.agent_folder(clone["id"])
                until(lambda: len([*folder.glob("projects/*/*.jsonl")]) > 1, "a new conversation")
            screen.enter("Typed words " + model.script(Run("touch made"), Say("Typed-answer")))
            screen.wait_for("Typed-answer")
            screen.enter("/exit")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert "made" in own_node.saved_files(own_node.clone(clone["id"]))
    turn = own_node.text(clone["id"], "diff", since="turn")
    assert "made" in turn
    assert "earlier" not in turn

    own_node.resume(clone, "Next.")
    assert re.search("Typed words.*Typed-answer.*Next", model.heard)
    assert bool(re.search("Clone-answer.*Typed words.*Next", model.heard)) != clears


def follow_the_lead(request):
    """A step for the model: it writes where it was last told to."""
    path = re.findall(r"so use (\S+) instead", str(request))[-1]
    return Use("Write", {"file_path": path, "content": "Mine"})


@pytest.mark.parametrize("mode", Mode)
def test_paths_from_a_conversation_lead_to_the_workspace(own_node, harness, model, mode):
    checkout = harness.checkout
    link = harness.home / "link"
    link.symlink_to(checkout)
    harness.commit({"NOTES.md": "Notes."})
    rules = {
        "allow": ["Edit", "Write", "Bash", f"Edit(/{checkout}/**)"],
        "additionalDirectories": [str(checkout), str(checkout.parent)],
    }
    write(harness.home, {".claude/settings.json": {"permissions": rules}})
    own_node.register(agent="claude", mode=mode, sessions=True)
    skip_self_test(own_node, harness.agent)
    readme = {"file_path": f"{checkout}/README.md"}
    harness.local_session(Use("Read", readme))

    strays = [Use("Write", {"file_path": f"{checkout}/new", "content": "Stray"})]
    strays += [Run(f"cd {checkout} && git commit --allow-empty -m Stray")]
    strays += [Use("Read", {"file_path": f"{checkout}/NOTES.md"})]
    strays += [Run("sed -i s/project/stray/ ~/link/README.md")]
    if mode is not Mode.SANDBOXED:  # there Claude Code first finds that there is no such file
        strays += [Use("Edit", readme | {"old_string": "project", "new_string": "stray"})]
    delegated = {"description": "Help", "prompt": model.script(strays[0])}
    steps = [*strays[::-1], follow_the_lead, Use("Agent", delegated)]
    first = own_node.finish(model.script(*steps), **{"from": "last"})
    assert own_node.git("status", "--short") == ""
    assert own_node.git("log", "-1", "--format=%s") == "Add files"
    assert own_node.saved(first, "new") == "Mine"
    assert own_node.text(first["id"], "log").count("in another copy") == len(strays) + 1

    stray = own_node.workspace(first["id"]) / "later"
    steps = [Use("Write", {"file_path": str(stray), "content": "Stray"}), follow_the_lead]
    second = own_node.finish(model.script(*steps), **{"from": first["id"]})
    assert not stray.exists()
    assert own_node.saved(second, "later") == "Mine"
