"""A workspace's git is the owner's git. Ordinary repositories work, and others are refused."""

import hashlib

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.git.repository import find_repository
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.workspaces import Layout
from tests.support.programs import program
from tests.workspaces.clone import COMMIT, Project, call

REFS = "git for-each-ref --format='%(refname) %(objectname) %(symref)' | grep -v shadowclone"


def ahead_of_origin(project):
    copy = project.copy()
    copy.commit({"local": "x"})
    return copy, "main"


def detached(project):
    project.git("switch", "-q", "--detach")
    project.commit({"local": "x"})
    return project, "HEAD"


def shallow(project):
    project.commit({"local": "x"})
    return project.copy("--depth=1"), "main"


def partial(project):
    project.commit({"README.md": "New", "local": "x"})
    project.git("config", "uploadpack.allowFilter", "true")
    return project.copy("--filter=blob:none"), "main"


def borrowing(project):
    project.commit({"local": "x"})
    return project.copy("--reference", project.path), "main"


def linked_worktree(project):
    path = project.owner.user_home / "my 'odd' $path é -x"
    project.git("worktree", "add", "-qb", 'tr"unk', path)
    project.owner.commit(path, {"local": "x"})
    return project.at(path), 'tr"unk'


def bare(project):
    project.commit({"local": "x"})
    return project.copy("--bare"), "main"


def sha256(project):
    path = project.owner.user_home / "wide"
    project.git("init", "-q", "--object-format=sha256", path)
    project.owner.commit(path, {"local": "x"})
    return project.at(path), "main"


@pytest.mark.parametrize(
    "kind", [ahead_of_origin, detached, shallow, partial, borrowing, linked_worktree, bare, sha256]
)
def test_a_clone_starts_from_the_owners_head(project, kind):
    project, ref = kind(project)
    clone = project.finish("cp local seen; git log --oneline; git fetch -q; git gc -q; git fsck")
    assert clone.ws.base.ref == ref
    assert clone.ws.base.commit == project.git("rev-parse", "HEAD")
    assert project.git("rev-parse", f"{clone.branch}^") == clone.ws.base.commit
    assert clone.saved("seen") == "x"
    assert clone.standing().files == 1
    project.git("fsck", "--no-dangling")


@pytest.mark.programs
def test_it_works_where_git_defaults_to_reftable(owner):
    (owner.bin / "git").symlink_to(program("git-with-reftable").resolve())
    owner.git(owner.user_home, "config", "--global", "feature.experimental", "true")
    project = Project(owner, owner.repository(), confined=True)
    assert project.git("rev-parse", "--show-ref-format") == "reftable"
    clone = project.finish(f"echo 1 > a; {COMMIT} First; git log main..HEAD")
    project.commit({"b": "2"})
    clone.do(workspaces.merge, project.base())
    clone.turn("cat b > a")
    assert clone.saved("a") == "2"
    assert clone.standing().files == 1


