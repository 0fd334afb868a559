"""What the target of a move does with a bundle, whatever the other machine put in it."""

import contextlib
import errno
import io
import json
import tarfile

import attrs
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub import workspaces
from shadowclone_hub.base.data import Malformed
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.model.bundles import Offer, Origin
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.node import bundle_file
from shadowclone_hub.node.operations import transfers

MANIFEST = "manifest.json"
GIT_BUNDLE = "work.bundle"


class Target:
    """A node that is both ends of a move. Its clones get no slot."""

    def __init__(self, own_node, task="run: echo 1 > a"):
        self.own_node = own_node
        self.node = own_node.node
        self.ticket = "0"
        self.source = own_node.finish(task)["id"]
        own_node.wait_for_runners()
        own_node.configure(max_clones=0, daily_clones=1000)
        origin = self.expect()
        with trio.run(self.node.give, origin, self.wanted()).file as file:
            self.bundle = file.read()
        with tarfile.open(fileobj=io.BytesIO(self.bundle)) as archive:
            self.files = {member.name: archive.extractfile(member).read() for member in archive}

    def expect(self):
        self.ticket = str(int(self.ticket) + 1)
        origin = Origin(ticket=self.ticket, node="other", id=self.source, unfinished=False)
        call = self.own_node.parse("start", task=f"Move {self.ticket}", **{"from": self.source})
        self.id = trio.run(self.node.start_from, call, "the test", origin).clone.id
        return origin

    def wanted(self):
        return trio.run(self.node.wanted, self.ticket)

    def store(self, data, **claims):
        """Whether the bundle was unpacked."""

        async def content():
            yield data

        async def take():
            async with contextlib.aclosing(content()) as chunks:
                return await self.node.take(self.ticket, attrs.evolve(offer, **claims), chunks)

        offer = Offer(offset=0, size=len(data), digest=digest_of(data))
        return trio.run(take)

    def take(self, data, **claims):
        """The refusal's words, or None if the clone has its work."""
        try:
            self.store(data, **claims)
        except Refusal as refusal:
            assert self.node.awaited() == [self.ticket]
            return str(refusal)
        assert self.node.awaited() == []
        assert "+1" in self.own_node.text(self.id, "diff")
        self.expect()
        return None

    def packed(self, *more, **fields):
        """The real bundle, with more members and other fields in its manifest."""
        manifest = json.dumps(json.loads(self.files[MANIFEST]) | fields).encode()
        return archive_of(*(self.files | {MANIFEST: manifest}).items(), *more)


def digest_of(data):
    try:
        return bundle_file.digest_of(io.BufferedReader(io.BytesIO(data)))
    except (tarfile.TarError, Malformed, ValueError):
        return "none"


