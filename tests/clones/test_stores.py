"""A repository's store lasts as long as a workspace uses it, and no longer."""

import os
import shutil


def stores(desk):
    return list(desk.owner.home.root.glob("stores/*/shown"))


def test_it_goes_when_the_last_clone_is_archived(desk):
    first, second = desk.finish("run: echo 1 > a"), desk.finish("run: echo 2 > a")
    desk.call("archive", id=first["id"])
    assert len(stores(desk)) == 1
    desk.call("archive", id=second["id"])
    assert stores(desk) == []


def test_it_goes_after_a_removal_that_was_cut_short(desk):
    clone = desk.finish("run: echo 1 > a")
    desk.site.store.update(clone["id"], workspace=None)
    shutil.rmtree(desk.workspace(clone["id"]))
    desk.at(clone["updated_at"])
    desk.clock.advance(days=7)
    desk.tidy()
    assert stores(desk) == []


def test_what_a_killed_trial_and_an_earlier_release_left_goes(desk):
    home = desk.owner.home
    trial, copies = home.scratch / "trial-abcdefgh", home.repository_folder("/old") / "objects"
    for folder in (trial, copies, home.workspace("abcdefgh"), home.store_users):
        folder.mkdir(parents=True)
    (home.root / "stores/key/shown").mkdir(parents=True)
    home.store("abcdefgh").symlink_to("../key/shown")
    desk.tidy()
    assert len(stores(desk)) == 1
    assert not copies.exists()

    os.utime(trial, (0, 0))
    desk.tidy()
    assert stores(desk) == []
    assert not home.workspace("abcdefgh").exists()
