import contextlib
import json
import os
import pty
import re
import subprocess

import pytest

from tests.support.in_process import run_here
from tests.support.puppet import set_up_puppet
from tests.support.waiting import PATIENCE


@pytest.fixture(autouse=True)
def _a_repository(owner):
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")


def clone(owner, *arguments, **options):
    return json.loads(run_here(owner, "clone", *arguments, "--json", **options).stdout)


def at_a_terminal(owner, *arguments):
    ours, theirs = pty.openpty()
    command, env = [*owner.command, *arguments], owner.env | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the program has left
            while data := os.read(ours, 65536):
                shown += data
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


@pytest.mark.slow
def test_a_terminal_gets_progress_and_colours_and_none_of_a_clones_escapes(owner):
    id = clone(owner, "start", "run: printf 'new\\033]0;x\\007\\n' > a; sleep 5")["clone"]["id"]
    assert "working: " in at_a_terminal(owner, "clone", "show", id, "--wait", "inf")
    assert "\x1b[32m\x1b[22m+new\\x1b]0;x\\x07" in at_a_terminal(owner, "clone", "diff", id)


def test_a_refusal_exits_1_and_json_has_its_code(owner):
    refused = run_here(owner, "clone", "start", "--repo", "other", "A task", "--json", exits=1)
    assert json.loads(refused.stdout)["error"]["code"] == "not_found"
    [line] = refused.stderr.splitlines()
    assert "Known repositories: project" in line
    assert "needs `task`" in owner.run("clone", "start", input=" \n", exits=1).stderr
    run_here(owner, "clone", "show", "abcdefgh", "--wait", "soon", exits=2)


def test_words_outside_the_locale_are_spelled_out(owner):
    clone(owner, "start", "say: 日本")
    owner.env["PYTHONIOENCODING"] = "latin-1"
    assert "say: \\u65e5\\u672c" in owner.run("clone", "list").stdout
