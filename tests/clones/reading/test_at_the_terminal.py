"""The terminal shows a person what holds now, and nothing that is meant for a model."""

import re
from datetime import timedelta

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.records import Following
from shadowclone_hub.clones.states import Followed
from shadowclone_hub.model.findings import without_json_block
from tests.clones.talking.test_reviews import review_of, says, with_critic
from tests.support.in_process import run_here

BLOCK = '```json\n[{"path": "a", "line": 1, "severity": "low", "text": "Odd."}]\n```'


def test_a_new_turn_shows_neither_the_last_ones_end_nor_tags(own_node):
    own_node.register(check="true")
    id = own_node.finish("run: echo one > a\nsay: Made it.")["id"]
    shown = run_here(own_node.owner, "clone", "show", id).stdout
    assert re.search(r"done \(check passed\).*\nOutcome +Made it", shown)
    own_node.configure(max_clones=0)
    sent = run_here(own_node.owner, "clone", "send", id, "--comment", "a:1:Say two.").stdout
    assert "check passed" not in sent
    assert "Made it" not in sent
    shown = run_here(own_node.owner, "clone", "show", id).stdout
    assert re.search(r"Message +a:1\n +Say two", shown)
    assert "<data-" not in shown


@pytest.mark.parametrize(
    ("report", "shown"),
    [
        (f"One fault.\n\n{BLOCK}", "One fault."),
        (f"{BLOCK}\nThat is all.", "That is all."),
        (f"One fault.\n{BLOCK[:30]}", "One fault."),
        ("No block.", "No block."),
    ],
)
def test_a_reviews_report_is_shown_without_its_block(report, shown):
    assert without_json_block(report) == shown


def test_a_review_shows_its_findings_once(own_node):
    id = own_node.finish("run: touch a")["id"]
    with_critic(own_node, says(BLOCK))
    review = review_of(own_node, id)
    shown = run_here(own_node.owner, "clone", "show", review["id"]).stdout
    assert re.search(r"Findings +\[low\] a:1: Odd", shown)
    assert not re.search("^(Outcome|Report)", shown, re.MULTILINE)


def test_a_runs_output_is_not_buried_under_the_clones_story(own_node):
    own_node.register(mode=Mode.UNRESTRICTED)
    id = own_node.finish("run: echo kiwi > a")["id"]
    shown = run_here(own_node.owner, "clone", "run", id, "--wait", "inf", "cat a").stdout
    assert shown.split()[-3:] == ["kiwi", "(exit", "0)"]
    assert not re.search("^(Task|Report)", shown, re.MULTILINE)


def test_remember_is_no_warning(own_node):
    clone = own_node.finish("ask: touch a", "waiting")
    question = clone["questions"][0]["id"]
    answered = run_here(own_node.owner, "clone", "answer", clone["id"], question, "remember")
    assert "--forget" in answered.stdout
    assert "--forget" not in answered.stderr


def test_a_merged_clone_is_not_offered_a_stop(own_node):
    id = own_node.finish("run: touch a")["id"]
    now = own_node.store.clock()
    own_node.store.apply(id, Followed(Following(until=now + timedelta(days=1), looked_at=now)))
    assert "stop" in own_node.clone(id)["actions"]
    own_node.git("merge", "-q", own_node.clone(id)["branch"])
    clone = own_node.clone(id)
    assert clone["merged"]
    assert "stop" not in clone["actions"]


def test_a_trial_names_service_for_a_server_that_does_not_answer(own_node):
    own_node.register(check="echo 'Error: connect ECONNREFUSED 127.0.0.1:5432'; false")
    assert "--service" in run_here(own_node.owner, "repo", "try", "project", exits=1).stdout
