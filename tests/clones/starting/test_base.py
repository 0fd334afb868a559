"""Where a clone starts, and how its base stays true while the repository goes on."""

import shutil

import pytest
import trio

from shadowclone_hub.git import bases
from tests.support.in_process import run_here
from tests.support.origin import Origin
from tests.support.puppet import prompts
from tests.support.warnings import codes, warning_text

EDIT = "run: echo mine > README.md"


def files(own_node, clone):
    return [file["path"] for file in own_node.call("get", id=clone["id"], view="changes")["files"]]


class Colleague:
    """Someone else who pushes to origin."""

    def __init__(self, own_node, origin):
        self.owner = own_node.owner
        self.path = self.owner.folder / "colleague"
        own_node.git("clone", "-q", origin.path, self.path)

    def git(self, *arguments):
        return self.owner.git(self.path, *arguments)

    def push(self, files, message="A colleague's change"):
        commit = self.owner.commit(self.path, files, message)
        self.git("push", "-q")
        return commit


@pytest.fixture
def remote(own_node):
    """An origin to which the repository does not publish."""
    return Origin(own_node)


@pytest.fixture
def colleague(own_node, remote):
    return Colleague(own_node, remote)


@pytest.fixture
def planned(own_node):
    """Gives the clone of a `start`, which stays queued."""
    own_node.configure(max_clones=0)
    return lambda task="say: Hello.", **arguments: own_node.clone(own_node.start(task, **arguments))


def test_a_clone_starts_on_origins_news_wherever_the_checkout_is(own_node, colleague):
    newest = colleague.push({"news": "1"})
    own_node.git("switch", "-qc", "wip")
    own_node.owner.commit(own_node.repository, {"draft": "1"})
    clone = own_node.finish("run: ls > seen")
    assert clone["base"] == {"ref": "origin/main", "commit": newest}
    assert own_node.saved(clone, "seen").split() == ["README.md", "news", "seen"]
    assert codes(clone) == []


def test_origins_head_names_the_default_branch(own_node, remote, planned):
    own_node.git("push", "-q", "origin", "main:trunk")
    own_node.git("remote", "set-head", "origin", "trunk")
    assert planned()["base"]["ref"] == "origin/trunk"


def test_with_no_default_branch_it_is_the_checkouts_head(own_node, planned):
    own_node.git("branch", "-m", "develop")
    assert planned()["base"]["ref"] == "develop"


def test_commits_that_only_the_other_branch_has_are_named(own_node, colleague, planned):
    theirs = colleague.push({"news": "1"}, "Their commit")
    mine = own_node.owner.commit(own_node.repository, {"unpushed": "1"}, "My commit")
    clone = planned("One")
    assert clone["base"] == {"ref": "main", "commit": mine}
    assert "Their commit" in warning_text(clone, "base_differs")

    own_node.register(publish=True)
    clone = planned("Two")
    assert clone["base"] == {"ref": "origin/main", "commit": theirs}
    assert "My commit" in warning_text(clone, "base_differs")


def test_a_failed_fetch_is_a_warning_that_lasts_until_a_base_is_merged(own_node, remote):
    away = remote.path.rename(remote.path.with_name("away"))
    clone = own_node.finish(EDIT)
    assert codes(clone) == ["base_not_fetched"]
    away.rename(remote.path)
    own_node.call("send", id=clone["id"], base="origin/main")
    assert codes(own_node.reaches(clone["id"], "done")) == []


def test_a_slow_fetch_is_given_up(remote, planned, monkeypatch):
    monkeypatch.setattr(bases, "DEFAULT_FETCH_SECONDS", 0)
    assert "took over" in warning_text(planned(), "base_not_fetched")


def test_a_branch_that_was_never_pushed_is_no_failed_fetch(own_node, planned):
    empty = own_node.owner.folder / "empty.git"
    own_node.git("init", "-q", "--bare", empty)
    own_node.git("remote", "add", "origin", empty)
    own_node.register(publish=True)
    assert codes(planned()) == []


@pytest.mark.parametrize("base", [None, "origin/main"])
def test_starts_that_come_together_share_one_fetch(own_node, colleague, base):
    own_node.configure(max_clones=0)
    newest = colleague.push({"news": "1"})
    count = own_node.owner.folder / "fetches"
    slow = f"echo >> {count}; sleep 2; git upload-pack"
    own_node.git("config", "remote.origin.uploadpack", slow)
    ids = []

    async def start(task):
        call = own_node.parse("start", task=task, base=base)
        ids.append((await own_node.node.call(call, "the test")).clone.id)

    async def start_all():
        async with trio.open_nursery() as nursery:
            for task in "abc":
                nursery.start_soon(start, task)

    trio.run(start_all)
    assert [own_node.clone(id)["base"]["commit"] for id in ids] == [newest] * 3
    assert count.read_text() == "\n"


