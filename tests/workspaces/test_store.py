"""Clones share one copy of what the owner's branches and tags reach, and can read nothing else."""

import contextlib
import hashlib
import os
import random
import shutil
import tempfile
from pathlib import Path

import attrs
import pytest
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.git import objects
from shadowclone_hub.git.command import GitError
from shadowclone_hub.workspaces import Layout
from tests.support.programs import program
from tests.workspaces.clone import COMMIT, Saboteur

SECRET = "hunter2"
MIB = 1024 * 1024


def readable(clone, inside="."):
    """Every object that its git finds, and every other file of the folders that it is shown."""
    folders = f"{clone.ws.side}/ {clone.ws.store}/ .git"
    return clone.run(
        f"git -C {inside} cat-file --batch-all-objects --batch\n"
        f"find {folders} -type f -exec cat {{}} +"
    )


def stores(project):
    return list(project.owner.home.root.glob("stores/*/shown"))


def files_in(*folders):
    return [file for folder in folders for file in folder.rglob("*") if file.is_file()]


def inodes(*folders):
    return {file.stat().st_ino for file in files_in(*folders)}


def stash_a_secret(project, name=".env"):
    project.write({".git/info/exclude": name, name: SECRET})
    project.git("stash", "--all")


def forget(project):
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")


def hide_secrets(project):
    """In each place that no branch or tag reaches."""
    stash_a_secret(project)
    project.git("notes", "add", "-m", f"{SECRET} in a note")
    for ref in ("refs/pull/1/head", "refs/shadowclone-hub/held/another/1", None):
        project.commit({"private": f"{SECRET} under {ref}"})
        if ref:
            project.git("update-ref", ref, "HEAD")
        project.git("reset", "-q", "--hard", "HEAD^")
    project.write({"staged": f"{SECRET} was once added"})
    project.git("add", "staged")
    project.git("rm", "-qf", "staged")


@pytest.mark.usefixtures("in_each_mode")
@pytest.mark.parametrize("kept", ["loose", "packed", "borrowed"])
def test_only_what_branches_and_tags_reach_can_be_read(project, kept):
    project.commit({"public": "for all to read"})
    hide_secrets(project)
    if kept != "loose":
        project.git("repack", "-adkqb")
    if kept == "borrowed":
        project = project.copy("--reference", project.path)
    assert SECRET in project.git("cat-file", "--batch-all-objects", "--batch")
    seen = readable(project.finish("git fsck"))
    assert "for all to read" in seen
    assert SECRET not in seen


def test_the_base_of_a_delta_does_not_come_along(project):
    text = random.Random(0).randbytes(4000).hex("\n", 20)
    project.commit({"settings": text})
    project.write({"settings": text + SECRET * 9})
    project.git("stash")
    project.git("repack", "-adfq")
    public, private = project.git("rev-parse", "HEAD:settings", "stash:settings").split()
    bases = project.git(
        "cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(deltabase)"
    )
    assert f"{public} {private}" in bases
    assert SECRET not in readable(project.finish("git fsck"))


@pytest.mark.usefixtures("with_lfs", "in_each_mode")
def test_lfs_content_of_a_stash_cannot_be_read(project):
    stash_a_secret(project, "key.bin")
    assert list(project.path.rglob(hashlib.sha256(SECRET.encode()).hexdigest()))
    seen = readable(project.start())
    assert "old content" in seen
    assert SECRET not in seen


