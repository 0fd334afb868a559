"""Work on its way to a clone, from the desk or from another machine."""

import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git import trust
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.workspaces import bundles
from tests.workspaces.clone import COMMIT


def snapshot(project, checkout=None):
    return project.ask(workspaces.checkout_snapshot, checkout or project.path)


def test_a_desk_snapshot_has_the_uncommitted_changes_and_changes_nothing(project):
    head = project.commit({".gitignore": "*.log\n", "gone": "x", "folder/a": "x"})
    assert snapshot(project) == head
    project.write({"README.md": "edited", "new": "x", "a.log": "x", "b.log": "x"})
    (project.path / "gone").unlink()
    project.git("add", "-f", "b.log")
    project.git("init", "-q", "nested")
    before = (project.git("status", "--porcelain"), project.git("for-each-ref"))
    index = (project.path / ".git/index").read_bytes()
    commit = snapshot(project, project.path / "folder")
    assert project.git("diff", "--name-status", "--no-renames", head, commit).split() == [
        *("M", "README.md", "A", "b.log", "D", "gone", "A", "new")
    ]
    assert "nested/" in project.git("log", "-1", commit)
    assert (project.path / ".git/index").read_bytes() == index
    assert (project.git("status", "--porcelain"), project.git("for-each-ref")) == before

    worktree = project.at(project.owner.user_home / "worktree")
    project.git("worktree", "add", "-q", worktree.path)
    worktree.write({"there": "x"})
    assert project.git("diff", "--name-only", head, snapshot(project, worktree.path)) == "there"
    with pytest.raises(Refusal, match="no checkout of"):
        snapshot(project, project.copy().path)


@pytest.mark.usefixtures("with_git_crypt")
@pytest.mark.parametrize("locked", [False, True])
def test_a_desk_snapshot_holds_no_secret_in_clear(project, locked):
    if locked:
        project.git("crypt", "lock")
    project.write({"secrets/new": "hunter2"})
    commit = snapshot(project)
    assert "hunter2" not in project.git("cat-file", "--batch", "--batch-all-objects")
    if locked:
        assert "(secrets/new)" in project.git("log", "-1", commit)
    else:
        assert project.git("cat-file", "--filters", f"{commit}:secrets/new") == "hunter2"


def pack(source, target, commits):
    file = source.owner.folder / "bundle"
    with file.open("wb") as sink:
        source.ask(workspaces.bundle, commits, target.ask(workspaces.haves), sink)
    return file


def unpack(target, file, commits, fork=False):
    target.ask(workspaces.unbundle, file, commits, offset=0, clone_id="arrival", fork=fork)


@pytest.mark.usefixtures("with_lfs", "with_git_crypt")
def test_work_travels_with_its_lfs_content_and_its_secrets_encrypted(project):
    project.write({".gitattributes": "*.bin filter=lfs\nsecrets/** filter=git-crypt\n"})
    shared = project.commit({"history": random.Random(0).randbytes(100_000)})
    other = project.copy()
    other.commit({"ahead": "x"})
    other.git("remote", "remove", "origin")
    project.commit({"unpushed": "x"})
    clone = project.finish(f"printf content > new.bin; {COMMIT} LFS; echo hunter2 > secrets/new")
    commits = [clone.ws.base.commit, work := clone.ws.ledger.saved]
    file = pack(project, other, commits)
    assert file.stat().st_size < 5000
    for _ in range(2):
        unpack(other, file, commits, fork=True)
    other.git("gc", "-q", "--prune=now")
    assert other.ask(trust.owners_commit, work) == shared
    assert other.ask(trust.is_from_a_fork, work)
    assert "hunter2" not in other.git("cat-file", "--batch", "--batch-all-objects")
    assert other.start(work).run("cat new.bin") == "content"


def test_work_that_the_other_side_already_has_travels_too(project):
    commits = [project.git("rev-parse", "HEAD")]
    other = project.copy("--depth=1")
    unpack(other, pack(project, other, commits), commits)
    assert other.ask(trust.owners_commit, commits[0]) == commits[0]


def test_repositories_that_share_no_history_are_refused(project):
    stranger = project.at(project.owner.repository("stranger", {"other": "x"}))
    head = project.git("rev-parse", "HEAD")
    with pytest.raises(Refusal, match="share no history"):
        pack(project, stranger, [head])
    with pytest.raises(Refusal, match="no commit"):
        project.ask(workspaces.bundle, [head], ["--all"], io.BytesIO())


def test_the_limit_of_a_bundle_at_and_just_past(project, monkeypatch):
    other = project.copy()
    commits = [project.commit({"data": random.Random(0).randbytes(300_000)})]
    size = pack(project, other, commits).stat().st_size
    monkeypatch.setattr(bundles, "MOST_BUNDLE_BYTES", size)
    unpack(other, file := pack(project, other, commits), commits)
    other.ask(trust.release, "arrival")
    monkeypatch.setattr(bundles, "MOST_BUNDLE_BYTES", size - 1)
    for step in (lambda: unpack(other, file, commits), lambda: pack(project, other, commits)):
        with pytest.raises(Refusal, match="The work is over"):
            step()


def test_a_damaged_bundle_is_refused_and_leaves_no_ref(project):
    other = project.copy()
    commits = [project.commit({"a": "x" * 100})]
    whole = pack(project, other, commits).read_bytes()
    file = project.owner.folder / "damaged"
    lfs_line = f"lfs {'0' * 64} 3\nabc".encode()
    place = st.integers(0, len(whole) - 1)

    @settings(max_examples=40)
    @given(
        place.map(lambda end: whole[:end])
        | place.map(lambda at: whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        | st.sampled_from([lfs_line, b"lfs ../x 1\n", b"x" * 200]).map(lambda bad: bad + whole)
    )
    def refused(data):
        file.write_bytes(data)
        with pytest.raises(OwnerError, match="damaged"):
            unpack(other, file, commits)

    refused()
    file.write_bytes(whole)
    with pytest.raises(Refusal, match="damaged"):
        unpack(other, file, [*commits, "1" * 40])
    assert "shadowclone" not in other.git("for-each-ref")