@pytest.mark.parametrize("branch", ["main", "feature"])
def test_a_branch_that_was_pushed_to_a_url_stays_the_owners(own_node, branch):
    bare = own_node.owner.folder / "bare.git"
    own_node.git("init", "-q", "--bare", bare)
    own_node.git("checkout", "-qB", branch)
    newest = own_node.owner.commit(own_node.repository, {"mine": "1"})
    own_node.git("push", "-qu", f"file://{bare}", branch)
    own_node.register(setup="git rev-parse HEAD > ~/set-up-on")
    own_node.finish("say: Hello.", base=branch)
    assert (own_node.owner.user_home / "set-up-on").read_text().strip() == newest


def test_repo_add_sets_and_clears_another_default(own_node, planned):
    def add(base, **options):
        return run_here(
            own_node.owner, "repo", "add", own_node.repository, "--base", base, **options
        )

    own_node.git("branch", "develop")
    own_node.git("switch", "-qc", "wip")
    for typed, ref in {" develop ": "develop", "head": "wip", "": "main"}.items():
        add(typed)
        assert planned(ref)["base"]["ref"] == ref
    assert "Branches: develop" in add("devlop", exits=1).stderr


def test_after_the_owners_rebase_a_colleagues_file_is_not_the_clones(own_node, colleague):
    own_node.owner.commit(own_node.repository, {"unpushed": "1"})
    clone = own_node.finish("run: echo 1 > a")
    colleague.push({"theirs": "1"})
    own_node.git("pull", "-q", "--rebase")
    assert files(own_node, clone) == ["a"]
    own_node.call("send", id=clone["id"], base="main")
    clone = own_node.reaches(clone["id"], "done")
    assert clone["base"]["commit"] == own_node.git("rev-parse", "main")
    assert files(own_node, clone) == ["a"]


def test_a_send_never_makes_the_clones_own_work_its_base(own_node):
    clone = own_node.finish("run: echo 1 > a")
    for base in (clone["branch"], own_node.git("rev-parse", clone["branch"])):
        own_node.call("send", id=clone["id"], base=base)
        assert own_node.reaches(clone["id"], "done")["base"] == clone["base"]


def test_a_merged_in_commit_is_not_shown_as_the_clones(own_node):
    clone = own_node.finish("run: echo 1 > a")
    newer = own_node.owner.commit(own_node.repository, {"theirs": "1"})
    own_node.call("send", id=clone["id"], base=newer)
    assert files(own_node, own_node.reaches(clone["id"], "done")) == ["a"]


def test_taking_back_what_the_local_branch_never_had_is_not_merged(own_node, colleague):
    colleague.push({"README.md": "A mistake.\n"})
    clone = own_node.finish("run: git revert --no-edit HEAD")
    own_node.owner.commit(own_node.repository, {"other": "1"})
    assert own_node.clone(clone["id"])["merged"] is False


def test_list_shows_a_conflict_once_the_other_clone_is_merged(own_node):
    def listed():
        return {clone["id"]: clone for clone in own_node.call("list")["clones"]}

    first = own_node.finish("run: echo first > README.md")
    second = own_node.finish(EDIT)
    ran = own_node.owner.folder / "ran"
    own_node.git("config", "merge.own.driver", f"touch {ran}")
    (own_node.repository / ".git/info/attributes").write_text("* merge=own\n")
    assert codes(listed()[second["id"]]) == []
    own_node.git("merge", "-q", first["branch"])
    objects = own_node.git("count-objects")
    assert listed()[first["id"]]["merged"] is True
    assert "README.md" in warning_text(listed()[second["id"]], "conflicts")
    assert own_node.git("count-objects") == objects
    assert not ran.exists()

    resolve = "run: echo both > README.md; git commit -qam Merge"
    own_node.call("send", id=second["id"], base="main", text=resolve)
    assert codes(own_node.reaches(second["id"], "done")) == []


