"""Tasks, names and waits as people type them, and commands that meet each other."""

import json
import shlex
import subprocess
import unicodedata

import pytest
import trio

from shadowclone_hub.cli.work import adding, clone_calls
from shadowclone_hub.client.forwarder import Forwarder
from shadowclone_hub.mcp import stdio
from tests.support.in_process import run_here
from tests.support.puppet import HOLD
from tests.support.waiting import PATIENCE, until

DECOMPOSED = unicodedata.normalize("NFD", "café")


@pytest.fixture
def node(own_node):
    own_node.configure(max_clones=0)
    return own_node


def here(node, *arguments, **options):
    return node.owner.json_here(*arguments, **options)


def piped(node, data, *arguments):
    command = [*node.owner.command, *arguments]
    source = {"input": data} if isinstance(data, bytes) else {"stdin": data}
    return subprocess.run(
        command, env=node.owner.env, cwd="/", capture_output=True, timeout=PATIENCE, **source
    )


def task_of(node, result):
    return node.store.clone(result["clone"]["id"]).request.task


@pytest.mark.parametrize("task", ["- Fix the login", "--force is broken", "-help is\nneeded"])
def test_a_task_may_begin_with_a_dash(node, task):
    started = here(node, "clone", "start", task, "--title", "- A title", "--kind=question ")
    assert task_of(node, started) == task
    assert started["clone"]["title"] == "- A title"


def test_so_may_a_message_and_a_schedules_task(node):
    id = node.start("A task")
    here(node, "clone", "send", id, "- One more")
    assert node.store.latest_messages(id, 1)[0].text == "- One more"
    made = here(node, "schedule", "add", "--when", "0 3 * * *", "- Tidy up")
    assert "Tidy up" in made["schedule"]["title"]


@pytest.mark.parametrize(
    "words", ["start Use -x", "start '--kind plan' Go", "run ID pytest -x", "answer ID Q -5"]
)
def test_an_unknown_option_among_words_names_the_two_dashes(node, words):
    assert "put -- before" in run_here(node.owner, "clone", *shlex.split(words), exits=2).stderr


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_a_task_in_another_encoding_starts_nothing(node, encoding):
    done = piped(node, "Fix the café".encode(encoding), "clone", "start", "--json")
    assert json.loads(done.stdout)["error"]["code"] == "invalid"
    assert node.call("list")["clones"] == []


@pytest.mark.parametrize("command", ["start", "send ID", "run ID", "answer ID Q"])
def test_typed_words_in_another_encoding_are_refused(node, command):
    refused = here(node, "clone", *command.split(), "caf\udce9", exits=1)
    assert "UTF-8" in refused["error"]["message"]


@pytest.mark.parametrize("command", ["clone start", "notify --token -"])
def test_endless_input_is_refused(node, command):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        done = piped(node, endless.stdout, *command.split())
        endless.kill()
    assert done.returncode == 1
    assert b"limit" in done.stderr


def test_mcp_answers_a_line_that_it_cannot_take_and_goes_on(node):
    def start(id, task):
        params = {"name": "shadowclone_clone", "arguments": {"operation": "start", "task": task}}
        call = {"method": "tools/call", "params": params, "jsonrpc": "2.0"}
        return json.dumps({"id": id, **call} if id == 1 else {**call, "id": id}, ensure_ascii=False)

    lines = [
        start(1, "x" * stdio.MOST_LINE_BYTES).encode(),
        start("two", "café").encode("cp1252"),
        b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": 3, "method": "ping"}',
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*node.owner.command, "mcp"], env=node.owner.env, **pipes) as server:
        server.stdin.write(b"\r\n".join([*lines, b""]))
        server.stdin.flush()
        answers = {
            each["id"]: each for each in (json.loads(server.stdout.readline()) for _ in lines)
        }
    assert "MiB" in answers[1]["error"]["message"]
    assert "UTF-8" in answers["two"]["error"]["message"]
    assert answers[3]["result"] == {}


def test_a_search_finds_what_only_looks_the_same(node):
    id = node.start(f"Don\u2019t close the {DECOMPOSED}")
    node.call("schedule", when="0 3 * * *", task=f"Don\u2019t open the {DECOMPOSED}")
    found = node.call("list", search="don't CAFÉ")
    assert [clone["id"] for clone in found["clones"]] == [id]
    assert len(found["schedules"]) == 1


def test_a_repository_is_found_by_a_path_and_a_name_that_look_the_same(node):
    node.owner.repository(f"Ann\u2019s {DECOMPOSED}")
    run_here(node.owner, "repo", "add", "~/Ann's café", "--mode", "ask")
    started = node.call("start", task="A task", repository="ann's café")
    assert started["clone"]["repository"].endswith(DECOMPOSED)


def test_a_wait_wakes_for_a_question_between_two_of_its_calls(node, monkeypatch):
    node.configure(max_clones=2)
    asker = node.start(f"{HOLD}\nask: true")
    node.start(HOLD)
    node.wait_for_file(asker, "holding")
    call = Forwarder.call
    waits = []

    async def ask_after_the_first_wait(self, made, by):
        result = await call(self, made, by)
        waits.extend(filter(None, [made.wait]))
        assert len(waits) < 3
        if waits:
            (node.workspace(asker) / "go").touch()
            await trio.to_thread.run_sync(until, lambda: node.store.questions(asker))
        return result

    monkeypatch.setattr(Forwarder, "call", ask_after_the_first_wait)
    monkeypatch.setattr(clone_calls, "_WAIT_SECONDS", 0.1)
    assert here(node, "clone", "list", "--wait", "inf")["clones"][0]["state"] == "waiting"


@pytest.fixture
def meanwhile(node, monkeypatch):
    """Runs another whole command while a `repo add` is between its reading and its writing."""
    commands = []
    require_consent = adding._require_consent

    def let_the_other_run(*arguments):
        while commands:
            node.owner.run(*commands.pop())
        require_consent(*arguments)

    monkeypatch.setattr(adding, "_require_consent", let_the_other_run)
    return lambda *command: commands.append(command)


def test_two_changes_of_a_repository_at_once_both_hold(node, meanwhile):
    meanwhile("repo", "add", node.repository, "--setup", "make")
    run_here(node.owner, "repo", "add", node.repository, "--publish")
    [repository] = here(node, "repo", "list")
    assert repository["setup"] == "make"
    assert repository["publish"]


def test_of_two_repositories_that_take_one_name_at_once_the_second_is_refused(node, meanwhile):
    first, second = node.owner.repository("a/app"), node.owner.repository("b/app")
    meanwhile("repo", "add", first, "--mode", "ask")
    run_here(node.owner, "repo", "add", second, "--mode", "ask", exits=1)
    assert str(first) in [each["path"] for each in here(node, "repo", "list")]


def test_repo_remove_names_what_will_not_go_on(node):
    id = node.start("say: Hello")
    schedule = node.call("schedule", when="0 3 * * *", task="Tidy")["schedule"]["id"]
    removed = run_here(node.owner, "repo", "remove", "project")
    assert id in removed.stderr
    assert schedule in removed.stderr
    node.configure(max_clones=1)
    clone = node.reaches(id, "failed")
    node.register()
    node.resume(clone, "say: Again")
