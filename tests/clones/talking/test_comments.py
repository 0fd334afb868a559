"""Comments on lines reach the agent with those lines."""

import pytest

from shadowclone_hub.model.arguments import parse_call, to_params
from shadowclone_hub.model.comments import MOST_COMMENTS, Comment
from tests.support.puppet import prompts

TWENTY_LINES = "run: seq -f row%g 20 > rows"


def heard_after(own_node, clone, **arguments):
    result = own_node.call("send", id=clone["id"], **arguments)
    own_node.reaches(clone["id"], "done")
    return result, prompts(own_node, clone["id"])[-1]


def test_a_comment_alone_is_a_message_and_brings_its_lines(own_node):
    clone = own_node.finish(TWENTY_LINES)
    own_node.call("archive", id=clone["id"])  # so the lines come from the saved commit
    comment = {"path": "rows", "line": 10, "severity": "high", "text": "Why ten?"}
    _, heard = heard_after(own_node, clone, comments=[comment])
    assert "rows:10\nWhy ten?" in heard
    assert "  9 | row9\n> 10 | row10\n  11 | row11" in heard
    assert "row20" not in heard


def test_a_comment_whose_lines_cannot_be_shown_still_goes_and_is_named(own_node):
    outside = own_node.owner.user_home / "diary"
    outside.write_text("private words\n")
    clone = own_node.finish(f"{TWENTY_LINES}; ln -s {outside} link")
    comments = ["rows:1:first", "rows:21:second", "gone:1:third", "link:1:fourth"]
    result, heard = heard_after(own_node, clone, text="In general.", comments=comments)
    assert "2, 3, 4" in result["notice"]
    assert heard.startswith("In general.")
    assert all(word in heard for word in ("first", "second", "third", "fourth"))
    assert "private words" not in heard


def test_a_comment_keeps_its_range_and_its_side(own_node):
    clone = own_node.finish(TWENTY_LINES)
    old = {"path": "README.md", "start_line": 3, "line": 5, "side": "LEFT", "text": "Keep these."}
    _, heard = heard_after(own_node, clone, comments=["rows:12-17:Shorter.", old])
    assert "rows:12-17\nShorter." in heard
    assert "  11 | row11\n> 12 | row12" in heard
    assert "> 17 | row17\n  18 | row18" in heard
    assert heard.endswith("README.md:3-5 (old side, before the change)\nKeep these.")


@pytest.mark.parametrize(
    "lines", [{"line": "17 - 12"}, {"start_line": 12, "line": 17}, {"line": 12, "end_line": 17}]
)
def test_a_range_is_read_in_each_spelling_and_reaches_another_node(bare_node, lines):
    given = {"path": "a.py", "text": "Why?", "side": "old", **lines}
    call = bare_node.parse("send", id="abcd1234", comments=[given])
    assert call.comments == (Comment("a.py", 17, "Why?", start_line=12, side="old"),)
    assert parse_call(*to_params(call).values()) == call


def test_the_terminal_takes_comments_and_reads_no_stdin_for_them(own_node):
    id = own_node.finish(TWENTY_LINES)["id"]
    own_node.owner.set_up("clone", "send", id, "--comment", "rows:2:a: 1:b", "--comment=rows:19:c")
    own_node.reaches(id, "done")
    heard = prompts(own_node, id)[-1]
    assert "rows:2\na: 1:b" in heard
    assert "> 19 | row19" in heard


@pytest.mark.parametrize(
    "given",
    [
        [{"path": " a.py ", "line": "3", "text": "Why?\r\n"}],
        '[{"path": "a.py", "line": 3, "text": "Why?"}]',
        {"path": "a.py", "line": 3, "text": "Why?"},
        "a.py:3: Why?",
    ],
)
def test_comments_are_read_as_models_send_them(bare_node, given):
    call = bare_node.parse("send", id="abcd1234", comments=given)
    assert call.comments == (Comment("a.py", 3, "Why?"),)
    assert parse_call(*to_params(call).values()) == call


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (["no line here"], "invalid"),
        ([{"path": "a", "line": 1}], "invalid"),
        ([{"path": "a", "line": -1, "text": "x"}], "invalid"),
        (["a:1:x"] * (MOST_COMMENTS + 1), "limit"),
        (["a:1:" + "x" * 9000] * 2, "limit"),
    ],
)
def test_bad_comments_are_refused(bare_node, given, code):
    assert bare_node.refusal("send", id="abcd1234", comments=given)["code"] == code
