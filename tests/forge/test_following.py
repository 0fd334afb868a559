"""What became of a published pull request, through the real `gh`."""

import re
import time

import pytest

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.forge import News, PullState, RateLimited, pull_state
from shadowclone_hub.forge.github.api import PAGE_SIZE
from shadowclone_hub.forge.github.ci_logs import LOG_LENGTH, MOST_LOGS
from shadowclone_hub.forge.github.news import COMMENT_LENGTH
from shadowclone_hub.forge.unattended import MOST_BYTES
from shadowclone_hub.model.refusal import Refusal
from tests.support.proposals import BRANCH, outside_and_inside

pytestmark = pytest.mark.programs

STAMP = "2030-01-01T00:00:00.1234567Z "


def inside(message):
    return outside_and_inside(message)[1]


async def test_a_pull_request_is_open_then_merged_or_closed(project, github, draft, look):
    url = draft["html_url"]
    environ = project.owner.env
    assert await pull_state(url, environ) == PullState(True, False, project.commit)
    github.run_ci(draft, "Failed")
    draft["state"] = "closed"
    assert await pull_state(url, environ) == PullState(False, False, project.commit)
    github.merge(draft)
    assert await pull_state(url, environ) == PullState(False, True, project.commit)
    assert await look() == News(None, None, (), open=False)


async def test_no_news_takes_five_requests_and_no_quota(github, draft, look):
    github.run_ci(draft, "Flaky")
    github.run_ci(draft, passed=True)
    for conclusion in (None, "skipped", "neutral", "action_required"):
        github.run_ci(draft, name=str(conclusion), conclusion=conclusion)
    github.set_status(draft, "deploy", "pending")
    assert (await look()).failed_checks is None
    assert len(github.site.requests) == 5
    github.site.quota_spent = 0
    assert (await look()).ci.pending == ("None", "deploy")
    assert github.site.quota_spent == 0


async def test_a_failed_job_gives_the_end_of_its_log_once(project, github, draft, look):
    project.owner.env["DEPLOY_TOKEN"] = "hunter2-hunter2"
    lines = ["Setting up"] * 50_000 + ["\x1b[31mFAILED\x1b[0m hunter2-hunter2", "##[error]Exit 1"]
    log = "".join(f"{STAMP}{line}\r\n" for line in lines + ["Cleaning up"] * 5000)
    for n in range(PAGE_SIZE):
        github.run_ci(draft, passed=True, name=f"on the first page {n}", head_sha=project.commit)
    github.run_ci(draft, log, name="EVIL tests")
    outside, words = outside_and_inside((await look()).failed_checks)
    assert "EVIL" not in outside
    assert words.startswith("Check: EVIL tests\n[cut]")
    assert words.endswith("Setting up\nFAILED [masked]\n##[error]Exit 1")
    assert len(words.partition("[cut]")[2]) == LOG_LENGTH
    assert (await look()).failed_checks is None

    project.work()
    project.git("push", "-q", "origin", BRANCH)
    assert (await look()).failed_checks is None
    github.run_ci(draft, "Again", name="EVIL tests", conclusion="timed_out")
    assert inside((await look()).failed_checks) == "Check: EVIL tests\ntimed_out\nAgain"


async def test_other_checks_give_their_summary_and_many_are_only_named(github, draft, look):
    output = {"title": "2 problems", "summary": "Unused import", "text": None}
    github.run_ci(draft, name="lint", app={"slug": "a-linter"}, output=output)
    github.run_ci(draft, None, name="expired")
    github.set_status(draft, "builds", "error", "No compiler")
    assert inside((await look()).failed_checks) == (
        "Check: expired\nIts log cannot be had: Not Found (HTTP 404)\nfailure\n\n"
        "Check: lint\n2 problems\n\nUnused import\n\n"
        "Check: builds\nNo compiler"
    )
    for n in range(MOST_LOGS + 1):
        github.set_status(draft, f"job {n}", "failure")
    words = inside((await look()).failed_checks)
    assert words.count("Check: ") == MOST_LOGS
    assert words.endswith(f"These failed too: job {MOST_LOGS}")


async def test_a_log_too_large_to_fetch_is_named(github, draft, look):
    github.run_ci(draft, "a" * (MOST_BYTES - 1000), name="large")
    github.run_ci(draft, "a" * MOST_BYTES, name="larger")
    large, larger = inside((await look()).failed_checks).split("\n\n")
    assert large[-9:] == "a" * 9
    assert "too large" in larger


