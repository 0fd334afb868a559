"""Ordinary repositories work, and what cannot is refused by name."""

import hashlib

import pytest

from shadowclone_hub.clones.store.registry import Mode
from tests.support.programs import program

COMMIT = "git add -A && git commit -qm"


@pytest.fixture(params=[Mode.ASK, Mode.SANDBOXED])
def mode(request):
    if request.param == Mode.SANDBOXED:
        program("bwrap")
    return request.param


def cloned(desk, *options):
    copy = desk.owner.user_home / "copy"
    desk.git("clone", "-q", *options, f"file://{desk.repository}", copy)
    return copy


def ahead_of_origin(desk):
    copy = cloned(desk)
    desk.owner.commit(copy, {"local": "x"})
    return copy, "main"


def detached(desk):
    desk.git("switch", "-q", "--detach")
    desk.owner.commit(desk.repository, {"local": "x"})
    return desk.repository, "HEAD"


def shallow(desk):
    desk.owner.commit(desk.repository, {"local": "x"})
    return cloned(desk, "--depth=1"), "main"


def borrowing(desk):
    desk.owner.commit(desk.repository, {"local": "x"})
    return cloned(desk, "--reference", desk.repository), "main"


def linked_worktree(desk):
    path = desk.owner.user_home / "my 'odd' $path é -x"
    desk.git("worktree", "add", "-qb", "trunk", path)
    desk.owner.commit(path, {"local": "x"})
    return path, "trunk"


def bare(desk):
    desk.owner.commit(desk.repository, {"local": "x"})
    return cloned(desk, "--bare"), "main"


@pytest.mark.parametrize(
    "kind", [ahead_of_origin, detached, shallow, borrowing, linked_worktree, bare]
)
def test_a_clone_starts_from_the_owners_head(desk, kind):
    path, ref = kind(desk)
    desk.register(path)
    clone = desk.finish("run: cp local seen; git remote > remotes")
    assert clone["base"] == {"ref": ref, "commit": desk.git("rev-parse", "HEAD")}
    assert (desk.saved(clone, "seen"), desk.saved(clone, "remotes")) == ("x", "")
    assert desk.git("rev-parse", f"{clone['branch']}^") == clone["base"]["commit"]
    desk.git("fsck", "--no-dangling")


def test_the_base_may_be_a_tag_a_commit_or_a_branch_of_origin(desk):
    first = desk.git("rev-parse", "HEAD")
    desk.git("tag", "-am", "One", "v1")
    origin, copy = desk.repository, cloned(desk, "--depth=1")
    desk.git("switch", "-qc", "later")
    newest = desk.owner.commit(origin, {"later": "x"})
    desk.git("tag", "v2")
    desk.register(copy)
    for base, commit in {"v1": first, first[:8]: first, "origin/later": newest}.items():
        assert desk.finish(f"say: {base}", base=base)["base"] == {"ref": base, "commit": commit}
    assert desk.git("tag") == "v1"


@pytest.mark.parametrize(
    "base",
    ["nowhere", "--all", "stash", "refs/stash", "stash@{0}", ":/Change", "origin/none", "main:x"],
)
def test_an_unknown_base_is_refused(desk, base):
    (desk.register(cloned(desk)) / "README.md").write_text("Private")
    desk.git("stash")
    assert desk.refusal("start", task="say: Hi", base=base)["code"] == "not_found"


def test_a_partial_clone_that_lacks_files_says_how_to_fetch_them(desk):
    desk.owner.commit(desk.repository, {"folder/a": "a"})
    desk.git("config", "uploadpack.allowFilter", "true")
    desk.register(cloned(desk, "--filter=blob:none", "--sparse"))
    remedy = desk.refusal("start", task="say: Hi")["message"].partition("there: git ")[2]
    desk.git(*remedy.split()[:2])
    assert desk.saved(desk.finish("run: cp folder/a b"), "b") == "a"


