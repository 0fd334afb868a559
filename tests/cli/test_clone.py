import contextlib
import io
import json
import os
import pty
import random
import re
import subprocess

import pytest
from PIL import Image

from tests.support.in_process import run_here
from tests.support.puppet import set_up_puppet
from tests.support.waiting import PATIENCE


@pytest.fixture(autouse=True)
def _a_repository(owner):
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")


def clone(owner, *arguments, **options):
    return owner.json_here("clone", *arguments, **options)


def at_a_terminal(owner, *arguments, watch=lambda shown: None):
    ours, theirs = pty.openpty()
    command = [*owner.command, *arguments]
    env = owner.env | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the program has left
            while data := os.read(ours, 65536):
                shown += data
                watch(shown)
    os.close(ours)
    return shown.decode()


def test_a_clone_from_start_to_end_with_no_hub(owner):
    task = "\ufeffrun: seq 9000 > numbers\r\nask: touch allowed\r\nsay: All there.\r\n"
    started = owner.run("clone", "start", "--title", "Count", input=task)
    assert "this machine only" in started.stderr
    id = re.search(r"clone logs -f (\w+)", started.stdout)[1]
    following = owner.spawn("clone", "logs", "-f", id)
    question = following.wait_for(rf"clone answer {id} (\w+)")[1]

    listed = run_here(owner, "clone", "list").stdout
    assert re.search(rf"{id} +waiting .* project .* Count", listed)
    assert "  | touch allowed" in listed
    run_here(owner, "clone", "answer", id.upper(), question, "Allow")
    assert following.process.wait(PATIENCE) == 0
    assert following.output.count("agent: All there.") == 1

    shown = run_here(owner, "clone", "show", id).stdout
    assert re.search(rf"Branch +shadowclone/{id}\n.*Report +All there.", shown, re.DOTALL)
    assert run_here(owner, "clone", "diff", id).stdout.endswith("\n+8999\n+9000\n")
    assert clone(owner, "diff", id)["cursor"]

    assert clone(owner, "send", id, "ask:", "true")["repeated"] is False
    assert clone(owner, "show", id, "--wait", "inf")["clone"]["state"] == "waiting"
    assert clone(owner, "stop", id)["clone"]["state"] == "stopped"


def finished(owner, *arguments):
    id = clone(owner, *arguments)["clone"]["id"]
    shown = clone(owner, "show", id, "--wait", "inf")["clone"]
    assert shown["state"] == "done", shown["reason"]
    return shown


def test_a_clones_work_is_reviewed_searched_and_archived(owner):
    def printed(*arguments):
        return run_here(owner, "clone", *arguments).stdout

    picture = owner.folder / "chart.png"
    Image.new("RGB", (3, 2), "red").save(picture)
    task = f"run: echo 1 > one; cp {picture} .; touch out; echo out >> .git/info/exclude"
    id = finished(owner, "start", "--title", "Two turns", task)["id"]
    finished(owner, "send", id, "run: echo 2 > two")

    assert re.search(r"Changes +3 files, \+2 -0", printed("show", id))
    assert "Task" not in printed("show", id, "--brief")
    assert f"shadowclone-hub clone send {id} TEXT" in printed("show", id)
    stat = run_here(owner, "clone", "diff", id, "--stat")
    assert "+1 -0 one\n" in stat.stdout
    assert f"shadowclone-hub clone cat {id} PATH" in stat.stderr
    assert clone(owner, "diff", id, "--stat")["ignored"] == [{"path": "out", "files": 1}]
    assert re.findall(r"^\+\+\+ b/(.*)", printed("diff", id, "--since", "turn"), re.M) == ["two"]
    assert ": --path." in run_here(owner, "clone", "diff", id, "--stat", "--path", "one").stderr
    assert printed("cat", id, "two") == "2\n"
    assert "  two\n" in printed("cat", id)
    assert "Add > FILE" in at_a_terminal(owner, "clone", "cat", id, "chart.png")
    saved = subprocess.check_output(
        [*owner.command, "clone", "cat", id, "chart.png"], env=owner.env
    )
    assert Image.open(io.BytesIO(saved)).size == (3, 2)

    assert id in printed("list", "--search", "TURNS two", "--state", "done", "--wait", "inf")
    assert "No clone matches" in printed("list", "--search", "three")
    assert "done (archived)" in printed("archive", id)
    assert id not in printed("list")
    assert id in printed("list", "--state", "archived")
    assert "--sessions" in printed("sessions")