@pytest.mark.usefixtures("in_each_mode")
def test_refs_are_the_owners_at_each_turn_and_fetch_and_pull_need_no_origin(project):
    origin = project
    project = project.copy()
    origin.git("branch", "develop")
    project.git("remote", "add", "upstream", origin.path)
    project.git("fetch", "-q", "--all")
    project.git("tag", "-am", "One", "v1")
    project.git("branch", "old/topic")
    project.git("switch", "-qc", "feature")
    project.commit({"feature": "x"})
    clone = project.start("main")

    def owners_refs():
        listing = project.git("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
        return "\n".join(row for row in listing.split("\n") if "shadowclone" not in row).strip()

    assert clone.run(REFS) == owners_refs()
    clone.turn(f"echo 1 > a; {COMMIT} Own")

    origin.commit({"news": "x"})
    origin.git("branch", "-D", "develop")
    project.git("fetch", "-q", "--all", "--prune")
    project.git("branch", "-m", "old/topic", "old")
    project.git("tag", "-f", "v1", "feature")
    origin.path.rename(origin.path.with_name("unreachable"))
    clone.turn("git fetch -q --all --tags; git fetch -q origin main; git pull -q --no-edit")
    assert clone.run(REFS) == owners_refs()
    assert "does-not-push" in clone.run("! git push origin HEAD 2>&1")
    assert clone.saved("news") == "x"
    assert clone.standing().files == 1
    assert clone.unsaved is None


def test_with_no_remote_a_pull_brings_the_owners_branch(project):
    clone = project.finish("echo 1 > a")
    project.commit({"news": "x"})
    clone.turn("git fetch -q; git pull -q --no-edit")
    assert clone.saved("news") == "x"


def test_a_branch_that_the_agent_is_on_moves_only_once_it_has_left(project):
    clone = project.finish("git switch -q main")
    newest = project.commit({"README.md": "Changed"})
    assert clone.turn("git diff --exit-code HEAD").commit == clone.ws.base.commit
    clone.turn("git switch -q -")
    clone.refresh()
    assert clone.run("git rev-parse main") == newest


def test_the_owners_gc_takes_nothing_from_a_clone(project):
    project.git("switch", "-qc", "short-lived")
    project.commit({"rare": "only here"})
    project.git("gc", "-q")
    clone = project.start()
    project.git("switch", "-q", "main")
    project.git("branch", "-D", "short-lived")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    project.git("cat-file", "-e", clone.ws.base.commit, exits=1)
    clone.turn("git fsck; git show HEAD:rare > seen")
    assert clone.saved("seen") == "only here"
    assert clone.unsaved is None
    project.git("fsck")


def test_another_users_repository_works_with_the_line_that_we_print(project):
    project.owner.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    with pytest.raises(Refusal, match=f"git config --global --add safe.directory {project.path}"):
        project.base()
    project.owner.git("/", "config", "--global", "--add", "safe.directory", project.path)
    assert project.finish("echo 1 > a").saved("a") == "1"


@pytest.mark.usefixtures("in_each_mode")
def test_settings_that_decide_content_carry_over(project):
    project.commit({"run.sh": "x\n"})
    project.git("config", "--global", "core.autocrlf", "true")
    project.git("config", "core.fileMode", "false")
    project.write({".git/info/attributes": "*.raw -text\n"})
    project.at(project.owner.user_home).write({".config/git/attributes": "*.sh eol=lf\n"})
    clone = project.finish("chmod +x run.sh; printf 'a\\r\\n' | tee text > file.raw")
    assert (clone.path / "README.md").read_bytes() == b"A project.\r\n"
    assert (clone.path / "run.sh").read_bytes() == b"x\n"
    assert project.git("diff", "--name-only", "main", clone.branch).split() == ["file.raw", "text"]
    sizes = [project.git("cat-file", "-s", f"{clone.branch}:{n}") for n in ("text", "file.raw")]
    assert sizes == ["2", "3"]


@pytest.mark.parametrize("rule", ["* text", "* text eol=crlf", "* text=auto", "*.bin filter=lfs"])
def test_a_clone_that_changed_nothing_has_an_empty_diff(project, rule):
    program("git-lfs")
    project.commit({"crlf": b"a\r\nb\r\n", "mixed": b"a\r\nb\n", "whole.bin": b"no pointer\n"})
    project.write({".gitattributes": rule})
    project.git("update-index", "--assume-unchanged", "crlf", "mixed", "whole.bin")
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Add rules")
    clone = project.finish("touch -d tomorrow *")
    assert clone.ws.ledger.saved == clone.ws.base.commit
    assert clone.unsaved is None
    assert clone.diff().text == "0 files changed\n\n"
    clone.turn("echo more >> mixed")
    assert clone.standing().files == 1


def test_a_full_copy_from_the_last_release_goes_on_and_gets_the_owners_refs(project):
    project = project.copy()
    clone = project.plan()
    project.git("clone", "-q", "--no-hardlinks", "--template=", project.path, clone.path)
    clone.run(
        "git config --remove-section remote.origin; mkdir .git/hooks; echo ./ > .git/commondir\n"
        f"git config user.name Owner; git config user.email owner@example.com\n"
        f"git switch -qc shadowclone/{clone.ws.id}; echo 1 > a; touch .bashrc"
    )
    clone.change(layout=Layout())
    project.commit({"news": "x"})
    assert "+1" in clone.diff().text
    clone.save()
    assert clone.saved_files() == {"README.md", "a"}
    assert clone.do(workspaces.unsaved) is None
    clone.turn("git fetch -q; git merge -q --no-edit main")
    assert clone.saved("news") == "x"
    assert clone.standing().files == 1


def test_a_repository_is_found_and_named_from_any_of_its_folders(project):
    def found(path):
        source = call(find_repository, path, project.owner.env)
        return source.root, source.name, source.folder

    project.commit({"apps/my web/index": "x"})
    assert found(project.path / "apps/my web") == (project.path, "project", "apps/my web")
    hidden = project.copy("--bare", name="shop/.bare")
    hidden.git("worktree", "add", "-q", "../main", "main")
    assert found(hidden.path) == (hidden.path, "shop", "")
    assert found(hidden.path.parent / "main") == (hidden.path.parent / "main", "shop", "")
    project.git("remote", "add", "origin", "git@github.com:acme/site.git")
    assert found(project.path) == (project.path, "acme/site", "")


def test_the_base_may_be_a_tag_a_commit_or_a_branch_of_origin(project):
    first = project.git("rev-parse", "HEAD")
    project.git("tag", "-am", "One", "v1")
    copy = project.copy("--depth=1")
    project.git("switch", "-qc", "later")
    newest = project.commit({"later": "x"})
    project.git("tag", "v2")
    for base, commit in {"v1": first, first[:8]: first, "origin/later": newest}.items():
        assert copy.start(base).run("git rev-parse HEAD") == commit
    assert copy.git("tag") == "v1"


def test_an_unknown_base_is_refused(project):
    project = project.copy()
    project.write({"README.md": "Private"})
    project.git("stash")
    for base in ("no", "--all", "stash", "refs/stash", "stash@{0}", ":/Change", "origin/no", "a\0"):
        with pytest.raises(Refusal) as refusal:
            project.base(base)
        assert refusal.value.code == "not_found"


def test_a_partial_clone_that_lacks_files_says_how_to_fetch_them(project):
    project.commit({"folder/a": "a"})
    project.git("config", "uploadpack.allowFilter", "true")
    project = project.copy("--filter=blob:none", "--sparse")
    with pytest.raises(Refusal) as refusal:
        project.base()
    project.git(*refusal.value.message.partition("there: git ")[2].split()[:2])
    assert project.finish("cp folder/a b").saved("b") == "a"


def test_a_repository_with_no_commit_or_that_is_gone_is_refused(project):
    project.git("switch", "-q", "--orphan", "empty")
    with pytest.raises(Refusal, match="Make the first one"):
        project.base()
    project.path.rename(project.path.with_name("moved"))
    with pytest.raises(Refusal, match="repo add"):
        project.base()


@pytest.fixture
def library(project):
    owner = project.owner
    allow = ("-c", "protocol.file.allow=always", "submodule")
    inner = owner.repository("inner", {"deep": "deep"})
    library = owner.repository("library")
    for parent, child in ((library, inner), (project.path, library)):
        owner.git(parent, *allow, "add", "-q", child)
        owner.commit(parent, {})
    project.git(*allow, "update", "-q", "--init", "--recursive")
    library.rename(library.with_name("unreachable"))
    return project.at(project.path / "library")


@pytest.mark.usefixtures("in_each_mode")
def test_a_submodule_is_filled_follows_the_base_and_its_work_is_named(project, library):
    clone = project.finish("cat library/README.md library/inner/deep > seen")
    assert clone.saved("seen") == "A project.\ndeep"
    assert clone.unsaved is None

    newer = library.commit({"new": "x"})
    project.commit({})
    clone.turn("git merge -q --no-edit main")
    assert project.git("rev-parse", f"{clone.branch}:library") == newer
    assert clone.turn("test -e library/new").unsaved is None

    checkpoint = clone.do(workspaces.take_checkpoint)
    clone.run(f"cd library; touch junk; {COMMIT} Check; touch more")
    clone.do(workspaces.restore_checkpoint, checkpoint)
    assert clone.save().unsaved is None

    clone.turn(f"cd library; echo 1 > a; {COMMIT} Inside")
    assert "library" in clone.unsaved


def test_a_submodule_that_the_owner_lacks_is_named(project, library):
    project.git("submodule", "deinit", "-q", "-f", "library")
    clone = project.start()
    [warning] = clone.ws.layout.warnings
    assert warning.code == "workspace"
    assert "library" in warning.text
    assert clone.save().commit == clone.ws.base.commit


@pytest.mark.usefixtures("with_lfs", "in_each_mode")
def test_lfs_content_goes_in_and_new_objects_come_back(project):
    project.commit({"lacking.bin": "never fetched"})
    oid = hashlib.sha256(b"never fetched").hexdigest()
    next(project.path.glob(f".git/lfs/objects/*/*/{oid}")).unlink()
    clone = project.finish(f"cp old.bin seen; printf one > a.bin; {COMMIT} Add; printf two > b.bin")
    assert clone.saved("seen") == "old content"
    assert clone.unsaved is None
    assert oid in (clone.path / "lacking.bin").read_text()
    assert hashlib.sha256(b"two").hexdigest() in clone.saved("b.bin")
    assert project.git("diff", "--name-only", "main", clone.branch) == "a.bin\nb.bin\nseen"

    project.commit({"later.bin": "later"})
    clone.turn("git merge -q --no-edit main; test $(cat later.bin) = later")
    clone.remove()
    assert clone.file("b.bin").text == "two"
    project.git("switch", "-q", clone.branch)
    assert [(project.path / name).read_text() for name in ("a.bin", "b.bin")] == ["one", "two"]


@pytest.mark.usefixtures("with_lfs")
def test_lfs_without_its_program_is_refused(project):
    project.owner.install("git")
    project.owner.env["PATH"] = str(project.owner.bin)
    with pytest.raises(Refusal, match="Install git-lfs"):
        project.base()
