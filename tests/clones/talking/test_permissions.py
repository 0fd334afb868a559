"""Permissions, and answers to them."""

import pytest

from shadowclone_hub.clones.answers import PERMISSION_OPTIONS, option_meant
from shadowclone_hub.clones.records import OpenQuestion


def test_always_covers_that_exact_command_for_that_clone(own_node):
    clone = own_node.finish("ask: echo 1 >> n\nask: echo 1 >> n\nask: echo 1 >> n; true", "waiting")
    clone = own_node.answer(clone, "Always", "waiting")
    assert clone["questions"][0]["text"] == "echo 1 >> n; true"
    clone = own_node.resume(own_node.answer(clone, "deny"), "ask: echo 1 >> n")
    assert own_node.saved(clone, "n").split() == ["1"] * 3
    own_node.finish("ask: echo 1 >> n", "waiting")


def test_a_permission_is_shown_whole_or_denied(own_node):
    command = "touch ran # " + "x" * 11_000
    clone = own_node.finish(f"ask: {command}", "waiting")
    assert clone["questions"][0]["text"] == command
    assert "`get` shows" in own_node.call("list")["clones"][0]["questions"][0]["text"]
    clone = own_node.finish(f"ask: {command}{'x' * 1000}")
    assert "ran" not in own_node.saved_files(clone)
    assert "too long for the owner" in own_node.text(clone["id"], "log")


def test_an_answer_to_no_open_question_names_those_that_are(own_node):
    clone = own_node.finish("ask: true", "waiting")
    refusal = own_node.refusal("answer", id=clone["id"], question="qaaaaaa", text="allow")
    assert refusal["code"] == "not_found"
    assert clone["questions"][0]["id"] in refusal["message"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((word, "allow") for word in ("Yes", "y", " OK. ", "Approve!", "\ufeffyes\r\n", "ALLOW")),
        *((words, "allow") for words in ("Yes please", "allow it once", "ok, allow")),
        *((words, "always") for words in ("yes, always", "Always allow.", "OK - always!")),
        *((words, "remember") for words in ("Yes, and remember it", "always, remember")),
        *((word, "deny") for word in ("No", "N.", "deny")),
        *((words, words) for words in ("Yes, but only in /tmp", "not ok", "yes?")),
        *((words, words) for words in ("always deny", "yes no", "please", "...", "Looks good")),
        *((words, words) for words in ("always?", "never remember", "always once", "always ask")),
    ],
)
def test_a_plain_yes_or_no_answers_a_permission(typed, meant):
    permission = OpenQuestion(clone_id="", kind="permission", text="", options=PERMISSION_OPTIONS)
    assert option_meant(typed, permission) == meant


def test_other_words_deny_a_permission_and_the_result_says_so(own_node):
    clone = own_node.answer(
        own_node.finish("ask: touch a\nask: touch b", "waiting"), "Yes", "waiting"
    )
    question = clone["questions"][0]["id"]
    answer = {"id": clone["id"], "question": question, "text": "Yes, but later", "request_id": "a"}
    for repeated in (False, True):
        result = own_node.call("answer", **answer)
        assert result["repeated"] == repeated
        assert "denied the permission" in result["notice"]
    assert own_node.saved_files(own_node.reaches(clone["id"], "done")) == {"README.md", "a"}
