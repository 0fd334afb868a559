"""The text for a model ends with what to do next, and suggests only what can work."""

import re

import pytest

from shadowclone_hub.mcp.render import render
from shadowclone_hub.model.paging import page
from shadowclone_hub.model.results import Changes, CloneWarning, Detail, Details, Question, Written
from shadowclone_hub.model.warnings import Warn
from tests.model.test_results import NOON, plain

CONFLICTS = CloneWarning(Warn.CONFLICTS, "Its work conflicts with main in a.")


def asking(kind):
    question = Question(id="q123456", kind=kind, text="Words")
    return plain(state="waiting", questions=[question], actions=["answer"])


@pytest.mark.parametrize(
    ("clone", "advice"),
    [
        (asking("permission"), "quote the whole permission"),
        (asking("plan"), "show the owner the whole plan"),
        (asking("a-later-kind"), "show the owner the question"),
        (plain(state="limited", resume_at=NOON), "send with `agent`"),
        (plain(merged=True), "archive"),
        (plain(archived=True), "send brings it back"),
        (plain(kind="question"), "its report is the answer"),
        (plain(kind="question", state="failed"), "did not finish"),
        (plain(kind="plan", state="stopped"), "did not finish"),
        (plain(changes=Changes(0, 0, 0), state="failed"), "did not finish"),
        (plain(changes=Changes(0, 0, 0)), "changed nothing"),
        (plain(changes=Changes(1, 1, 0)), "send with `base`"),
        (plain(changes=Changes(1, 1, 0), pull_request="https://github.com/a/b/pull/1"), "publish"),
        (plain(changes=Changes(1, 1, 0), state="failed", checked="failed"), "fails its check"),
        (plain(changes=Changes(1, 1, 0), state="stopped"), "is unfinished"),
        (plain(changes=Changes(1, 1, 0), warnings=[CONFLICTS]), "conflicts with its base"),
    ],
)
def test_the_text_ends_with_what_to_do_next(clone, advice):
    last = render(Detail(clone=clone, details=Details(behind=2))).splitlines()[-1]
    assert last.startswith("Next: ")
    assert advice in last


@pytest.mark.parametrize(
    "fields",
    [
        {"changes": Changes(1, 1, 0)},
        {"changes": Changes(0, 0, 0)},
        {"state": "limited", "resume_at": NOON},
        {"kind": "question"},
        {"merged": True},
        {"archived": True},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_the_text_suggests_only_writes_that_can_work(fields):
    def suggested(**more):
        last = render(Written(clone=plain(**fields, **more))).splitlines()[-1]
        return set(re.findall(r"\b(?:answer with|send|stop|publish|archive)\b", last))

    usual = suggested()
    assert usual
    for write in usual:
        assert suggested(actions=usual - {write}) == usual - {write}
    assert suggested(stale=True) == set()


def test_a_list_with_a_permission_says_to_quote_it_whole():
    text = render(page([asking("permission")], lambda _: [], 0))
    assert "quote the whole permission" in text.splitlines()[-1]
