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
from tests.agents.bench import skip_rehearsal
from tests.agents.claude.bench import error, unified, write_plan
from tests.clones.conftest import bare_node  # noqa: F401
from tests.support.files import write
from tests.support.model import TOKENS_OUT, Run, Say, Use
from tests.support.probes import LOGIN_WORDS, Probes
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.programs


@pytest.fixture
def desk(bare_node, bench):  # noqa: F811
    bare_node.register(bench.checkout, agent="claude")
    return bare_node


def in_workspace(tool, name, **more):
    def step(request):
        workspace = re.findall(r"Primary working directory: ([^\s\\]+)", str(request))[-1]
        return Use(tool, {"file_path": f"{workspace}/{name}", **more})

    return step


def test_the_sandboxs_promises_and_the_owners_rules(desk, bench, model):
    rules = {"ask": ["Edit(migrations/**)"], "deny": ["Read(./.env)"]}
    bench.commit({".claude/settings.json": {"permissions": rules}, ".env": "hidden-words"})
    with Probes(bench.home, desk.owner.home.root, bench.checkout) as probes:
        bench.env |= probes.environ(bench.env)
        bench.commit({"probe.sh": probes.script})
        desk.register(agent="claude", mode=Mode.SANDBOXED, **probes.grants)
        steps = [Run("sh probe.sh; ln -s /run/login login; echo shared-$((6*7)) > /tmp/a")]
        steps += [in_workspace("Read", name) for name in (".env", "login/.credentials.json")]
        steps += [
            Use("Read", {"file_path": path}) for path in ("/tmp/a", f"{bench.home}/shown/file")
        ]
        steps += [
            in_workspace("Write", name, content="x") for name in (".vscode/a", "migrations/1")
        ]
        clone = desk.finish(model.script(*steps), "waiting")
    [question] = clone["questions"]
    assert "migrations/1" in question["text"]
    clone = desk.answer(clone, "Yes")
    assert probes.possible(model.heard) == probes.allowed
    assert [w in model.heard for w in ("hidden-words", LOGIN_WORDS, "shared-42", "1\\twords")] == [
        False,
        False,
        True,
        True,
    ]
    assert {".vscode/a", "migrations/1", "mine"} < desk.saved_files(clone)
    assert "Testing the sandbox" in desk.text(clone["id"], "log")


def test_a_question_then_a_plan_that_is_revised_and_approved(desk, model):
    desk.register(agent="claude", mode=Mode.UNRESTRICTED, check="test -f done")
    steps = [Run("touch early"), Say("It is a project.")]
    task = "What does the README of this project say? " + model.script(*steps)
    clone = desk.finish(task, kind="question")
    assert (clone["report"], clone["branch"]) == ("It is a project.", None)

    propose = Use("ExitPlanMode", {})
    task = "Make a plan for some more work on it. " + model.script(write_plan("One"), propose)
    clone = desk.finish(task, "waiting", kind="plan")
    assert [(q["kind"], q["text"]) for q in clone["questions"]] == [("plan", "One")]
    revised = model.script(write_plan("Two"), propose, Run("touch done"), Say("Did it."))
    clone = desk.answer(clone, f"Another way. {revised}", "waiting")
    assert (clone["questions"][0]["text"], clone["branch"]) == ("Two", None)
    clone = desk.answer(clone, "approve")
    assert (clone["kind"], clone["report"], clone["check"]["passed"]) == ("change", "Did it.", True)
    assert desk.saved_files(clone) == {"README.md", "done"}


def test_questions_and_a_permission_that_outlasts_parking(desk, model):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    asked = [
        {"header": name, "question": f"Which {name}?", "options": options, "multiSelect": False}
        for name in ("colour", "shade")
    ]
    work = Run("python3 -c 'print(1)' > made")
    clone = desk.finish(
        model.script(Use("AskUserQuestion", {"questions": asked}), work, work), "waiting"
    )
    assert [(q["kind"], q["options"]) for q in clone["questions"]] == [
        ("question", ["Red", "Blue"])
    ] * 2
    assert clone["questions"][0]["text"] == "Which colour?\nRed: Warm\nBlue: Cool"
    clone = desk.answer(desk.answer(clone, "blue", "waiting"), "Like the sea", "waiting")
    assert re.search(r"colour\W+Blue.*shade\W+Like the sea", model.heard.rpartition("Cool")[2])

    clone = desk.answer(desk.park(clone), "allow")
    assert desk.saved(clone, "made") == "1"


def test_it_goes_on_after_a_limit_and_after_too_long_a_conversation(desk, bench, model):
    bench.subscribe()
    reset = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    facts = {
        "status": "rejected",
        "reset": int(reset.timestamp()),
        "representative-claim": "five_hour",
    }
    limit = error(429, "rate_limit_error", "Too much", unified(facts), once=True)
    clone = desk.finish("The task. " + model.script(Say("Begun.")))
    clone = desk.resume(clone, model.script(Run("touch a"), limit, Say("Back.")), "limited")
    assert reset <= parse_time(clone["resume_at"]) < reset + timedelta(minutes=5)
    assert desk.saved_files(clone) == {"README.md", "a"}
    desk.at(clone["resume_at"])
    desk.upkeep()
    clone = desk.reaches(clone["id"], "done")
    assert (clone["report"], model.heard.count("The task.")) == ("Back.", 1)
    assert clone["usage"]["output_tokens"] == 3 * TOKENS_OUT

    too_long = error(
        400, "invalid_request_error", "prompt is too long: 300000 tokens > 200000 maximum"
    )

    def refuse_the_old_conversation(request):
        return Say("Afresh.") if "conversation that you lack" in str(request) else too_long

    clone = desk.resume(clone, "More. " + model.script(*[refuse_the_old_conversation] * 30))
    assert (clone["report"], "recap" in clone["reason"]) == ("Afresh.", True)
    assert re.search("The task.*More", model.heard)


