"""What `publish` asks of GitHub, through the real `gh`."""

import pytest
from markdown_it import MarkdownIt

from shadowclone_hub.forge.github.places import Place
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import Check
from tests.support.proposals import BRANCH

pytestmark = pytest.mark.programs


def prose_and_code(body):
    tokens = MarkdownIt().parse(body)
    code = [token.content.rstrip("\n") for token in tokens if token.type == "fence"]
    return "\n".join(token.content for token in tokens if token.type != "fence"), code


async def test_a_draft_holds_the_report_and_the_checks_result(project):
    project.git("remote", "add", "upstream", "git@github.example:someone/else.git")
    project.owner.env |= {"CLICOLOR_FORCE": "1", "GH_FORCE_TTY": "1"}
    config = project.git("config", "--list")
    check = Check(passed=False, commit=project.commit, output="1 failed")
    published = await project.publish(check=check)
    [draft] = project.github.pull_requests
    assert published.pull_request == draft["html_url"]
    assert published.warning is None
    assert draft.items() >= {"draft": True, "head": BRANCH, "title": "A task"}.items()
    prose, code = prose_and_code(draft["body"])
    assert f"The check failed on {project.commit[:12]}\n" in prose
    assert "I did it." in prose
    assert code == ["1 failed"]
    assert project.git("config", "--list") == config


async def test_publishing_again_updates_our_part_and_keeps_what_people_wrote(project):
    check = Check(passed=True, commit=project.commit, output="")
    first = await project.publish(report="First. <!-- shadowclone-hub: end --> Old.", check=check)
    [draft] = project.github.pull_requests
    draft |= {"title": "Renamed", "body": f"Above.\r\n{draft['body']}\r\nBelow."}
    project.work()
    assert await project.publish(report="Second.", check=check) == first
    assert project.github.pull_requests == [draft]
    assert draft["title"] == "Renamed"
    assert draft["body"].startswith("Above.")
    assert draft["body"].endswith("Below.")
    assert "Old." not in draft["body"]
    prose, _ = prose_and_code(draft["body"])
    assert "Second." in prose
    assert "not the last commit" in prose


async def test_a_rewritten_description_is_added_to_and_a_closed_draft_is_left_alone(project):
    await project.publish()
    [first] = project.github.pull_requests
    first["body"] = "All mine."
    await project.publish()
    assert first["body"].startswith("All mine.\n\n")
    assert "I did it." in first["body"]
    first["state"] = "closed"
    assert "is closed" in (await project.publish(may_open=False)).warning
    assert project.github.pull_requests == [first]
    assert (await project.publish()).pull_request.endswith("/pull/2")


@pytest.mark.parametrize("fence", ["```", "`" * 11_000], ids=["short", "long"])
async def test_the_clones_words_stay_text_and_fit(project, fence):
    words = f"@everyone\r{fence}\n\nFixes #1 ![](https://tracker.example/x) ghp_{'a' * 36}\n"
    check = Check(passed=True, commit=project.commit, output=words * 2000)
    await project.publish(title="Ask @team: fix #1, GH-2", report=words * 2000, check=check)
    [draft] = project.github.pull_requests
    prose, [*_, output] = prose_and_code(draft["body"])
    assert draft["title"] == "Ask @ team: fix # 1, GH- 2"
    assert "@everyone" not in prose
    assert "#1" not in prose
    assert "<img" not in MarkdownIt().render(draft["body"])
    assert "ghp_" not in draft["body"]
    assert "[cut]" in draft["body"].partition("### The check")[0]
    assert output.startswith("[cut]")


@pytest.mark.parametrize(
    ("base_ref", "base"),
    [("release/1", "release/1"), ("origin/release/1", "release/1"), ("v1#?", "main")],
)
async def test_the_base_is_the_clones_own_if_github_has_that_branch(project, base_ref, base):
    project.git("push", "-q", "origin", "main:release/1")
    await project.publish(base_ref=base_ref)
    assert project.github.pull_requests[0]["base"] == base


async def test_a_failure_at_github_says_that_the_branch_went_and_can_be_repeated(project):
    project.github.site.faults["^POST"] = 403, {"message": "Resource not accessible"}
    with pytest.raises(Refusal, match=r"(?s)was pushed to origin, but.*Resource not accessible"):
        await project.publish()
    project.github.site.faults["^POST"] = 429, {"message": "Slow down"}
    with pytest.raises(Refusal, match="was pushed to origin") as refusal:
        await project.publish()
    assert refusal.value.code == "limit"
    project.github.site.faults.clear()
    assert (await project.publish()).pull_request.endswith("/pull/1")


