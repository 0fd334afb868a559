"""A clone has one branch on origin, which only moves forward and gets what was shown."""

import pytest
import trio

from shadowclone_hub.git.trust import owners_commit
from tests.support.puppet import prompts

COMMIT = "git add -A && git commit -qm"
AMEND = "git add -A && git commit -q --amend --no-edit"
WORK = f"run: echo 1 > a; echo private > notes; {COMMIT} Work\nsay: I wrote **one**."


@pytest.fixture
def github(github, own_node):
    own_node.register(publish=True)
    return github


def published(own_node):
    return own_node.call("publish", id=own_node.finish(WORK)["id"])["clone"]


def suggest(own_node, origin, branch, files):
    """Commit to a branch on origin, as GitHub's page does."""
    folder = own_node.owner.folder / "reviewer"
    if not folder.exists():
        own_node.git("clone", "-q", origin.path, folder)
    own_node.owner.git(folder, "fetch", "-q", "origin", branch)
    own_node.owner.git(folder, "checkout", "-q", "FETCH_HEAD")
    commit = own_node.owner.commit(folder, files)
    own_node.owner.git(folder, "push", "-q", "origin", f"HEAD:{branch}")
    return commit


def publish_to(own_node, origin, clone, **arguments):
    """Publish, and hold that the first branch alone moved, forward, to the clone's work."""
    before = origin.git("rev-parse", clone["branch"])
    after = own_node.call("publish", id=clone["id"], **arguments)["clone"]
    assert origin.branches() == ["main", clone["branch"]]
    assert origin.git("rev-parse", clone["branch"]) == own_node.git("rev-parse", after["branch"])
    origin.git("merge-base", "--is-ancestor", before, clone["branch"])
    return after


@pytest.mark.programs
def test_one_pull_request_gets_a_correction_and_a_merge_makes_way_for_the_next(own_node, github):
    clone = published(own_node)
    own_node.git("switch", "-q", clone["branch"])
    own_node.resume(clone, "run: echo 2 > a\nsay: Corrected.")
    own_node.call("publish", id=clone["id"])
    [first] = github.pull_requests
    assert github.git("show", f"{first['head']}:a") == "2"
    assert "I wrote **one**.\n\n### Turn 2\n\nCorrected." in first["body"]

    github.merge(first)
    merged = github.refs()
    assert "merged already" in own_node.refusal("publish", id=clone["id"])["message"]
    own_node.resume(clone, "run: echo 3 > b\nsay: Added b.")
    url = own_node.call("publish", id=clone["id"])["clone"]["pull_request"]
    own_node.call("publish", id=clone["id"])
    [_, second] = github.pull_requests
    assert url == second["html_url"]
    assert github.refs().items() > merged.items()
    assert github.git("show", f"{second['head']}:b") == "3"
    assert "Added b." in second["body"]
    assert "Corrected." not in second["body"]


def test_work_that_went_on_before_a_merge_on_a_plain_origin_takes_a_new_branch(own_node, origin):
    clone = published(own_node)
    first = origin.git("rev-parse", clone["branch"])
    own_node.resume(clone, "run: echo 2 > b")
    squash = origin.git("commit-tree", f"{first}^{{tree}}", "-p", "main", "-m", "Take it")
    origin.git("update-ref", "refs/heads/main", squash)
    own_node.call("publish", id=clone["id"])
    assert origin.git("rev-parse", clone["branch"]) == first
    assert "b" in origin.files(f"{clone['branch']}-2")


@pytest.mark.parametrize("meanwhile", ["nothing", "checked out", "archived", "squash"])
def test_a_suggestion_is_taken_in_and_checked(own_node, origin, meanwhile):
    own_node.register(publish=True, check="cat *")
    clone = published(own_node)
    suggest(own_node, origin, clone["branch"], {"suggested": "by a reviewer\n"})
    if meanwhile != "nothing":
        own_node.resume(clone, f"run: echo 2 > a; {AMEND if meanwhile == 'archived' else 'true'}")
    if meanwhile == "checked out":
        own_node.git("switch", "-q", clone["branch"])
    elif meanwhile == "archived":
        own_node.call("archive", id=clone["id"])
    publish_to(own_node, origin, clone, squash=meanwhile == "squash")
    after = own_node.clone(clone["id"])
    assert after["checked"] == "passed"
    assert "by a reviewer" in own_node.store.turns.latest(clone["id"]).last_check.output
    turns = own_node.call("get", id=clone["id"], view="turns")["turns"]
    assert {turn["checked"] for turn in turns} == {"passed"}
    assert after["changes"]["files"] == 3
    assert own_node.saved(after, "a") == ("1" if meanwhile == "nothing" else "2")
    assert own_node.git("status", "--porcelain") == ""


