"""Having GitHub merge one commit, through the real `gh`."""

import pytest

from shadowclone_hub.forge import Obstacle, PullMerged, PullQueued, merge_pull
from shadowclone_hub.forge.github import merging
from shadowclone_hub.model.refusal import Refusal
from tests.support.proposals import BRANCH

pytestmark = pytest.mark.programs


@pytest.fixture
def merge(project, draft, monkeypatch):
    monkeypatch.setattr(merging, "PAUSES", (0, 0))
    return lambda base="main": merge_pull(
        draft["html_url"], project.owner.env, project.commit, base
    )


def main_of(github):
    return github.git("rev-parse", "main")


@pytest.mark.parametrize(
    ("methods", "of_ruleset", "used"),
    [
        (("merge", "squash"), None, "squash"),
        (("merge", "squash"), ("merge", "rebase"), "merge"),
        (("rebase",), None, "rebase"),
    ],
)
async def test_a_draft_is_merged_once_by_an_allowed_method(
    github, draft, merge, methods, of_ruleset, used
):
    github.rules.methods = methods
    github.rules.ruleset_methods = of_ruleset
    outcome = await merge()
    assert await merge() == outcome
    assert outcome == PullMerged(main_of(github))
    assert draft["method"] == used
    assert "work" in github.git("ls-tree", "--name-only", "main")


def behind(github, draft):
    github.rules.up_to_date = True
    github.commit("main", {"other": "1"})


def unseen_failure(github, draft):
    github.may_read_checks = False
    github.run_ci(draft, name="lint", app={"slug": "a-linter"})


def stacked(github, draft):
    github.commit("below", {"below": "1"})
    draft |= {"base": "below", "below": github.open_pull("Below", "below")}


def holding_another(github, draft):
    github.git("branch", "theirs", BRANCH)
    github.open_pull("Theirs", "theirs")


def pushed_at_the_last_moment(github, draft):
    github.before_merge = lambda: github.commit(BRANCH, {"late": "1"})


def classic_queue(github, draft):
    github.rules.queue = github.rules.is_classic = True


@pytest.mark.parametrize(
    ("prepare", "why"),
    [
        (lambda github, draft: draft.update(state="closed"), Obstacle.CLOSED),
        (lambda github, draft: github.run_ci(draft), Obstacle.CI_FAILED),
        (lambda github, draft: github.run_no_job(draft, None), Obstacle.CI_UNFINISHED),
        (lambda github, draft: github.commit("main", {"work": "1"}), Obstacle.CONFLICTS),
        (lambda github, draft: setattr(github.rules, "needs_review", True), Obstacle.PROTECTED),
        (lambda github, draft: setattr(github.rules, "methods", ()), Obstacle.NO_METHOD),
        (lambda github, draft: draft.update(undecided_for=99), Obstacle.UNDECIDED),
        (behind, Obstacle.BEHIND),
        (unseen_failure, Obstacle.CI_UNFINISHED),
        (stacked, Obstacle.STACKED),
        (holding_another, Obstacle.STACKED),
        (pushed_at_the_last_moment, Obstacle.HEAD_MOVED),
        (classic_queue, Obstacle.PROTECTED),
    ],
)
async def test_nothing_is_merged_that_an_administrator_could_force(
    github, draft, merge, prepare, why
):
    github.site.is_old = True
    prepare(github, draft)
    assert (await merge()).why == why
    assert not any(pull["merged"] for pull in github.pull_requests)


async def test_a_pull_request_onto_another_base_stays_a_draft(draft, merge):
    assert (await merge("release")).why == Obstacle.OTHER_BASE
    assert draft["draft"]


async def test_ci_that_being_ready_starts_counts_even_after_a_lost_answer(
    github, merge, monkeypatch
):
    monkeypatch.setattr(merging, "CI_STARTS_WITHIN", 3)
    github.ci_when_ready = "slow tests"
    github.site.lost_answers = ["graphql"]
    with pytest.raises(Refusal):
        await merge()
    assert (await merge()).checks == ("slow tests",)


async def test_queued_is_not_merged(github, draft, merge):
    github.rules.queue = True
    assert await merge() == PullQueued()
    assert await merge() == PullQueued()
    assert github.queue == [draft]
    github.run_queue()
    assert await merge() == PullMerged(main_of(github))


@pytest.mark.parametrize("is_old", [False, True])
async def test_a_merge_whose_answer_was_lost_is_found(github, draft, merge, is_old):
    github.run_ci(draft)
    github.run_ci(draft, passed=True)
    github.site.is_old = is_old
    github.site.lost_answers = ["PUT .*merge$" if is_old else "PUT"]
    outcome = await merge()
    assert outcome == PullMerged(main_of(github))


async def test_the_merge_of_an_earlier_commit_is_not_this_ones(project, github, draft, merge):
    github.merge(draft)
    project.work()
    assert (await merge()).why == Obstacle.HEAD_MOVED


@pytest.mark.parametrize(("kind", "code"), [("FORBIDDEN", "failed"), ("RATE_LIMITED", "limit")])
async def test_graphqls_errors_come_with_status_200(github, merge, kind, code):
    github.site.faults["graphql"] = 200, {"errors": [{"type": kind, "message": "No."}]}
    with pytest.raises(Refusal) as refusal:
        await merge()
    assert refusal.value.code == code
