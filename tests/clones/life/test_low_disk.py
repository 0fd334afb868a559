"""When the disk runs low, only a clone that is filling it is stopped."""

import pytest
import trio

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.runner import filling
from tests.support.programs import program
from tests.support.puppet import HOLD
from tests.support.waiting import until

MB = 10**6
SLOWLY = "while :; do head -c 1000000 /dev/zero; sleep 0.01; done"


class SmallDisk:
    """A hub whose home is on a disk with about 140 MB free."""

    def __init__(self, own_node):
        self.own_node = own_node
        own_node.db.close()
        _, self.inside = own_node.owner.serve_on_small_disk("145m")

    def clone(self, *arguments):
        return self.own_node.owner.json("clone", *arguments)["clone"]

    def start(self, task):
        return self.clone("start", task)["id"]

    def start_held(self, then="true"):
        id = self.start(f"run: echo 1 > before\n{HOLD}; {then}")
        until((self.inside / f"work/{id}/holding").exists)
        return id

    def let_go(self, id):
        (self.inside / f"work/{id}/go").touch()

    def ended(self, id):
        return self.clone("show", id, "--wait", 60)

    def require_stopped(self, id):
        clone = self.ended(id)
        assert clone["state"] == "stopped", clone["reason"]
        assert "`archive` with `discard`" in clone["reason"]
        return clone

    def require_it_goes_on(self, id):
        assert self.clone("show", id)["state"] == "working"
        self.let_go(id)
        clone = self.ended(id)
        assert clone["state"] == "done", clone["reason"]
        assert self.own_node.saved(clone, "after") == "2"


@pytest.mark.programs
@pytest.mark.parametrize(
    ("mode", "fill"),
    [
        (Mode.ASK, "cat /dev/zero > junk"),  # all of it between two looks, and its turn ends
        (Mode.ASK, "for n in $(seq 99); do head -c 2000000 /dev/urandom > junk$n; done"),
        (Mode.UNRESTRICTED, f"{SLOWLY} > ../../outside"),
        (Mode.SANDBOXED, "fallocate -l 100M ~/junk; sleep 1000"),
        (Mode.SANDBOXED, f"exec > /tmp/junk; rm /tmp/junk; {SLOWLY}"),
    ],
)
def test_only_the_clone_that_fills_the_disk_is_stopped(own_node, mode, fill):
    program("bwrap")
    own_node.register(mode=mode)
    disk = SmallDisk(own_node)
    other = disk.start_held("echo 2 > after")
    filler = disk.start_held(fill)
    disk.let_go(filler)
    assert own_node.saved(disk.require_stopped(filler), "before") == "1"
    disk.require_it_goes_on(other)


@pytest.mark.programs
def test_a_setup_and_a_check_that_fill_it_together_are_both_stopped(own_node):
    fill = f"touch holding; while [ ! -e go ]; do sleep 0.05; done; {SLOWLY} > junk"
    own_node.register(check=fill)
    disk = SmallDisk(own_node)
    checking = disk.start("run: echo 1 > a")
    until((disk.inside / f"work/{checking}/holding").exists)
    own_node.owner.run("repo", "add", own_node.repository, "--setup", fill)
    setting_up = disk.start("say: Hello")
    until((disk.inside / f"work/{setting_up}/holding").exists)
    for id in (checking, setting_up):
        disk.let_go(id)
    for id in (checking, setting_up):
        disk.require_stopped(id)


@pytest.mark.programs
def test_a_disk_that_another_program_fills_stops_no_clone(own_node):
    disk = SmallDisk(own_node)
    saving = disk.start_held("echo 2 > after")
    failing = disk.start_held("true\nfail: No space")
    with pytest.raises(OSError, match="No space"):
        (disk.inside / "junk").write_bytes(bytes(150 * MB))
    (disk.inside / f"work/{failing}/go").touch()
    clone = disk.ended(failing)
    assert "Something else had filled" in clone["reason"]
    assert clone["resume_at"]
    disk.require_it_goes_on(saving)


@pytest.mark.programs
def test_discarding_the_filler_makes_room_for_a_queued_clone(own_node):
    own_node.configure(max_clones=1)
    disk = SmallDisk(own_node)
    filler = disk.start_held("cat /dev/zero > junk; sleep 1000")
    queued = disk.start("run: echo 2 > after")
    disk.let_go(filler)
    disk.require_stopped(filler)
    with pytest.raises(OSError, match="No space"):  # the last byte, too
        (disk.inside / f"work/{filler}/more").write_bytes(bytes(150 * MB))
    assert disk.clone("show", queued)["state"] == "queued"

    discard = ("archive", filler, "--discard")
    token = own_node.owner.json("clone", *discard, exits=1)["error"]["confirm"]
    assert disk.clone(*discard, "--confirm", token)["branch"] is None
    assert own_node.saved(disk.ended(queued), "after") == "2"


@pytest.fixture
def looks(owner, monkeypatch):
    """Judges a clone on a made-up disk. A look is (MB that are free, MB in its one file)."""
    owner.home.workspace("a").mkdir(parents=True)
    file = owner.home.workspace("a") / "file"

    async def look_at(steps):
        judge = filling.Filling(owner.home, "a", writes_anywhere=False)
        verdicts = []
        for free, held in steps:
            monkeypatch.setattr(filling, "free_bytes", lambda _, free=free: free * MB)
            with file.open("ab") as growing:
                growing.write(b"x" * (held * MB - growing.tell()))
            verdicts.append(await judge.is_to_blame())
        return verdicts

    return lambda *steps: trio.run(look_at, steps)


def test_what_a_clone_took_earlier_does_not_count(looks):
    assert not any(looks((400, 0), (280, 40), (99, 41), (1, 42)))


def test_a_small_share_of_a_great_fall_does_not_count(looks):
    assert not any(looks((900, 0), (50, 20), (20, 20)))


def test_what_it_takes_of_a_low_disk_adds_up_to_the_limit(looks):
    assert looks((90, 0), (80, 8), (70, 15), (60, 17)) == [False, False, False, True]


def test_files_are_counted_only_when_a_nearly_full_disk_has_moved_far(looks, monkeypatch):
    walks = []
    monkeypatch.setattr(filling, "_files_in", lambda folders: walks.append(folders) or ())
    looks(*((free, 0) for free in (90_000, 20_000, 5000, 4900, 4000, 99, 98, 97, 95)))
    assert len(walks) == 2


@pytest.mark.parametrize(
    ("free", "held", "is_to_blame"),
    [(115, 15, False), (115, 16, True), (259, 20, True), (260, 20, False)],
)
def test_it_is_to_blame_from_16_mb_and_an_eighth_of_the_fall(looks, free, held, is_to_blame):
    assert looks((free, 0), (99, held))[-1] == is_to_blame
