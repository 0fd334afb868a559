"""A review: another agent reads a clone's work, and gives findings as data."""

import json

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.data import Malformed
from shadowclone_hub.model.findings import Finding, findings_in
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.warnings import codes

WORK = "run: seq 5 > numbers"
FINDING = {"path": "numbers", "line": 2, "severity": "high", "text": "Two is even."}


def block(findings):
    return f"```json\n{json.dumps(findings)}\n```"


def says(text):
    """A puppet's line that says a text of several lines."""
    content = {"type": "text", "text": text}
    update = {"sessionUpdate": "agent_message_chunk", "content": content}
    message = {"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}
    return f"raw: {json.dumps(message).encode()!r}"


def with_critic(own_node, *habits, **options):
    set_up_puppet(own_node.owner, *(f"--always={habit}" for habit in habits), name="critic")
    own_node.register(agent="puppet", **options)


def review_of(own_node, id, **arguments):
    started = own_node.call("start", kind="review", **{"from": id}, **arguments)
    return own_node.reaches(started["clone"]["id"], "done")


def test_another_agent_reviews_the_saved_work_of_a_clone_that_goes_on(own_node):
    with_critic(own_node, "run: ls > ~/seen", says(f"One fault.\n{block([FINDING])}"))
    source = own_node.finish(WORK)
    own_node.call("send", id=source["id"], text=HOLD)
    own_node.wait_for_file(source["id"], "holding")

    review = review_of(own_node, source["id"])
    assert review["agent"] == "critic"
    assert review["findings"] == [FINDING]
    assert review["outcome"] == "One fault."
    assert (own_node.owner.user_home / "seen").read_text().split() == ["README.md", "numbers"]
    [heard] = prompts(own_node, review["id"])
    assert f"> {WORK}" in heard
    assert own_node.clone(source["id"])["state"] == "working"
    own_node.call("stop", id=source["id"])

    assert own_node.resume(review, "say: Because.")["findings"] == [FINDING]
    assert own_node.refusal("send", id=source["id"], kind="review")["code"] == "invalid"


def test_a_review_builds_after_the_setup_and_nothing_of_it_is_kept(own_node):
    build = (
        "run: cat ~/set-up > built && git add built && git commit -qm x && touch more && cat built"
    )
    setup = "echo ready$((6 * 7)) > ~/set-up"
    with_critic(own_node, build, says(block([])), mode=Mode.SANDBOXED, setup=setup)
    source = own_node.finish(WORK)
    review = review_of(own_node, source["id"])
    assert "ready42" in own_node.text(review["id"], "log")
    assert review["findings"] == []
    assert review["branch"] is None
    assert "built" not in own_node.text(review["id"], "diff")
    assert codes(own_node.call("archive", id=review["id"])["clone"]) == []
    assert not own_node.workspace(review["id"]).exists()


def test_unreadable_findings_are_asked_for_once_more_and_then_the_prose_stands(own_node):
    with_critic(own_node)
    review = review_of(own_node, own_node.finish(WORK)["id"], task="say: It is all wrong.")
    assert len(prompts(own_node, review["id"])) == 2
    assert review["findings"] is None
    assert review["report"] == "It is all wrong."
    assert codes(review) == ["findings_unread"]

    many = [FINDING | {"severity": "low", "text": "x" * 90}] * 80 + [FINDING]
    review = own_node.resume(review, says(block(many)))
    assert review["findings"][0] == FINDING
    assert len(review["findings"]) + review["more_findings"] == len(many)
    assert codes(review) == []


@pytest.mark.programs
def test_a_review_of_a_pull_request_is_told_its_change(own_node, github):
    with_critic(own_node, says(block([])))
    start = github.commit("main", {"later": "1"})
    github.commit("feature", {"feature": "1"})
    github.open_pull("A feature", "feature")
    id = own_node.call("start", kind="review", pull=1)["clone"]["id"]
    own_node.reaches(id, "done")
    assert f"git diff {start} HEAD" in prompts(own_node, id)[0]


def test_a_review_needs_something_to_review(own_node):
    assert own_node.refusal("start", kind="review", task="Look")["code"] == "invalid"


@pytest.mark.parametrize(
    "message",
    [
        f"{block({'example': 1})}\nBut:\n{block([FINDING])}\nThat is all.",
        block({"findings": [FINDING]}).replace("\n", "\r\n").replace("json", "JSON"),
        block([FINDING | {"path": "/work/numbers", "line": "2-4", "severity": "High"}]),
    ],
)
def test_findings_are_read_as_models_write_them(message):
    assert findings_in(message, "/work", str) == (Finding(**FINDING),)


@pytest.mark.parametrize(
    "message",
    [
        "No block.",
        "```json\n[{\n```",
        "```json\n" + "[" * 100_000,
        *map(block, ("", {}, [1], [None], [[]], [FINDING | {"line": [1]}])),
        *(block([FINDING | {name: ""}]) for name in ("path", "severity", "text")),
        block([FINDING | {"severity": "grave"}]),
    ],
    ids=len,
)
def test_anything_else_is_unreadable(message):
    with pytest.raises(Malformed):
        findings_in(message, "/work", str)