@pytest.mark.parametrize("then", ["nothing", "archived", "edited", "branch deleted"])
def test_a_send_to_a_merged_clone_begins_on_the_base_as_it_is_now(own_node, then):
    clone = own_node.finish(EDIT)
    id = clone["id"]
    own_node.git("merge", "-q", "--squash", clone["branch"])
    own_node.git("commit", "-qm", "Squashed")
    newest = own_node.owner.commit(own_node.repository, {"README.md": "Changed again.\n"})
    if then == "archived":
        own_node.call("archive", id=id)
    elif then == "edited":
        (own_node.workspace(id) / "by-hand").touch()
    elif then == "branch deleted":
        own_node.git("branch", "-D", clone["branch"])
    after = own_node.resume(clone, "run: cp README.md CHANGELOG.md")
    assert after["base"] == {"ref": "main", "commit": newest}
    assert after["branch"] == f"{clone['branch']}-2"
    assert after["merged"] is False
    assert codes(after) == []
    assert files(own_node, after) == ["CHANGELOG.md", *["by-hand"] * (then == "edited")]
    assert own_node.git("rev-parse", f"{after['branch']}^") == newest
    assert "has been merged" in prompts(own_node, id)[-1]
    assert "CHANGELOG.md" in own_node.text(id, "diff", since="turn")


def test_a_commit_that_only_a_merged_clones_workspace_has_is_kept(own_node):
    clone = own_node.finish(EDIT)
    own_node.git("merge", "-q", "--squash", clone["branch"])
    own_node.git("commit", "-qm", "Squashed")
    own_node.owner.commit(own_node.workspace(clone["id"]), {"by-hand": "1"})
    assert files(own_node, own_node.resume(clone, "run: touch more")) == ["by-hand", "more"]


def test_a_send_finds_that_the_work_was_merged_on_origin(own_node, origin):
    colleague = Colleague(own_node, origin)
    clone = own_node.finish(EDIT)
    own_node.call("publish", id=clone["id"])
    colleague.git("fetch", "-q")
    colleague.git("merge", "-q", "--squash", f"origin/{clone['branch']}")
    squash = colleague.push({})
    after = own_node.resume(clone, "run: touch more")
    assert after["base"] == {"ref": "origin/main", "commit": squash}
    assert files(own_node, after) == ["more"]
    own_node.call("publish", id=clone["id"])
    assert origin.branches() == ["main", clone["branch"], after["branch"]]


@pytest.mark.parametrize("new_name", ["elsewhere/project", "renamed"])
def test_a_moved_checkout_keeps_its_options_and_its_clones(own_node, new_name):
    (own_node.repository / "data").mkdir()
    own_node.register(check="test ! -e broken", readable=(str(own_node.repository / "data"),))
    clone = own_node.finish(EDIT)
    new = own_node.owner.user_home / new_name
    new.parent.mkdir(exist_ok=True)
    own_node.repository = own_node.repository.rename(new)
    own_node.owner.set_up("repo", "add", new)
    [registered] = own_node.context.registry.repositories()
    assert registered.name == "project"
    assert registered.readable == (str(new / "data"),)
    own_node.owner.commit(new, {"news": "1"})
    assert own_node.clone(clone["id"])["behind"] == 1
    own_node.resume(clone, "run: touch broken", "failed")


def test_another_repository_that_takes_the_name_gets_none_of_its_options(own_node):
    own_node.owner.set_up("repo", "add", own_node.repository, "--check", "make test", "--publish")
    shutil.rmtree(own_node.repository)
    other = own_node.owner.repository("other/project", {"other": "1"})
    assert "--check make test" in run_here(own_node.owner, "repo", "add", other).stderr
    assert own_node.context.registry.repository("project").publish is False


def test_every_start_names_its_base(own_node):
    started = own_node.call("start", task="say: Hello.")
    commit = own_node.git("rev-parse", "main")
    assert started["base"] == {"ref": "main", "commit": commit}
    assert f"main at {commit[:12]}" in started["notice"]


@pytest.mark.parametrize(
    ("folder", "ref"), [("project/src", "wip"), ("tree", "side"), ("", "main")]
)
def test_a_start_typed_inside_the_checkout_takes_its_head(own_node, monkeypatch, folder, ref):
    own_node.git("switch", "-qc", "wip")
    own_node.owner.commit(own_node.repository, {"src/draft": "1"})
    own_node.git("worktree", "add", "-qb", "side", "../tree")
    monkeypatch.chdir(own_node.owner.user_home / folder)
    assert f"{ref} at " in own_node.owner.set_up("clone", "start", "say: Hello.")


def test_a_send_of_main_merges_origins_when_the_local_one_is_only_behind(own_node, colleague):
    clone = own_node.finish(EDIT, base="origin/main")
    colleague.push({"theirs": "1"})
    own_node.call("send", id=clone["id"], base="main", text="say: Hello.")
    clone = own_node.reaches(clone["id"], "done")
    assert "theirs" in own_node.saved_files(clone)
    assert clone["base"]["ref"] == "origin/main"