def test_a_clone_says_whether_origin_has_its_present_work(own_node, origin):
    clone = published(own_node)
    assert own_node.clone(clone["id"])["published"] is True
    assert own_node.resume(clone, "run: echo 2 > a")["published"] is False
    publish_to(own_node, origin, clone)
    assert own_node.clone(clone["id"])["published"] is True


def test_what_fails_the_check_once_it_is_taken_in_leaves_only_if_confirmed(own_node, origin):
    own_node.register(publish=True, check="test ! -e bad")
    clone = published(own_node)
    suggestion = suggest(own_node, origin, clone["branch"], {"bad": "x"})
    seen = own_node.resume(clone, "run: echo 2 > a")["commit"]
    first = own_node.refusal("publish", id=clone["id"], commit=seen)
    repeat = own_node.refusal("publish", id=clone["id"])
    assert first["code"] == "needs_confirm"
    assert repeat["confirm"] == first["confirm"]
    assert origin.git("rev-parse", clone["branch"]) == suggestion
    confirmed = publish_to(own_node, origin, clone, commit=seen, confirm=first["confirm"])
    assert confirmed["state"] == "failed"


def test_a_long_check_is_waited_for_with_get_and_runs_once(own_node, origin, monkeypatch):
    monkeypatch.setattr("shadowclone_hub.node.operations.clearing.CHECK_SECONDS", 0)
    runs = own_node.owner.folder / "runs"
    go = own_node.owner.folder / "go"
    held = f"test ! -e slow || (echo run >> {runs}; until test -e {go}; do sleep .05; done)"
    own_node.register(publish=True, check=held)
    clone = published(own_node)
    suggest(own_node, origin, clone["branch"], {"slow": "x"})
    for _ in range(2):
        assert own_node.refusal("publish", id=clone["id"], request_id="p")["code"] == "limit"
    go.touch()
    own_node.reaches(clone["id"], "done")
    publish_to(own_node, origin, clone, request_id="p")
    assert runs.read_text() == "run\n"


def test_what_the_agent_rewrote_goes_on_top_as_one_commit(own_node, origin):
    own_node.register(publish=True, check="true")
    clone = published(own_node)
    own_node.resume(clone, f"run: echo 2 > a; rm notes; {AMEND}")
    shown = own_node.git("rev-parse", f"{clone['branch']}^{{tree}}")
    assert publish_to(own_node, origin, clone)["checked"] == "passed"
    assert origin.git("rev-parse", f"{clone['branch']}^{{tree}}") == shown
    assert origin.git("rev-list", "--count", f"main..{clone['branch']}") == "2"

    own_node.resume(clone, "run: git reset -q --hard main; echo 3 > a")
    publish_to(own_node, origin, clone)
    assert origin.git("rev-list", "--count", f"main..{clone['branch']}") == "3"


def test_a_rewrite_that_would_revert_the_base_is_refused_until_that_is_merged(own_node, origin):
    clone = own_node.finish(WORK)
    own_node.owner.commit(own_node.repository, {"news": "x"})
    own_node.git("push", "-q")
    own_node.resume(clone, "run: git merge -q --no-edit main")
    own_node.call("publish", id=clone["id"])
    own_node.resume(clone, "run: git reset -q --hard @^; echo 2 > a")
    assert "revert" in own_node.refusal("publish", id=clone["id"])["message"]
    own_node.call("send", id=clone["id"], base="main", text="say: Merged.")
    own_node.reaches(clone["id"], "done")
    publish_to(own_node, origin, clone)
    assert "news" in origin.files(clone["branch"])


