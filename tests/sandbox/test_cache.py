"""The lasting home, and what one setup leaves for the next."""

import shutil

import pytest
import trio

from shadowclone_hub.base.copying import SPARE_BYTES
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.sandbox import cache, open_setup
from tests.sandbox.machine import sh

FILES = "cd; find . -xdev -name .config -prune -o ! -type d -print | sort"


async def test_a_later_setup_has_what_earlier_ones_fetched_and_nothing_of_an_agents(machine):
    fetch = "cd; mkdir -p .m2/lib; echo jar > .m2/lib/a; ln -s lib .m2/link; chmod -R a-w .m2/lib"
    await machine.setup(f"{fetch}; echo token > .npmrc; mkfifo pipe")
    tamper = "cd; cat .npmrc .m2/link/a; chmod -R u+w .m2; echo bad >> .m2/lib/a; touch .m2/planted"
    assert await machine.turn(tamper) == "token\njar"
    for clone in ("second", "first"):
        seen = await machine.setup(f"{FILES}; cat .m2/link/a; [ ! -w .m2/lib/a ]", clone)
        assert seen.split() == ["./.m2/lib/a", "./.m2/link", "jar"]
    assert await machine.setup(FILES, "third", cache=machine.hub / "caches/other") == ""


async def test_setups_that_overlap_both_feed_the_cache_and_a_failed_one_does_not(machine):
    await machine.setup("cd; mkdir -p c/was-folder; touch c/was-folder/x c/was-file; echo 1 > c/v")
    async with open_setup(machine.policy("slow")) as slow:
        await sh(slow, "cd ~/c; touch slow; rm -r was-*; touch was-folder; mkdir was-file")
        await machine.setup("cd ~/c; touch quick", "quick")
        await sh(slow, "cd ~/c; touch was-file/y; echo 22 > v")
    with pytest.raises(AssertionError):
        await machine.setup("touch ~/c/half; false", "failing")
    assert (await machine.setup(f"{FILES}; cat c/v", "last")).split() == [
        *("./c/quick", "./c/slow", "./c/v", "./c/was-file/y", "./c/was-folder", "22")
    ]


async def test_a_symlink_that_a_setup_leaves_is_never_followed(machine):
    machine.write({"private/key": "secret"})
    await machine.setup(f"ln -s {machine.home}/private ~/.cache")
    await machine.setup("rm ~/.cache; mkdir ~/.cache; touch ~/.cache/new", "second")
    assert await machine.setup(FILES, "third") == "./.cache/new"
    assert [path.name for path in (machine.home / "private").iterdir()] == ["key"]


async def test_a_cache_at_its_limit_is_kept_and_a_larger_one_starts_again(machine, monkeypatch):
    monkeypatch.setattr(cache, "MOST_CACHE_BYTES", 1000)
    notes = []
    await machine.setup("head -c 1000 /dev/zero > ~/a", note=notes.append)
    assert await machine.setup(f"{FILES}; mv a b", "second", note=notes.append) == "./a"
    assert await machine.setup(f"{FILES}; echo > c", "third", note=notes.append) == "./b"
    assert ["grown past" in note for note in notes] == [True]
    assert await machine.setup(FILES, "fourth") == ""


async def test_no_copy_fills_the_disk(machine, monkeypatch):
    await machine.setup("echo 1 > ~/a")
    usage = shutil.disk_usage(machine.home)
    notes = []
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=SPARE_BYTES + 2))
    assert await machine.setup("cat ~/a", "second", note=notes.append) == "1"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=SPARE_BYTES + 1))
    assert await machine.setup(f"{FILES}; echo 2 > b", "third", note=notes.append) == ""
    assert ["disk free" in note for note in notes] == [True, True]


async def test_a_setup_that_waits_for_the_cache_can_be_stopped_and_gives_up(machine, monkeypatch):
    await machine.setup("touch ~/a")
    with FileLock.take(machine.policy().cache / "lock"):
        with trio.move_on_after(0.1) as stopped:
            await machine.setup("touch ran", "second")
        assert stopped.cancelled_caught
        monkeypatch.setattr(cache, "_LOCK_SECONDS", 0)
        notes = []
        assert await machine.setup(FILES, "second", note=notes.append) == ""
    assert "another clone is still copying" in notes[0]


async def test_what_a_killed_runner_left_in_the_cache_does_no_harm(machine):
    machine.write({"draft/half": "", "old/stale": ""}, machine.policy().cache)
    await machine.setup("touch ~/a")
    assert await machine.setup(FILES, "second") == "./a"
    assert {path.name for path in machine.policy().cache.iterdir()} == {"home", "lock"}
