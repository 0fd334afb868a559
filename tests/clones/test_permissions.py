"""Permissions, and answers to them."""


def test_always_covers_that_exact_command_for_that_clone(desk):
    clone = desk.finish("ask: echo 1 >> n\nask: echo 1 >> n\nask: echo 1 >> n; true", "waiting")
    clone = desk.answer(clone, "Always", "waiting")
    assert clone["questions"][0]["text"] == "echo 1 >> n; true"
    clone = desk.resume(desk.answer(clone, "deny"), "ask: echo 1 >> n")
    assert desk.saved(clone, "n").split() == ["1"] * 3
    desk.finish("ask: echo 1 >> n", "waiting")


def test_a_permission_is_shown_whole_or_denied(desk):
    command = "touch ran # " + "x" * 11_000
    clone = desk.finish(f"ask: {command}", "waiting")
    assert clone["questions"][0]["text"] == command
    assert "`get` shows" in desk.call("list")["clones"][0]["questions"][0]["text"]
    clone = desk.finish(f"ask: {command}{'x' * 1000}")
    assert "ran" not in desk.saved_files(clone)
    assert "too long for the owner" in desk.text(clone["id"], "log")


def test_an_answer_to_no_open_question_names_those_that_are(desk):
    clone = desk.finish("ask: true", "waiting")
    refusal = desk.refusal("answer", id=clone["id"], question="qaaaaaa", text="allow")
    assert refusal["code"] == "not_found"
    assert clone["questions"][0]["id"] in refusal["message"]
