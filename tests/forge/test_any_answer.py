"""Whatever GitHub answers, we refuse or give a sound result, and merge only the commit asked for.

The real `gh` answers once. Its answers are then replayed, with one of them spoilt.
"""

import json
import re

import attrs
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Finished
from shadowclone_hub.forge import merge_pull, news
from shadowclone_hub.forge.github import api, merging
from tests.support import proposals
from tests.support.fuzzing import mangled, spoilt
from tests.support.proposals import outside_and_inside

pytestmark = pytest.mark.programs

NOT_FOUND = Finished(1, b'HTTP/1.1 404 Not Found\r\n\r\n{"message": "Not Found"}', "")
ERROR = {"message": "No", "details": None, "errors": [{"field": "a", "code": "b"}, "c"]}


def spoilt_answers(finished):
    head, _, body = finished.stdout.partition(b"\r\n\r\n")
    outputs = mangled(finished.stdout) | st.builds(
        "HTTP/1.1 {} No\r\nRetry-After: {}\r\n\r\n{}".format,
        st.sampled_from([304, 401, 403, 404, 409, 422, 429, 502]),
        st.sampled_from(["", "1", "²", "9" * 5000]),
        spoilt([ERROR]),
    ).map(str.encode)
    if body.startswith((b"{", b"[")):
        bodies = spoilt([json.loads(body)]).map(lambda text: head + b"\r\n\r\n" + text.encode())
        outputs = st.sampled_from([bodies, bodies, outputs]).flatmap(lambda chosen: chosen)
    return outputs.map(lambda stdout: attrs.evolve(finished, stdout=stdout))


@pytest.fixture
def fuzz(monkeypatch):
    """Runs `ask` with spoilt answers, and `check` with its result and all that it sent."""
    monkeypatch.setattr(api, "_keep", lambda *_: None)
    real = api.run_unattended
    tape = {}

    async def record(command, seconds, stdin):
        finished = await real(command, seconds, stdin)
        tape.setdefault(tuple(command.argv), finished)
        return finished

    def fuzz(ask, check, *, examples=100, runs_git=False):
        monkeypatch.setattr(api, "run_unattended", record)
        trio.run(ask)
        answers = {argv: spoilt_answers(tape[argv]) for argv in sorted(tape, key=len_and_end)}

        @settings(max_examples=examples)
        @given(st.sampled_from(list(answers)), st.data())
        def spoil(argv, data):
            played = tape | {argv: data.draw(answers[argv])}
            sent = []

            async def replay(command, _, stdin):
                assert b"\0" not in "".join(command.argv).encode()
                sent.append(json.loads(stdin or "{}"))
                return played.get(tuple(command.argv), NOT_FOUND)

            monkeypatch.setattr(api, "run_unattended", replay)
            clock = None if runs_git else MockClock(autojump_threshold=0)
            try:
                result = trio.run(ask, clock=clock)
            except OwnerError as refusal:
                assert len(str(refusal).encode()) < 5000  # noqa: PT017
            else:
                check(result, sent)

        spoil()

    return fuzz


def len_and_end(argv):
    """An order that does not depend on which of several requests was answered first."""
    return len(argv[-1]), argv[-1][-20:]


def test_news_is_text_of_a_bounded_size(fuzz, project, github, draft):
    github.time_out_ci(draft)
    github.set_status(draft, "lint", "failure", "Two faults")
    github.review_comment(draft, "Rename this.")

    def check(found, _):
        for words in (found.failed_checks, found.comments, found.ci and found.ci.for_owner):
            assert len((words or "").encode().decode()) < 25_000
            assert "\x1b" not in (words or "")

    fuzz(lambda: news(draft["html_url"], project.owner.env, project.commit, ()), check)


def test_a_merge_is_only_ever_of_the_commit_that_was_asked_for(
    fuzz, project, github, draft, monkeypatch
):
    monkeypatch.setattr(merging, "PAUSES", (0,))
    draft["draft"] = False
    github.run_ci(draft, passed=True)

    def check(outcome, sent):
        assert [each["sha"] for each in sent if "sha" in each] in ([], [project.commit])
        assert "\x1b" not in str(getattr(outcome, "message", ""))

    fuzz(lambda: merge_pull(draft["html_url"], project.owner.env, project.commit, "main"), check)
    assert draft["method"] == "squash"


def test_a_pull_requests_words_stay_quoted_data(fuzz, project, github, draft):
    github.comment(draft, "A comment")
    github.review_comment(draft, "On a line")

    def check(found, _):
        outside, inside = outside_and_inside(found[1])
        assert len(outside) < 1000
        assert len(inside.encode().decode()) < 60_000
        assert "\x1b" not in found[1]

    fuzz(lambda: project.read(pull=1), check, examples=25, runs_git=True)


@pytest.mark.parametrize("is_open", [False, True], ids=["opened", "updated"])
def test_a_draft_is_written_once_and_only_its_address_is_kept(fuzz, project, monkeypatch, is_open):
    if is_open:
        trio.run(project.publish)
    else:
        project.git("push", "-q", "origin", proposals.BRANCH)

    async def pushed_already(_):
        return project.git("config", "remote.origin.url")

    def check(published, sent):
        assert re.fullmatch(r"https?://[!-~]+/pull/\d+", published.pull_request)
        [body] = [each["body"] for each in sent if "body" in each]
        assert "I did it." in body

    monkeypatch.setattr(proposals, "push", pushed_already)
    fuzz(project.publish, check, examples=80, runs_git=True)