def add_submodule(project):
    library = project.owner.repository("library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    inside = project.at(project.path / "library")
    inside.git("switch", "-q", "--detach")
    inside.commit({"pinned": "on no branch"})
    project.commit({})
    inside.write({".env": SECRET})
    inside.git("stash", "--all")
    return inside


def test_a_submodules_stash_cannot_be_read(project):
    add_submodule(project)
    seen = readable(project.start(), "library")
    assert "on no branch" in seen
    assert SECRET not in seen


@pytest.mark.usefixtures("with_lfs", "in_each_mode")
def test_a_commit_on_no_branch_goes_only_to_the_clones_that_are_given_it(project):
    project.git("switch", "-q", "--detach")
    commit = project.commit({"text": "detached text", "new.bin": "detached content"})
    project.git("switch", "-q", "main")
    starting = project.start(commit)
    merging = project.start()
    other = project.start()
    merging.do(workspaces.merge, project.base(commit))
    for clone in (starting, merging):
        assert clone.run("git fsck; cat text new.bin") == "detached textdetached content"
    other.refresh()
    assert "detached" not in readable(other)


@pytest.mark.usefixtures("with_lfs")
def test_writing_to_every_file_of_a_workspace_harms_nobody_else(project):
    project.commit({"old.bin": "newer content"})
    clone = project.start()
    other = project.start()
    clone.run("git switch -q --detach HEAD^; test \"$(cat old.bin)\" = 'old content'")
    assert inodes(project.path).isdisjoint(inodes(project.owner.home.root))
    for file in files_in(clone.path):
        size = file.stat().st_size
        file.chmod(0o600)
        file.write_bytes(b"x" * size)
    project.git("lfs", "fsck", "--objects", "HEAD^")
    assert other.run("git fsck; git switch -q --detach HEAD^; cat old.bin") == "old content"


def test_a_confined_clone_cannot_change_the_store(project):
    program("bwrap")
    project.confined = True
    clone = project.start()
    [pack] = clone.ws.store.glob("*/objects/pack/*.pack")
    clone.run(f"test -r {pack}; mkdir -p ro/ro; touch ro/ro/file; chmod 0 ro/ro; chmod a-w ro")
    for harm in ("chmod u+w {}", "echo x >> {}", "rm -f {}", "ln {} mine"):
        clone.run(harm.format(pack), fails=True)
    clone.remove()
    assert not clone.path.exists()


def test_the_owners_gc_between_turns_leaves_one_copy_for_all_clones(project):
    project.commit({"large": random.Random(0).randbytes(2 * MIB)})
    project.git("rm", "-q", "large")
    project.commit({})
    worktree = project.owner.user_home / "worktree"
    project.git("worktree", "add", "-q", worktree)
    clone = project.start()
    _ = project.at(worktree).start()
    for number in range(3):
        project.commit({"news": str(number)})
        project.git("gc", "-q")
        clone.turn(f"git show main:news > {number}")
    assert sum(file.stat().st_size for file in files_in(project.owner.home.root)) < 2.5 * MIB


def test_packs_do_not_pile_up_and_combining_them_loses_nothing(project, monkeypatch):
    monkeypatch.setattr(objects, "MOST_PACKS", 3)
    project.git("switch", "-qc", "short-lived")
    project.commit({"rare": "only here"})
    idle = project.start()
    project.git("switch", "-q", "main")
    project.git("branch", "-D", "short-lived")
    forget(project)
    clone = project.start()
    for number in range(8):
        project.commit({"news": str(number)})
        clone.refresh()
        assert len(clone.ws.side_and_store()[1].packs()) <= 3
    assert clone.run("git fsck --no-dangling; git show main:news") == "7"
    assert idle.run("git fsck --no-dangling; git show HEAD:rare") == "only here"


def test_the_store_goes_with_its_last_workspace_and_a_purged_file_with_it(project):
    project.commit({"leak": SECRET})
    first = project.start()
    second = project.start()
    project.git("reset", "-q", "--hard", "HEAD^")
    first.remove()
    assert second.run("git fsck; git show HEAD:leak") == SECRET
    second.remove()
    assert stores(project) == []
    assert SECRET not in readable(project.start())


def test_a_store_whose_removal_was_cut_short_is_not_used_again(project):
    project.commit({"leak": SECRET})
    project.start().ws.store.unlink()
    project.git("reset", "-q", "--hard", "HEAD^")
    assert SECRET not in readable(project.start())


def test_a_clone_keeps_its_store_when_another_repository_takes_its_path(project):
    project.commit({"private": SECRET})
    clone = project.start()
    clone.change(repository=project.path.rename(project.path.with_name("moved")))
    project.owner.repository()
    assert SECRET not in readable(project.start())
    clone.turn("git show HEAD:private > seen")
    assert len(stores(project)) == 2


def test_starts_that_come_together_make_one_copy(project):
    clones = [project.plan() for _ in range(4)]

    async def make_all():
        async with trio.open_nursery() as nursery:
            for clone in clones:
                nursery.start_soon(workspaces.make, clone.ws, clone.ws.base.commit)

    trio.run(make_all)
    [store] = stores(project)
    assert len(list(store.rglob("*.pack"))) == 1
    for clone in clones:
        clone.run("git fsck; test -e README.md")


def before_git(project, command, script):
    """Run a script, once, before that command of git's."""
    saboteur = Saboteur(project.owner, program("git"))
    done = project.owner.folder / "done"
    saboteur.order.write_text(
        f'case "$*" in *" {command} "*) [ -e {done} ] || {{ : > {done}; {script}; }};; esac\n'
        "victim=0"
    )
    return done


@pytest.mark.parametrize(
    "last_words", ["", "echo 'fatal: packfile cannot be accessed' >&2; exit 9"]
)
def test_a_gc_in_the_middle_of_a_copy_loses_no_object(project, last_words):
    gc = f"env -u GIT_OBJECT_DIRECTORY {program('git')} -C {project.path} gc -q --prune=now"
    done = before_git(project, "pack-objects", f"{gc}; {last_words or ':'}")
    project.start().run("git fsck; git show HEAD")
    assert done.exists()


def test_a_copy_that_was_killed_is_made_by_the_next_clone(project):
    before_git(project, "pack-objects", "kill -9 $$")
    clone = project.plan()
    with pytest.raises(GitError):
        clone.make()
    left = clone.ws.side_and_store()[1].folder / "drafts/left-by-a-killed-runner"
    left.mkdir(parents=True)
    project.start().run("git fsck; git show HEAD")
    assert not left.exists()


@pytest.mark.parametrize("lost", ["stores", "stores/*/shown/*/objects/pack"])
def test_a_store_that_was_deleted_is_filled_again(project, lost):
    clone = project.start()
    clone.run("echo 1 > a")
    shutil.rmtree(next(project.owner.home.root.glob(lost)))
    clone.save()
    assert clone.saved("a") == "1"


@pytest.mark.usefixtures("with_lfs", "in_each_mode")
def test_work_is_saved_after_the_home_has_moved(project):
    add_submodule(project)
    clone = project.start()
    clone.run("echo 1 > a")
    old = project.owner.home.root
    new = old.rename(old.with_name("a 'new' \"home\""))

    def moved(value, *names):
        paths = {name: new / getattr(value, name).relative_to(old) for name in names}
        return attrs.evolve(value, **paths)

    ws = moved(clone.ws, "side", "store", "scratch")
    policy = moved(ws.policy, "workspace", "hidden", "storage", "cache")
    clone.ws = attrs.evolve(ws, policy=attrs.evolve(policy, shown=[ws.side, ws.store]))
    assert clone.save().unsaved is None
    assert clone.saved("a") == "1"
    assert clone.run("rm old.bin; git checkout -q old.bin; cat old.bin") == "old content"


def test_a_repository_on_another_file_system_works(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert Path(folder).stat().st_dev != project.path.stat().st_dev
        elsewhere = project.at(shutil.copytree(project.path, Path(folder, "project")))
        assert elsewhere.finish("git fsck; echo 1 > a").saved("a") == "1"


def test_history_that_a_shallow_repository_gains_comes_too(project):
    project.commit({"README.md": "New"})
    project = project.copy("--depth=1")
    clone = project.start()
    project.git("fetch", "-q", "--unshallow")
    clone.refresh()
    assert clone.run("git fsck; git show HEAD^:README.md") == "A project."


def test_files_that_a_partial_repository_gains_come_too(project):
    project.commit({"README.md": "New"})
    project.git("config", "uploadpack.allowFilter", "true")
    project = project.copy("--filter=blob:none")
    clone = project.start()
    project.git("show", "HEAD^:README.md")
    clone.refresh()
    assert clone.run("git fsck; git show HEAD^:README.md") == "A project."


@pytest.mark.usefixtures("with_lfs")
def test_lfs_content_that_the_owner_fetches_or_repairs_later_comes_too(project):
    [content] = files_in(project.path / ".git/lfs/objects")
    content.chmod(0o600)
    content.write_text("OLD CONTENT")
    clone = project.start()
    assert clone.run("cat old.bin").startswith("version https://")
    content.write_text("old content")
    clone.refresh()
    assert clone.run("rm old.bin; git checkout -q old.bin; cat old.bin") == "old content"


def as_made_by_0_2_0(clone):
    """Hard links to all that the owner has, and no store."""
    for inside in ("", *clone.ws.submodules):
        side = clone.ws.side_of(inside)
        owners = trio.run(clone.ws.owner(inside).common_folder)
        shutil.rmtree(side / "objects")
        (side / "notes/shed").unlink()
        for name in ("objects", "lfs/objects"):
            if (owners / name).exists():
                shutil.copytree(owners / name, side / name, copy_function=os.link)
    shutil.rmtree(clone.ws.store.parent.parent)
    shutil.rmtree(clone.path / ".git/lfs", ignore_errors=True)
    if (content := clone.ws.side / "lfs/objects").exists():
        used = hashlib.sha256(b"old content").hexdigest()[:2]
        shutil.copytree(
            content / used, clone.path / ".git/lfs/objects" / used, copy_function=os.link
        )


# Work that a branch, a stash, the index and a merge's own stash hold.
WORK = f"""
git switch -qc aside; echo aside > a; {COMMIT} Aside; git switch -q -
echo stashed > b; git stash -qu
echo put-aside > README.md; git merge -q --no-ff --no-commit --autostash aside
echo staged > c; git add c; rm c
"""
SHOW_WORK = "git show aside:a stash^3:b :c MERGE_AUTOSTASH:README.md; git fsck --no-dangling"


@pytest.mark.usefixtures("with_lfs", "in_each_mode")
def test_a_workspace_of_0_2_0_keeps_its_work_and_loses_its_links(project):
    add_submodule(project)
    hide_secrets(project)
    stash_a_secret(project, "key.bin")
    project.git("switch", "-qc", "short-lived")
    project.commit({"rare": "only here", "rare.bin": "rare content"})
    clone = project.start()
    as_made_by_0_2_0(clone)
    clone.run(WORK)
    assert SECRET in clone.run("git cat-file --batch-all-objects --batch")
    project.git("switch", "-q", "main")
    project.git("branch", "-D", "short-lived")
    forget(project)

    clone.refresh()
    assert inodes(project.path).isdisjoint(inodes(project.owner.home.root))
    assert SECRET not in readable(clone) + readable(clone, "library")
    assert clone.run(SHOW_WORK).split() == ["aside", "stashed", "staged", "put-aside"]
    restore = "rm -r rare* .git/lfs library/pinned; git checkout -q HEAD -- rare rare.bin"
    seen = clone.run(f"{restore}; git -C library checkout -q .; cat rare rare.bin library/pinned")
    assert seen == "only hererare contenton no branch"


@pytest.mark.parametrize("gone", ["workspace's .git", "owner's submodule"])
def test_the_links_go_even_where_a_repository_is_gone(project, gone):
    add_submodule(project)
    stash_a_secret(project)
    clone = project.start()
    as_made_by_0_2_0(clone)
    if gone == "owner's submodule":
        project.git("submodule", "deinit", "-q", "-f", "library")
    else:
        shutil.rmtree(clone.path / ".git")
    clone.save()
    assert inodes(project.path).isdisjoint(inodes(project.owner.home.root))
    assert SECRET not in readable(clone) + readable(clone, "library")
    assert clone.run("git -C library show HEAD:pinned") == "on no branch"


@pytest.mark.usefixtures("in_each_mode")
def test_a_workspace_of_0_1_0_keeps_its_work_and_loses_the_rest(project):
    hide_secrets(project)
    project.git("repack", "-dq")
    clone = project.plan()
    project.git("clone", "-q", "--no-hardlinks", "--template=", project.path, clone.path)
    (clone.path / ".git/commondir").write_text("./\n")
    clone.change(layout=Layout())
    for key, value in {"user.name": "Owner", "user.email": "owner@example.com"}.items():
        project.owner.git(clone.path, "config", key, value)
    clone.run(WORK)
    assert SECRET in clone.run("git cat-file --batch-all-objects --batch")
    clone.refresh()
    assert SECRET not in readable(clone)
    assert clone.run(SHOW_WORK).split() == ["aside", "stashed", "staged", "put-aside"]


def test_taking_the_links_away_may_be_cut_short_anywhere(project):
    stash_a_secret(project)
    project.git("switch", "-q", "--detach")
    project.commit({"rare": "only here"})
    clone = project.start()
    as_made_by_0_2_0(clone)
    project.git("switch", "-q", "main")
    forget(project)
    saboteur = Saboteur(project.owner, program("git"))
    for victim in range(5, 16):
        saboteur.arm(victim, "kill -9 $$")
        with contextlib.suppress(GitError):
            clone.refresh()
        saboteur.arm(0, ":")
        assert clone.run("git show HEAD:rare") == "only here"
    clone.refresh()
    assert SECRET not in readable(clone)