def archive_of(*members):
    """Each is a name and its content, or a name, a symlink's target and a type."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content, *kind in members:
            member = tarfile.TarInfo(name)
            if kind:
                member.type = kind[0]
                member.linkname = content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


@pytest.fixture
def target(own_node):
    return Target(own_node)


def test_only_plain_files_of_the_expected_names_are_written(target, tmp_path):
    names = ["escaped", "../escaped", "../../escaped", f"{tmp_path}/escaped", MANIFEST]
    inside = ["", ".", "..", "../escaped", "../../escaped", "a/escaped", "escaped\n", "x" * 300]
    members = [(name, b"1") for name in (*names, *(f"conversation/{name}" for name in inside))]
    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE, tarfile.FIFOTYPE):
        members.append(("conversation/escaped", MANIFEST, kind))
    for member in members:
        assert "damaged" in target.take(target.packed(member)), member
        for folder in (tmp_path, target.own_node.owner.home.scratch):
            assert list(folder.rglob("escaped*")) == []
    assert target.take(target.packed(("conversation/history.jsonl", b"1"))) is None


def test_a_damaged_bundle_is_refused_in_words(target):
    assert "damaged" in target.take(target.bundle, digest="0" * 64)
    for bundle in (
        *(archive_of(member) for member in target.files.items()),
        archive_of(*reversed(target.files.items())),
        archive_of((GIT_BUNDLE, target.files[GIT_BUNDLE]), (MANIFEST, b"[" * 100_000)),
        archive_of((GIT_BUNDLE, target.files[GIT_BUNDLE][:-1]), (MANIFEST, target.files[MANIFEST])),
        target.packed(commit="--all"),
        target.packed(commit="1" * 40),
        target.packed(base=None),
        target.packed(conversation="../other"),
        target.packed(recap="x" * 2**20),
    ):
        assert "damaged" in target.take(bundle)
    assert "--mode sandboxed" in target.take(target.packed(from_fork=True))
    assert target.take(target.packed(recap="\ud800\0")) is None

    @settings(max_examples=30)
    @given(st.integers(0, len(target.bundle.rstrip(b"\0"))), st.binary(max_size=8), st.booleans())
    def spoil(at, noise, cut):
        rest = b"" if cut else target.bundle[at + len(noise) :]
        refusal = target.take(target.bundle[:at] + noise + rest)
        assert refusal is None or "damaged" in refusal

    spoil()


def test_a_bundle_may_reach_its_limits_and_not_pass_them(target, monkeypatch):
    bare = len(json.dumps(json.loads(target.files[MANIFEST]) | {"recap": ""}))
    assert "damaged" in target.take(target.packed(recap="x" * (2**20 - bare + 1)))
    assert target.take(target.packed(recap="x" * (2**20 - bare))) is None
    monkeypatch.setattr(bundle_file, "_MOST_MEMBERS", 3)
    files = [(f"conversation/{name}", b"") for name in "ab"]
    assert "damaged" in target.take(target.packed(*files))
    assert target.take(target.packed(files[0])) is None


def test_the_source_refuses_to_pack_more_than_the_limit(target, monkeypatch):
    monkeypatch.setattr(bundle_file, "MOST_BUNDLE_BYTES", len(target.bundle) - 1)

    with pytest.raises(Refusal) as refused:
        trio.run(target.node.give, target.expect(), target.wanted())

    assert refused.value.code == Code.LIMIT
    assert len(list(target.own_node.owner.home.scratch.glob("*/bundle.tar"))) == 1  # the first


def test_only_the_owner_can_read_a_packed_bundle(target):
    (bundle,) = target.own_node.owner.home.scratch.glob("*/bundle.tar")
    assert bundle.stat().st_mode & 0o077 == 0


def test_a_transfer_that_was_cut_off_after_its_bundle_was_opened_goes_on(target, monkeypatch):
    async def fail(*_, **__):
        raise StorageError("The disk is busy.")

    with monkeypatch.context() as patch:
        patch.setattr(workspaces, "unbundle", fail)
        with pytest.raises(StorageError):
            target.store(target.bundle)
    offset = target.wanted().offset
    whole = {"size": len(target.bundle), "digest": digest_of(target.bundle)}

    assert offset > 0
    assert target.take(target.bundle[offset:], offset=offset, **whole) is None


def test_a_write_that_fails_halfway_is_not_made_again(target, monkeypatch):
    class FullOnce(io.FileIO):
        has_failed = False

        def write(self, data):
            if self.has_failed:
                return super().write(data)
            if self.tell() < 150:
                return super().write(data[: 150 - self.tell()])
            self.has_failed = True
            raise OSError(errno.ENOSPC, "No space left on device")

    def open_on_that_disk(path, mode, buffering=1, opener=None):
        return io.BufferedWriter(FullOnce(path, mode, opener=opener), buffering)

    async def content():
        for start in range(0, len(target.bundle), 100):
            yield target.bundle[start : start + 100]

    async def take():
        async with contextlib.aclosing(content()) as parts:
            await target.node.take(target.ticket, Offer(offset=0, **whole), parts)

    whole = {"size": len(target.bundle), "digest": digest_of(target.bundle)}
    with monkeypatch.context() as patch:
        patch.setattr(transfers, "open", open_on_that_disk, raising=False)
        patch.setattr(transfers, "_WRITE_BYTES", 800)
        with pytest.raises(OSError, match="No space"):
            trio.run(take)

    offset = target.wanted().offset
    assert 150 <= offset < len(target.bundle)
    assert target.take(target.bundle[offset:], offset=offset, **whole) is None


def test_only_bytes_that_follow_the_stored_ones_are_added(target):
    whole = {"size": len(target.bundle), "digest": digest_of(target.bundle)}
    assert not target.store(b"another bundle", size=100)
    assert not target.store(target.bundle[:10], **whole)
    assert not target.store(target.bundle[20:], offset=20, **whole)

    assert target.wanted().offset == 10
    assert target.take(target.bundle[10:], offset=10, **whole) is None


def test_a_bundle_names_the_secrets_that_it_holds_and_no_others(own_node):
    own_node.owner.env |= {"USED_TOKEN": "written-into-a", "SPARE_TOKEN": "never-used"}
    own_node.register(env=("USED_TOKEN", "SPARE_TOKEN"))
    target = Target(own_node, "run: echo 1 $USED_TOKEN > a")
    assert json.loads(target.files[MANIFEST])["secrets"] == ["written-into-a"]
    assert b"never-used" not in target.bundle

    arrived = target.id
    assert target.take(target.packed(secrets=["only-known-there"])) is None
    assert "only-known-there" in own_node.context.secrets_of(arrived)