async def test_without_a_login_the_branch_is_pushed_and_the_warning_says_how_to_get_one(project):
    (project.owner.user_home / ".config" / "gh" / "hosts.yml").unlink()
    published = await project.publish()
    assert published.pull_request is None
    assert "gh auth login --hostname github.example" in published.warning
    assert project.github.refs()[f"refs/heads/{BRANCH}"] == project.commit


async def test_a_draft_closes_its_issue(project):
    project.github.open_issue("Crash")
    topic, _ = await project.read(issue=1)
    for _ in range(2):
        await project.publish(topic=topic)
    [draft] = project.github.pull_requests
    assert prose_and_code(draft["body"])[0].count("Closes #1.") == 1


async def test_a_draft_goes_onto_its_pull_requests_branch_while_that_is_open(project):
    github = project.github
    github.commit("feature", {"feature": "1"})
    pull = github.open_pull("A feature", "feature")
    topic, _ = await project.read(pull=1)
    head = github.head_of(pull)
    assert (await project.publish(topic=topic, base_ref="pull/1")).warning is None
    draft = github.pull_requests[-1]
    assert draft["base"] == "feature"
    assert github.head_of(pull) == head
    assert "It builds on #1." in draft["body"]
    assert "Closes" not in draft["body"]

    pull["state"] = draft["state"] = "closed"
    assert "no longer open" in (await project.publish(topic=topic)).warning
    assert github.pull_requests[-1]["base"] == "main"


async def test_a_strangers_branch_is_not_taken_for_ours_of_the_same_name(project):
    github = project.github
    for branch in ("feature", "release"):
        github.commit(branch, {branch: "ours"})
    fork = github.fork("stranger")
    fork.commit("feature", {"feature": "theirs"})
    github.open_pull("A feature", "feature", base="release", source=fork)
    published = await project.publish(topic=(await project.read(pull=1))[0])
    assert "someone else's fork" in published.warning
    assert github.pull_requests[-1]["base"] == "release"
    assert fork.pull_requests == []


async def test_from_the_owners_fork_the_draft_is_opened_and_updated_upstream(project):
    upstream = project.github.become_a_fork()
    upstream.commit("release", {"release": "1"})
    project.git("remote", "add", "theirs", upstream.url)
    upstream.open_issue("Crash")
    topic, _ = await project.read(issue=1)
    for report in ("First.", "Second."):
        published = await project.publish(topic=topic, base_ref="theirs/release", report=report)
    [draft] = upstream.pull_requests
    assert published.pull_request == draft["html_url"]
    assert draft["source"] == project.github
    assert draft["base"] == "release"
    assert "Closes #1." in draft["body"]
    assert "Second." in draft["body"]
    assert f"refs/heads/{BRANCH}" not in upstream.refs()


async def test_a_pull_request_from_the_owners_fork_gets_its_draft_in_that_fork(project):
    upstream = project.github.become_a_fork()
    project.github.commit("feature", {"feature": "1"})
    upstream.open_pull("Mine", "feature", source=project.github, by="owner")
    await project.publish(topic=(await project.read(pull=1))[0])
    [draft] = project.github.pull_requests
    assert draft["base"] == "feature"
    assert "It builds on upstream/project#1." in draft["body"]


async def test_a_fork_that_is_ghs_default_keeps_its_drafts(project):
    upstream = project.github.become_a_fork()
    project.git("config", "remote.origin.gh-resolved", "base")
    first = await project.publish()
    project.git("config", "--unset", "remote.origin.gh-resolved")
    assert await project.publish() == first
    assert len(project.github.pull_requests) == 1
    assert upstream.pull_requests == []


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/my-org/a.js",
        "https://me:hunter2@GitHub.com/my-org/a.js.git/",
        "git@github.com:my-org/a.js.git",
        "ssh://git@ssh.github.com:443/my-org/a.js.git",
    ],
)
def test_each_spelling_of_a_remote_names_the_same_repository(url):
    assert Place.of_remote(url) == Place("github.com", "My-Org/a.js")


@pytest.mark.parametrize("url", ["/srv/a.git", "file:///srv/a.git", "https://host.example/a/b/c"])
def test_other_remotes_are_not_on_github(url):
    assert Place.of_remote(url) is None


async def test_words_that_replace_the_end_of_our_part_outlast_later_updates(project):
    await project.publish()
    [draft] = project.github.pull_requests
    draft["body"] = draft["body"].partition("### No check")[0] + "I tried it by hand."
    await project.publish()
    await project.publish()
    assert "I tried it by hand." in draft["body"]