def test_files_go_with_a_message_and_a_mistake_sends_none(owner):
    id = finished(owner, "start", "say: Ready.")["id"]
    data = random.Random(0).randbytes(400_000)
    folder = owner.user_home
    (folder / "data.bin").write_bytes(data)
    (folder / "empty").touch()
    (folder / "huge").write_bytes(bytes(10 * 1024 * 1024 + 1))
    for name, cause in {"empty": "is empty", "huge": "10 MiB", "none": "does not exist"}.items():
        files = ("--attach", "~/data.bin", "--attach", f"~/{name}")
        assert cause in run_here(owner, "clone", "send", id, "Look", *files, exits=1).stderr
    for number in range(11):
        (folder / f"{number}.txt").write_text("A note")
    notes = [f"--attach=~/{number}.txt" for number in range(11)]
    assert "10 files" in run_here(owner, "clone", "send", id, "Look", *notes, exits=1).stderr
    assert list(owner.home.root.rglob("*data.bin")) == []

    send = ("send", id, "say: Seen.", "--attach", "~/data.bin", *notes[:9], "--request-id", "mine")
    finished(owner, *send)
    assert clone(owner, *send)["repeated"]
    assert [path.read_bytes() for path in owner.home.root.rglob("*data.bin")] == [data]


def test_a_race_and_a_clone_from_another_start_with_their_options(owner):
    said = run_here(owner, "clone", "start", "--agents", "puppet, puppet", "run: touch a").stdout
    group = re.search(r"clone list --search (\w+) --wait inf", said)[1]
    first, _ = clone(owner, "list", "--search", group, "--wait", "inf")["clones"]

    asked = finished(owner, "start", "--from", first["id"], "--kind", "Question", "say: Yes.")
    assert asked["from"] == first["id"]
    assert asked["kind"] == "question"
    assert asked["report"] == "Yes."
    assert finished(owner, "send", asked["id"], "--kind", "change")["kind"] == "change"


@pytest.mark.slow
def test_a_terminal_gets_progress_and_colours_and_none_of_a_clones_escapes(owner):
    seen = owner.folder / "seen"
    task = f"run: printf 'new\\033]0;x\\007\\n' > a; until [ -e {seen} ]; do sleep 0.05; done"
    id = clone(owner, "start", task)["clone"]["id"]

    def let_it_end(shown):
        if b"working: " in shown:
            seen.touch()

    waiting = ("clone", "show", id, "--wait", str(PATIENCE))
    assert "working: " in at_a_terminal(owner, *waiting, watch=let_it_end)
    assert "\x1b[32m\x1b[22m+new\\x1b]0;x\\x07" in at_a_terminal(owner, "clone", "diff", id)


def test_a_refusal_exits_1_and_json_has_its_code(owner):
    refused = run_here(owner, "clone", "start", "--repo", "other", "A task", "--json", exits=1)
    assert json.loads(refused.stdout)["error"]["code"] == "not_found"
    [line] = refused.stderr.splitlines()
    assert "Known repositories: project" in line
    assert "`task` is TASK" in owner.run("clone", "start", input=" \n", exits=1).stderr
    run_here(owner, "clone", "show", "abcdefgh", "--wait", "soon", exits=2)


def test_words_outside_the_locale_are_spelled_out(owner):
    clone(owner, "start", "say: 日本")
    owner.env["PYTHONIOENCODING"] = "latin-1"
    assert "say: \\u65e5\\u672c" in owner.run("clone", "list").stdout


def test_a_folder_stands_for_its_repository(owner, monkeypatch):
    shop = owner.repository("shop", files={"web/src/a": "a", "acme/app/a": "a"})
    run_here(owner, "repo", "add", shop, "--mode", "ask")
    run_here(owner, "repo", "add", shop / "web", "--name", "Front", "--mode", "ask")
    id = clone(owner, "start", "--repo", "~/shop/web/", "say: Hello.")["clone"]["id"]
    monkeypatch.chdir(shop / "web" / "src")
    for typed in (".", "..", " ../ ", "front/", shop / "web"):
        assert [each["id"] for each in clone(owner, "list", "--repo", typed)["clones"]] == [id]
    monkeypatch.chdir(shop)
    assert clone(owner, "list", "--repo", ".")["clones"] == []
    for typed in ("acme/app", "./missing", "~", "/"):
        assert clone(owner, "list", "--repo", typed, exits=1)["error"]["code"] == "not_found"


def test_a_refused_message_names_the_files_that_wait_for_the_next(owner):
    id = finished(owner, "start", "run: touch a")["id"]
    assert f"clone diff {id}" in run_here(owner, "clone", "show", id).stdout
    (owner.user_home / "note.txt").write_text("A note")
    send = ("clone", "send", id, "--attach", "~/note.txt", "--base", "missing")
    assert "has note.txt, to go with its next" in run_here(owner, *send, exits=1).stderr
    assert "note.txt" in json.dumps(finished(owner, "send", id, "say: Seen.")["messages"])
