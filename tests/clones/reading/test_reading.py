"""What the owner reads of a clone's past: its outcome, its check, its turns and long reports."""

import trio

from shadowclone_hub.mcp.render import render
from tests.support.puppet import HOLD


def text_of_get(own_node, id):
    return render(trio.run(own_node.node.call, own_node.parse("get", id=id), "the test"))


def says(words):
    """A task whose answer is what the Python expression `words` gives."""
    chunk = f"dict(sessionUpdate='agent_message_chunk', content=dict(type='text', text={words}))"
    return f"raw: json.dumps(dict(method='session/update', params=dict(update={chunk}))).encode()"


def test_a_question_replaces_neither_the_outcome_nor_the_check(own_node):
    own_node.register(check="echo chatter$((1+1))")
    clone = own_node.finish("run: echo 1 > a\n" + says("'Made a.' + chr(10) + 'More.'"))
    id = clone["id"]
    own_node.resume(clone, "say: Because.")
    assert own_node.listed(id)["outcome"] == "Made a."
    assert own_node.listed(id)["checked"] == "passed"

    text = text_of_get(own_node, id)
    assert "chatter2" not in text
    assert text.index("report: Because.") < text.index("task: ")

    first, second = own_node.call("get", id=id, view="turns")["turns"]
    assert first["report"] == "Made a.\nMore."
    assert first["commit"] == second["commit"] == own_node.git("rev-parse", clone["branch"])
    assert first["checked"] == second["checked"] == "passed"
    assert "Turn 2: puppet" in own_node.owner.run("clone", "turns", id).stdout


def test_an_older_commits_pass_is_not_shown_and_since_takes_a_turns_number(own_node):
    own_node.register(check="true")
    id = own_node.finish("run: echo 1 > first")["id"]
    own_node.call("send", id=id, text=HOLD)
    own_node.wait_for_file(id, "holding")
    assert own_node.refusal("get", id=id, since=2)["code"] == "not_found"
    own_node.call("stop", id=id)
    clone = own_node.reaches(id, "stopped")
    assert clone["checked"] is None
    assert clone["check"] is None
    turns = own_node.call("get", id=id, view="turns")["turns"]
    assert [turn["checked"] for turn in turns] == ["passed", None]

    def files_since(number):
        files = own_node.call("get", id=id, view="changes", since=number)["files"]
        return [file["path"] for file in files]

    assert [files_since(n) for n in (0, 1, 2)] == [["first", "holding"], ["holding"], []]


def test_list_shows_conflicts_and_the_last_words_of_a_clone_that_changed_nothing(own_node):
    id = own_node.finish(says("'I looked. ' * 200 + 'Refuse, or only warn?'"))["id"]
    rival = own_node.finish("run: echo ours > disputed")["id"]
    own_node.owner.commit(own_node.repository, {"disputed": "theirs\n"})
    [conflicts] = own_node.clone(rival)["warnings"]
    assert own_node.listed(id)["reason"].count("Refuse, or only warn?") == 1
    shown = " ".join(own_node.owner.run("clone", "list").stdout.split())
    assert "Refuse, or only warn?" in shown
    assert f"{rival}: {conflicts['text']}" in shown


def test_a_long_plan_is_read_whole_through_a_cursor(own_node):
    plan = "Ж" * 9000 + " конец"
    clone = own_node.finish(says("'Ж' * 9000 + ' конец'"), "waiting", kind="plan")
    id = clone["id"]
    assert "view `report`" in clone["questions"][0]["text"]
    assert "view `report`" in clone["report"]
    assert own_node.text(id, "report") == f"{plan}\n"
    assert own_node.text(id, "turns").endswith(f"\n  {plan}\n")
    cursor = own_node.call("get", id=id, view="report")["cursor"]
    assert own_node.call("get", id=id, cursor=cursor)["text"].startswith("Ж")
    assert own_node.owner.run("clone", "report", id).stdout == f"{plan}\n"
