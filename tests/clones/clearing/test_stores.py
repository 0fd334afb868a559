"""A repository's store lasts as long as a workspace uses it, and no longer."""

import os
import shutil


def stores(own_node):
    return list(own_node.owner.home.root.glob("stores/*/shown"))


def test_it_goes_when_the_last_clone_is_archived(own_node):
    first = own_node.finish("run: echo 1 > a")
    second = own_node.finish("run: echo 2 > a")
    own_node.call("archive", id=first["id"])
    assert len(stores(own_node)) == 1
    own_node.call("archive", id=second["id"])
    assert stores(own_node) == []


def test_it_goes_after_a_removal_that_was_cut_short(own_node):
    clone = own_node.finish("run: echo 1 > a")
    with own_node.store.editing(clone["id"]) as record:
        record.work.forget_workspace()
    shutil.rmtree(own_node.workspace(clone["id"]))
    own_node.at(clone["updated_at"])
    own_node.clock.advance(days=7)
    own_node.tidy()
    assert stores(own_node) == []


def test_what_a_killed_trial_and_an_earlier_release_left_goes(own_node):
    home = own_node.owner.home
    trial = home.scratch / "trial-abcdefgh"
    copies = home.repository_folder("/old") / "objects"
    for folder in (trial, copies, home.workspace("abcdefgh"), home.store_users):
        folder.mkdir(parents=True)
    (home.root / "stores/key/shown").mkdir(parents=True)
    home.store("abcdefgh").symlink_to("../key/shown")
    own_node.tidy()
    assert len(stores(own_node)) == 1
    assert not copies.exists()

    os.utime(trial, (0, 0))
    own_node.tidy()
    assert stores(own_node) == []
    assert not home.workspace("abcdefgh").exists()