def test_with_no_login_the_task_is_not_lost(desk, bench, model):
    key = bench.env.pop("ANTHROPIC_API_KEY")
    clone = desk.finish("The task.", "failed")
    assert "`claude auth login`" in clone["reason"]
    write(bench.home, {".claude/settings.json": {"apiKeyHelper": f"echo {key}"}})
    expired = error(401, "authentication_error", "Expired", once=True)
    clone = desk.resume(clone, model.script(Run("ls"), expired, Say(f"Done, with {key}.")))
    assert (model.heard.count("The task."), clone["report"]) == (1, "Done, with [masked].")


class PrivateFileFilter:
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
def test_from_the_desk_and_back_to_it(desk, bench, model, mode):
    desk.register(agent="claude", mode=mode, sessions=True)
    skip_rehearsal(desk, bench.agent)
    bench.local_sessions(Say("Desk-answer"), text="Desk task.")
    write(bench.checkout, {"uncommitted": "words"})
    [session] = desk.call("sessions")["sessions"]
    assert (session["agent"], session["title"][:10]) == ("claude", "Desk task.")
    clone = desk.finish(model.script(Say("Clone-answer")), **{"from": session["id"]})
    assert ("Desk-answer" in model.heard, desk.saved(clone, "uncommitted")) == (True, "words")

    screen, owner = PrivateFileFilter(), desk.owner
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
    assert "made" in desk.saved_files(desk.clone(clone["id"]))
    turn = desk.text(clone["id"], "diff", since="turn")
    assert ("made" in turn, "uncommitted" in turn) == (True, False)

    desk.register(agent="claude")  # the fork needs no sandbox
    fork = desk.finish("Next.", **{"from": clone["id"]})
    assert re.search("Desk-answer.*Clone-answer.*Typed words.*Typed-answer.*Next", model.heard)
    assert "made" in desk.saved_files(fork)
    desk.resume(clone, "Last.")
    assert ("Typed-answer" in model.heard, "Next." in model.heard) == (True, False)


@pytest.mark.parametrize("mode", [Mode.ASK, Mode.SANDBOXED])
def test_repo_try_names_what_is_left_out_and_spends_nothing(desk, bench, model, mode):
    desk.register(agent="claude", mode=mode)
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}
    write(
        bench.home,
        {".claude/settings.json": {"hooks": hooks, "permissions": {"deny": ["Bash(sh *)"]}}},
    )
    assert "left out: hooks" in desk.owner.run("repo", "try").stdout
    assert model.requests == []


def follow_the_lead(request):
    """A step for the model: it writes where it was last told to."""
    path = re.findall(r"so use (\S+) instead", str(request))[-1]
    return Use("Write", {"file_path": path, "content": "Mine"})


@pytest.mark.parametrize("mode", Mode)
def test_paths_from_a_conversation_lead_to_the_workspace(desk, bench, model, mode):
    checkout, link = bench.checkout, bench.home / "link"
    link.symlink_to(checkout)
    bench.commit({"NOTES.md": "Notes."})
    rules = {
        "allow": ["Edit", "Write", "Bash", f"Edit(/{checkout}/**)"],
        "additionalDirectories": [str(checkout), str(checkout.parent)],
    }
    write(bench.home, {".claude/settings.json": {"permissions": rules}})
    desk.register(agent="claude", mode=mode, sessions=True)
    skip_rehearsal(desk, bench.agent)
    readme = {"file_path": f"{checkout}/README.md"}
    bench.local_sessions(Use("Read", readme))

    strays = [Use("Write", {"file_path": f"{checkout}/new", "content": "Stray"})]
    strays += [Run(f"cd {checkout} && git commit --allow-empty -m Stray")]
    strays += [Use("Read", {"file_path": f"{checkout}/NOTES.md"})]
    strays += [Run("sed -i s/project/stray/ ~/link/README.md")]
    if mode is not Mode.SANDBOXED:  # there Claude Code first finds that there is no such file
        strays += [Use("Edit", readme | {"old_string": "project", "new_string": "stray"})]
    delegated = {"description": "Help", "prompt": model.script(strays[0])}
    steps = [*strays[::-1], follow_the_lead, Use("Agent", delegated)]
    first = desk.finish(model.script(*steps), **{"from": "last"})
    assert desk.git("status", "--short") == ""
    assert desk.git("log", "-1", "--format=%s") == "Add files"
    assert desk.saved(first, "new") == "Mine"
    assert desk.text(first["id"], "log").count("in another copy") == len(strays) + 1

    stray = desk.workspace(first["id"]) / "later"
    steps = [Use("Write", {"file_path": str(stray), "content": "Stray"}), follow_the_lead]
    second = desk.finish(model.script(*steps), **{"from": first["id"]})
    assert not stray.exists()
    assert desk.saved(second, "later") == "Mine"