def test_a_secret_is_refused_on_the_way_to_joining_too(own_node, origin):
    own_node.owner.env["NPM_TOKEN"] = "tk9-Wq4-not-a-known-shape"
    own_node.register(publish=True, env=("NPM_TOKEN",))
    clone = published(own_node)
    suggest(own_node, origin, clone["branch"], {"suggested": "x"})
    own_node.resume(clone, f"run: echo $NPM_TOKEN > leak; {AMEND}")
    assert "leak" in own_node.refusal("publish", id=clone["id"])["message"]
    assert "tk9" not in origin.every_object()
    assert "suggested" not in own_node.saved_files(clone)


def test_what_was_taken_in_is_not_the_owners_and_stays_out_once_they_remove_it(own_node, origin):
    clone = published(own_node)
    suggestion = suggest(own_node, origin, clone["branch"], {"suggested": "x"})
    publish_to(own_node, origin, clone)
    trusted = trio.run(owners_commit, own_node.repository, own_node.owner.env, suggestion)
    assert trusted == own_node.git("rev-parse", "main")

    own_node.git("branch", "-f", clone["branch"], f"{suggestion}^")
    suggest(own_node, origin, clone["branch"], {"later": "x"})
    assert "never forced" in own_node.refusal("publish", id=clone["id"])["message"]
    assert own_node.saved_files(clone) == {"README.md", "a", "notes"}


@pytest.mark.parametrize("then", ["true", AMEND], ids=["added", "amended"])
def test_what_was_taken_out_on_origin_is_not_pushed_again(own_node, origin, then):
    clone = own_node.finish(f"run: echo 0 > a; {COMMIT} First\n{WORK}")
    own_node.call("publish", id=clone["id"])
    branch = clone["branch"]
    origin.git("branch", "-f", branch, f"{branch}^")
    own_node.resume(clone, f"run: echo 2 > b; {then}")
    assert f"+{branch}:{branch}" in own_node.refusal("publish", id=clone["id"])["message"]

    own_node.git("fetch", "-q", "origin", f"+{branch}:{branch}")
    own_node.resume(clone, "run: echo 3 > c")
    publish_to(own_node, origin, clone)
    assert origin.files(branch) == {"README.md", "a", "c"}


def test_a_suggestion_that_conflicts_goes_to_the_agent(own_node, origin):
    clone = published(own_node)
    suggest(own_node, origin, clone["branch"], {"a": "theirs\n"})
    own_node.resume(clone, f"run: echo ours > a; rm notes; {AMEND}")
    assert "next `send`" in own_node.refusal("publish", id=clone["id"])["message"]
    own_node.resume(clone, f"run: grep -q theirs a && echo both > a && {COMMIT} Merged")
    assert "these files conflict:\n- a\n" in "".join(prompts(own_node, clone["id"]))
    publish_to(own_node, origin, clone)
    assert origin.git("show", f"{clone['branch']}:a") == "both"
    assert "notes" not in origin.files(clone["branch"])


def test_a_merge_that_is_left_to_the_agent_undoes_no_later_rewrite_by_the_owner(own_node, origin):
    clone = published(own_node)
    suggest(own_node, origin, clone["branch"], {"a": "theirs\n"})
    own_node.resume(clone, "run: echo ours > a")
    own_node.refusal("publish", id=clone["id"])
    own_node.git("branch", "-f", clone["branch"], "main")
    assert own_node.saved_files(own_node.resume(clone, "run: echo 2 > b")) == {"README.md", "b"}


def test_a_base_that_was_merged_in_on_origin_is_not_the_clones_work(own_node, origin):
    clone = published(own_node)
    suggest(own_node, origin, "main", {"news": "x"})
    tree = origin.git("merge-tree", "--write-tree", "main", clone["branch"])
    update = origin.git("commit-tree", tree, "-p", clone["branch"], "-p", "main", "-m", "Update")
    origin.git("branch", "-f", clone["branch"], update)
    own_node.resume(clone, "run: echo 2 > a")
    suggest(own_node, origin, "main", {"later": "x"})
    assert publish_to(own_node, origin, clone)["changes"]["files"] == 2
    assert "news" in origin.files(clone["branch"])