async def test_a_gh_that_holds_back_coloured_logs_is_asked_again(project, github, draft, look):
    """Version 2.102 does, and 2.23 does not know the option."""
    gh = project.owner.bin / "gh"
    real = gh.resolve()
    gh.unlink()
    gh.write_text(f"""#!/bin/bash
case "$*" in
  */logs) echo "the response contains terminal escape sequences; pass --allow-escape-sequences" >&2
          exit 1;;
  *--allow-escape-sequences) exec {real} "${{@:1:$#-1}}";;
esac
exec {real} "$@"
""")
    gh.chmod(0o755)
    github.run_ci(draft, "\x1b[31m1 failed")
    assert inside((await look()).failed_checks) == "Check: tests\n1 failed"


async def test_a_log_that_fails_for_now_comes_with_the_next_look(github, draft, look):
    github.run_ci(draft, "1 failed")
    github.site.faults["/logs"] = 502, "Bad gateway"
    with pytest.raises(Refusal, match="HTTP 502"):
        await look()
    github.site.faults.clear()
    assert "1 failed" in (await look()).failed_checks


async def test_only_the_owners_submitted_words_are_passed_on_once(github, draft, look):
    github.review_comment(draft, "Rename it.", path="a.py", line=7)
    for by in ("stranger", "owner[bot]", "owner2", None):
        github.review(draft, "EVIL", by=by, state="CHANGES_REQUESTED")
        github.review_comment(draft, "EVIL", by=by)
    github.comment(draft, "EVIL")
    github.review_comment(
        draft, "> EVIL\r\n> <!-- EVIL -->\r\nNo:\r\n```\r\n>>> f()\r\n```", line=None
    )
    for _ in range(PAGE_SIZE):
        github.review_comment(draft, "EVIL", by="stranger")
    github.review(draft, "Nearly.")
    pending = github.review(draft, "Also", state="PENDING")
    github.review_comment(draft, "this.", review=pending)
    assert inside((await look()).comments) == (
        "Review:\nNearly.\n\nComment on a.py:7:\nRename it.\n\n"
        "Comment on README.md, once line 1:\n[A quotation is left out.]\nNo:\n```\n>>> f()\n```"
    )
    assert (await look()).comments is None
    pending["state"] = "COMMENTED"
    assert inside((await look()).comments) == "Review:\nAlso\n\nComment on README.md:1:\nthis."


async def test_comments_that_do_not_fit_come_with_the_next_look(github, draft, look):
    for letter, more in zip("xyz", (0, 1, 0), strict=True):
        github.review_comment(draft, letter * (COMMENT_LENGTH + more))
    assert re.findall(r"([xyz]){9,}(\[cut\])?", (await look()).comments) == [
        ("x", ""),
        ("y", "[cut]"),
    ]
    assert inside((await look()).comments).endswith(":\n" + "z" * COMMENT_LENGTH)


async def test_a_rate_limit_says_how_long_to_wait_and_nothing_more_is_asked(github, look):
    async def wait_after(status, message, headers):
        github.site.faults["."] = status, {"message": message}, headers
        github.site.requests.clear()
        with pytest.raises(RateLimited, match="Try again at") as limit:
            await look()
        assert len(github.site.requests) == 1
        return limit.value.seconds

    assert await wait_after(403, "You have exceeded a secondary rate limit", {}) == 60
    assert await wait_after(429, "No", {"Retry-After": 300}) == 300
    used_up = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    assert 2000 < await wait_after(403, "No", used_up) <= 3000
    assert await wait_after(403, "No", used_up | {"X-RateLimit-Reset": 10**12}) == 3600


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, {"message": "No access"}, {"X-RateLimit-Remaining": 9}), r"No access \(HTTP 403"),
        (
            (422, {"message": "Failed", "errors": [{"field": "a", "code": "missing"}]}),
            "a is missing",
        ),
        ((200, "<html>A proxy's page"), "did not answer as GitHub does"),
        ((200, {"state": "closed"}), "did not answer as GitHub does"),
    ],
)
async def test_a_failure_is_never_read_as_closed(github, look, answer, cause):
    github.site.faults["."] = answer
    with pytest.raises(Refusal, match=cause) as refusal:
        await look()
    assert refusal.value.code == "failed"


async def test_an_unreachable_github_and_a_wrong_address_are_named(project, github, draft):
    config = project.owner.user_home / ".config/gh/config.yml"
    config.write_text(f"http_unix_socket: {github.site.server_address}-gone\n")
    with pytest.raises(Refusal, match=r"could not be read.*no such file"):
        await pull_state(draft["html_url"], project.owner.env)
    with pytest.raises(OwnerError, match="not the address"):
        await pull_state(f"{draft['html_url']}/../../../user", project.owner.env)