def test_a_repository_with_no_commit_is_refused(desk):
    desk.git("switch", "-q", "--orphan", "empty")
    assert "Make the first one" in desk.refusal("start", task="say: Hi")["message"]


def test_a_repository_that_is_gone_is_refused(desk):
    desk.repository.rename(desk.repository.with_name("moved"))
    assert "repo add" in desk.refusal("start", task="say: Hi")["message"]


def test_a_submodule_is_filled_from_the_owners_copy_and_work_in_it_is_kept(desk, mode):
    inner, library = (
        desk.owner.repository("inner", {"deep": "deep"}),
        desk.owner.repository("library"),
    )
    for parent, child in ((library, inner), (desk.repository, library)):
        desk.owner.git(parent, "-c", "protocol.file.allow=always", "submodule", "add", "-q", child)
        desk.owner.commit(parent, {})
    desk.git(
        "-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive"
    )
    library.rename(library.with_name("unreachable"))
    desk.register(mode=mode)
    desk.configure(keep_days=0)

    clone = desk.finish("run: cat library/README.md library/inner/deep > seen")
    assert desk.saved(clone, "seen") == "A project.\ndeep"
    assert "kept" not in clone["reason"]

    clone = desk.resume(clone, f"run: cd library; echo 1 > a; {COMMIT} Inside")
    assert "work in the submodule library" in clone["reason"]
    desk.tidy()
    assert (desk.workspace(clone["id"]) / "library/a").exists()


@pytest.fixture
def with_lfs(desk):
    program("git-lfs")
    desk.git("lfs", "install", "--local")
    desk.git("lfs", "track", "*.bin")
    desk.owner.commit(desk.repository, {"old.bin": "old content"})


@pytest.mark.usefixtures("with_lfs")
def test_lfs_content_goes_in_and_new_objects_come_back(desk, mode):
    desk.register(mode=mode)
    clone = desk.finish(
        f"run: cp old.bin seen; printf committed > a.bin; {COMMIT} Add; printf left > b.bin"
    )
    assert desk.saved(clone, "seen") == "old content"
    assert hashlib.sha256(b"left").hexdigest() in desk.saved(clone, "b.bin")
    assert desk.git("diff", "--name-only", "main", clone["branch"]).split() == [
        "a.bin",
        "b.bin",
        "seen",
    ]
    desk.git("switch", "-q", clone["branch"])
    assert [(desk.repository / name).read_text() for name in ("a.bin", "b.bin")] == [
        "committed",
        "left",
    ]


@pytest.mark.usefixtures("with_lfs")
def test_lfs_without_its_program_is_refused(desk):
    desk.owner.install("git")
    desk.owner.env["PATH"] = str(desk.owner.bin)
    assert "Install git-lfs" in desk.refusal("start", task="say: Hi")["message"]


def test_included_files_are_copied_in_and_never_saved(desk):
    rules = "\ufeff.env\r\nconfig/*\r\nnot-ignored\r\n"
    desk.owner.commit(
        desk.repository, {".gitignore": ".env\nconfig\nother\n", ".worktreeinclude": rules}
    )
    for name in (".env", "config/a [1]", "other", "not-ignored"):
        (desk.repository / name).parent.mkdir(exist_ok=True)
        (desk.repository / name).write_text("PASSWORD=hunter2")
    clone = desk.finish("run: ls -d .env config/* other not-ignored > seen; rm .gitignore")
    assert desk.saved(clone, "seen").splitlines() == [".env", "config/a [1]"]
    assert desk.saved_files(clone) == {".worktreeinclude", "README.md", "seen"}

    clone = desk.resume(clone, f"run: git add -f .env; echo 1 > a; {COMMIT} Careless")
    assert desk.saved(clone, "a") == "1"
    assert "hunter2" not in desk.git("log", "-p", "--all") + desk.text(clone["id"], "diff")
    assert "one holds .env" in clone["reason"]
