"""A URL's copy is in a backup, and what it lacks is named: submodules and Git LFS."""

import os
import shutil
import subprocess
import threading

import pytest
import trio

from shadowclone_hub.git.own_copy import OwnCopy
from tests.support.own_node import OwnNode
from tests.support.puppet import set_up_puppet
from tests.support.warnings import warning_text


@pytest.fixture
def origin(owner):
    set_up_puppet(owner)
    return owner.repository()


def add(owner, origin):
    owner.set_up("repo", "add", f"file://{origin}", "--mode", "ask", "--agent", "puppet")


def finish(owner, task):
    node = OwnNode(owner)
    with node.db:
        clone = node.finish(task)
        node.wait_for_runners()
    return clone


@pytest.mark.parametrize("origin_is_gone", [False, True])
def test_a_clone_goes_on_in_a_new_home_from_a_backup(owner, origin, tmp_path, origin_is_gone):
    add(owner, origin)
    earlier = finish(owner, "run: touch work")
    owner.set_up("backup", tmp_path / "backup")

    shutil.rmtree(owner.home.work.resolve())
    shutil.rmtree(owner.home.root)
    if origin_is_gone:
        shutil.rmtree(origin)
    owner.run("restore", tmp_path / "backup")
    node = OwnNode(owner)
    with node.db:
        assert node.resume(earlier, "run: cp work more")["changes"]["files"] == 2
        node.wait_for_runners()


def test_a_branch_that_a_save_moves_meanwhile_is_in_the_bundle(owner, origin, tmp_path):
    commits = [owner.git(origin, "rev-parse", "HEAD"), owner.commit(origin, {"a": "1"})]
    owner.git(origin, "branch", "work")
    tags = "".join(f"{commits[0]} refs/tags/v{number}\n" for number in range(100))
    (origin / ".git/packed-refs").write_text(tags)  # so that git takes a while over the refs
    moves = "".join(f"start\nupdate refs/heads/work {commit}\ncommit\n" for commit in commits)
    is_over = threading.Event()

    def keep_moving():
        argv = ["git", "-C", origin, "update-ref", "--stdin"]
        while not is_over.is_set():
            subprocess.run(
                argv, input=moves * 200, text=True, stdout=subprocess.DEVNULL, check=True
            )

    mover = threading.Thread(target=keep_moving)
    mover.start()
    try:
        for _ in range(10):
            trio.run(OwnCopy(origin / ".git", os.environ).write_bundle, tmp_path / "bundle")
            assert "refs/heads/work" in owner.git(origin, "ls-remote", tmp_path / "bundle")
    finally:
        is_over.set()
        mover.join()


def test_a_restore_stands_if_the_url_does_not_answer(owner, origin, tmp_path):
    add(owner, origin)
    owner.run("backup", tmp_path / "backup")
    shutil.rmtree(owner.home.own_copies)
    shutil.rmtree(origin)
    assert f"repo add file://{origin}" in owner.run("restore", tmp_path / "backup").stderr


def test_a_submodule_is_named_with_a_step_that_a_copy_allows(owner, origin):
    head = owner.commit(origin, {".gitmodules": '[submodule "a"]\npath = lib\nurl = ../lib\n'})
    owner.git(origin, "update-index", "--add", "--cacheinfo", f"160000,{head},lib")
    owner.git(origin, "commit", "-qm", "Add a submodule")
    add(owner, origin)
    assert "--recurse-submodules" in warning_text(finish(owner, "run: touch work"), "workspace")


def test_git_lfs_that_comes_after_the_url_was_added_is_named(owner, origin):
    add(owner, origin)
    owner.commit(origin, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    assert warning_text(finish(owner, "run: touch work"), "workspace")
