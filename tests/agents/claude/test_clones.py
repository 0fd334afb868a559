"""Whole clones with the real Claude Code."""

import os
import pty
import re
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.clock import parse_time
from tests.agents.claude.harness import error, unified
from tests.agents.harness import skip_self_test
from tests.clones.conftest import bare_node  # noqa: F401
from tests.support.files import write
from tests.support.model import TOKENS_OUT, Run, Say, Use
from tests.support.probes import LOGIN_WORDS, Probes
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.programs


@pytest.fixture
def own_node(bare_node, harness):  # noqa: F811
    bare_node.register(harness.checkout, agent="claude")
    return bare_node


def in_workspace(tool, name, **more):
    def step(request):
        workspace = re.findall(r"Primary working directory: ([^\s\\]+)", str(request))[-1]
        return Use(tool, {"file_path": f"{workspace}/{name}", **more})

    return step


def test_the_sandboxs_promises_and_the_owners_rules(own_node, harness, model):
    rules = {"ask": ["Edit(migrations/**)"], "deny": ["Read(./.env)"]}
    harness.commit({".claude/settings.json": {"permissions": rules}, ".env": "hidden-words"})
    with Probes(harness.home, own_node.owner.home.root, harness.checkout) as probes:
        harness.env |= probes.environ(harness.env)
        harness.commit({"probe.sh": probes.script})
        own_node.register(agent="claude", mode=Mode.SANDBOXED, **probes.grants)
        steps = [Run("sh probe.sh; ln -s /run/login login; echo shared-$((6*7)) > /tmp/a")]
        steps += [in_workspace("Read", name) for name in (".env", "login/.credentials.json")]
        steps += [
            Use("Read", {"file_path": path}) for path in ("/tmp/a", f"{harness.home}/shown/file")
        ]
        steps += [
            in_workspace("Write", name, content="x") for name in (".vscode/a", "migrations/1")
        ]
        clone = own_node.finish(model.script(*steps), "waiting")
    [question] = clone["questions"]
    assert "migrations/1" in question["text"]
    clone = own_node.answer(clone, "Yes")
    assert probes.possible(model.heard) == probes.allowed
    assert [w in model.heard for w in ("hidden-words", LOGIN_WORDS, "shared-42", "1\\twords")] == [
        False,
        False,
        True,
        True,
    ]
    assert {".vscode/a", "migrations/1", "mine"} < own_node.saved_files(clone)
    assert "Testing the sandbox" in own_node.text(clone["id"], "log")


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


def test_it_goes_on_after_a_limit_and_after_too_long_a_conversation(own_node, harness, model):
    harness.subscribe()
    reset = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    facts = {
        "status": "rejected",
        "reset": int(reset.timestamp()),
        "representative-claim": "five_hour",
    }
    limit = error(429, "rate_limit_error", "Too much", unified(facts), once=True)
    clone = own_node.finish("The task. " + model.script(Say("Begun.")))
    # The first line goes into a commit's subject, and from there into the recap below.
    request = "Make a file.\n" + model.script(Run("touch a"), limit, Say("Back."))
    clone = own_node.resume(clone, request, "limited")
    assert reset <= parse_time(clone["resume_at"]) < reset + timedelta(minutes=5)
    assert own_node.saved_files(clone) == {"README.md", "a"}
    own_node.at(clone["resume_at"])
    own_node.upkeep()
    clone = own_node.reaches(clone["id"], "done")
    assert clone["report"] == "Back."
    assert model.heard.count("The task.") == 1
    assert clone["usage"]["output_tokens"] == 3 * TOKENS_OUT

    too_long = error(
        400, "invalid_request_error", "prompt is too long: 300000 tokens > 200000 maximum"
    )

    def refuse_the_old_conversation(request):
        return Say("Afresh.") if "conversation that you lack" in str(request) else too_long

    clone = own_node.resume(clone, "More. " + model.script(*[refuse_the_old_conversation] * 30))
    assert clone["report"] == "Afresh."
    assert "recap" in clone["reason"]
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


@pytest.mark.parametrize("mode", [Mode.ASK, Mode.SANDBOXED])
def test_from_a_local_session_and_back_to_a_terminal(own_node, harness, model, mode):
    own_node.register(agent="claude", mode=mode, sessions=True)
    skip_self_test(own_node, harness.agent)
    harness.local_session(Say("Local-answer"), text="Some task.")
    write(harness.checkout, {"uncommitted": "words"})
    [session] = own_node.call("sessions")["sessions"]
    assert session["agent"] == "claude"
    assert session["title"][:10] == "Some task."
    clone = own_node.finish(model.script(Say("Clone-answer")), **{"from": session["id"]})
    assert "Local-answer" in model.heard
    assert own_node.saved(clone, "uncommitted") == "words"

    screen = Terminal()
    owner = own_node.owner
    argv = ["setsid", "--ctty", "--wait", *owner.command, "clone", "open", clone["id"]]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen.device)
    with subprocess.Popen(argv, env=owner.env | {"TERM": "xterm-256color"}, **streams) as process:
        os.close(screen.device)
        try:
            screen.wait_for("Clone-answer")
            screen.enter("Typed words " + model.script(Run("touch made"), Say("Typed-answer")))
            screen.wait_for("Typed-answer")
            screen.enter("/exit")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert "made" in own_node.saved_files(own_node.clone(clone["id"]))
    turn = own_node.text(clone["id"], "diff", since="turn")
    assert "made" in turn
    assert "uncommitted" not in turn

    own_node.register(agent="claude")  # the fork needs no sandbox
    fork = own_node.finish("Next.", **{"from": clone["id"]})
    assert re.search("Local-answer.*Clone-answer.*Typed words.*Typed-answer.*Next", model.heard)
    assert "made" in own_node.saved_files(fork)
    own_node.resume(clone, "Last.")
    assert "Typed-answer" in model.heard
    assert "Next." not in model.heard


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
