"""What the agent and the owner hear of CI, of comments and of moved issues."""

import pytest

from tests.support.github_ci import NO_MINUTES, TIME_LIMIT
from tests.support.github_site import HOST, TOKEN

pytestmark = pytest.mark.programs

either_token = pytest.mark.parametrize("may_read_checks", [True, False])


async def test_no_status_at_all_is_not_pending(look):
    assert (await look()).ci.state == "none"


@either_token
async def test_a_timeout_goes_to_the_agent(github, draft, look, may_read_checks):
    github.may_read_checks = may_read_checks
    github.time_out_ci(draft)
    assert (TIME_LIMIT if may_read_checks else "after 10 min") in (await look()).failed_checks


@either_token
async def test_no_minutes_go_to_the_owner_alone(github, draft, look, may_read_checks):
    github.may_read_checks = may_read_checks
    github.run_out_of_minutes(draft)
    found = await look()
    assert found.failed_checks is None
    assert (NO_MINUTES if may_read_checks else "billing") in found.ci.for_owner


async def test_a_job_that_a_person_cancelled_costs_no_turn(github, draft, look):
    github.run_ci(draft, "Stopped", conclusion="cancelled")
    found = await look()
    assert found.failed_checks is None
    assert found.ci.failing == ("tests",)


async def test_a_broken_workflow_file_is_named(github, draft, look):
    github.run_no_job(draft)
    assert ".github/workflows/tests.yml" in (await look()).failed_checks


async def test_only_the_same_workflow_and_event_replace_a_failure(github, draft, look):
    github.run_ci(draft)
    github.run_ci(draft, passed=True, event="push")
    github.run_ci(draft, passed=True, workflow="another")
    github.run_ci(draft, conclusion="skipped")
    assert (await look()).ci.failing == ("tests",)
    github.run_no_job(draft, None)
    assert (await look()).ci.state == "pending"
    github.run_ci(draft, passed=True)
    assert (await look()).ci.state == "passed"


async def test_a_token_without_checks_still_brings_logs_and_reviews(github, draft, look):
    github.may_read_checks = False
    github.run_ci(draft, "1 failed")
    github.review_comment(draft, "Rename it.")
    found = await look()
    assert "1 failed" in found.failed_checks
    assert "Rename it." in found.comments


async def test_where_a_log_is_stored_gets_no_enterprise_token(project, github, draft, look):
    project.owner.env["GH_ENTERPRISE_TOKEN"] = TOKEN
    github.run_ci(draft, "1 failed")
    assert "1 failed" in (await look()).failed_checks
    assert github.site.tokens_sent == {(HOST, TOKEN)}


async def test_a_comment_keeps_its_range_and_its_side(github, draft, look):
    github.review_comment(draft, "A", start_line=12, line=17)
    github.review_comment(draft, "B", line=3, side="LEFT")
    github.review_comment(draft, "C", start_line=4, start_side="LEFT", line=6)
    comments = (await look()).comments
    assert "README.md:12-17:\nA" in comments
    assert "README.md:3 (old side, before the change):\nB" in comments
    assert "README.md:4 (old side, before the change) to 6 (new side):\nC" in comments


async def test_a_transferred_issue_brings_its_own_comments(project, github):
    other = github.fork("other")
    other.open_issue("First")
    issue = github.open_issue("It crashes")
    github.comment(issue, "Its own")
    github.comment(github.open_issue("Unrelated"), "Another thread's")
    github.transfer(issue, other)
    topic, words = await project.read(issue=1)
    assert topic.number == 2
    assert "Its own" in words


async def test_a_gh_without_auth_token_serves(project, github):
    gh = project.owner.bin / "gh"
    real = gh.resolve()
    gh.unlink()
    gh.write_text(f'#!/bin/sh\n[ "$1" = auth ] && exit 1\nexec {real} "$@"\n')
    gh.chmod(0o755)
    assert (await project.publish()).pull_request
