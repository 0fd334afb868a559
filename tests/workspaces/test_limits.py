"""The backstops, each at its limit and past it. Those that an owner meets are tested by topic."""

import errno
import io

import pytest
from PIL import Image

from shadowclone_hub import workspaces
from shadowclone_hub.base import symlinks
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git import repository, trusted_files
from shadowclone_hub.git.command import GitError
from shadowclone_hub.git.trusted_files import trusted_copy
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.workspaces import (
    branch,
    bundles,
    comparing,
    included,
    leftovers,
)
from shadowclone_hub.workspaces.checkpoints import restoring
from shadowclone_hub.workspaces.differences import SNIFFED_BYTES
from shadowclone_hub.workspaces.views import changes, scale


def chain_of_links(folder, length):
    """The symlink named N takes N steps to the file named 0."""
    (folder / "0").write_text("end")
    for number in range(1, length + 1):
        (folder / str(number)).symlink_to(str(number - 1))


def test_symlinks_on_the_way_to_a_file(tmp_path):
    most = symlinks.MOST_SYMLINKS
    chain_of_links(tmp_path, most + 1)
    with symlinks.opened(tmp_path, str(most)) as descriptor:
        assert symlinks.first_bytes(descriptor, 3) == b"end"
    with (
        pytest.raises(OSError, match=f"Errno {errno.ELOOP}"),
        symlinks.opened(tmp_path, str(most + 1)),
    ):
        pass


def test_symlinks_that_a_trusted_copy_follows_and_that_it_names(project):
    most = symlinks.MOST_SYMLINKS
    copy = project.owner.folder / "copy"
    names = [f"link{number}" for number in range(trusted_files._MOST_NAMED + 1)]
    for name in names:
        (project.path / name).symlink_to("0")
    project.commit({})
    chain_of_links(project.path, most + 1)
    notes = project.ask(trusted_copy, "", [str(most), str(most + 1), *names], copy)
    assert [path.name for path in copy.iterdir()] == [str(most)]
    assert [note.split()[0] for note in notes] == names[:-1]


def test_names_for_a_branch(project):
    clone = project.plan()
    *taken, last = branch._names(clone.ws)
    start = clone.ws.base.commit
    work = project.commit({"a": "1"})
    refs = "".join(f"{start} refs/heads/{name}\n" for name in taken)
    (project.path / ".git/packed-refs").write_text(refs)
    assert clone.do(branch.set_branch, work) == last
    project.git("branch", "-f", last, start)
    with pytest.raises(GitError, match="Every name beside"):
        clone.do(branch.set_branch, work)


def test_commits_that_are_offered_as_shared_history(project, monkeypatch):
    monkeypatch.setattr(bundles, "_MOST_ANCESTORS", 2)
    monkeypatch.setattr(bundles, "_MOST_TIPS", 1)
    first = project.git("rev-parse", "HEAD")
    second = project.commit({"a": "1"})
    assert project.ask(workspaces.haves) == [second, first]
    third = project.commit({"a": "2"})
    assert project.ask(workspaces.haves) == [third, second]
    project.git("tag", "old", first)
    project.git("switch", "-q", "--orphan", "unborn")
    assert len(project.ask(workspaces.haves)) == 1


def test_how_far_a_squash_is_looked_for(project, monkeypatch):
    project.commit({"a": "".join(f"{number}\n" for number in range(9))})
    clone = project.finish("sed -i 1d a")
    project.commit({"a": (project.path / "a").read_text() + "before\n"})
    project.git("merge", "-q", "--squash", clone.branch)
    project.commit({})
    project.commit({"a": "after"})
    for most in (1, 2):
        monkeypatch.setattr(comparing, "_MOST_SQUASHES", most)
        assert clone.standing().merged == (most == 2)
    options = ("-p", "--full-index", "-U1")
    size = sum(len(project.git("diff-tree", *options, at)) + 1 for at in ("@~1", "@~2"))
    for most in (size, size - 1):
        monkeypatch.setattr(comparing, "_MOST_PATCH_BYTES", most)
        assert clone.standing().merged == (most == size)


def test_rounds_of_undoing_a_check(project, monkeypatch):
    clone = project.start()
    checkpoint = clone.do(workspaces.take_checkpoint)
    clone.run("touch junk")
    monkeypatch.setattr(restoring, "_ROUNDS", 1)
    with pytest.raises(OwnerError, match="cannot be undone"):
        clone.do(workspaces.restore_checkpoint, checkpoint)
    clone.run("touch junk")
    monkeypatch.setattr(restoring, "_ROUNDS", 2)
    assert clone.do(workspaces.restore_checkpoint, checkpoint) == ["junk"]


def test_files_of_a_folder_that_are_named_singly(project, monkeypatch):
    monkeypatch.setattr(included, "_MOST_SINGLE_FILES", 2)
    monkeypatch.setattr(changes, "_MOST_SINGLE_FILES", 2)
    project.commit({".gitignore": "few\nmany\nmade*\n", ".worktreeinclude": "few\nmany\n"})
    project.write(dict.fromkeys(("few/a", "few/b", "many/a", "many/b", "many/c"), ""))
    clone = project.start()
    assert clone.ws.layout.included == ("few/a", "few/b", "many/")
    clone.run("mkdir made made2; touch made/a made/b made2/a made2/b made2/c")
    assert clone.changes().text.endswith("):\n  made/a\n  made/b\n  made2/ (3 files)\n")


def test_bytes_that_tell_a_binary_file(project):
    clone = project.start()
    for before in (SNIFFED_BYTES - 1, SNIFFED_BYTES):
        (clone.path / "a").write_bytes(b" " * before + b"\0")
        assert ("binary file" in clone.file("a").text) == (before < SNIFFED_BYTES)


def test_the_size_of_an_image(monkeypatch):
    def scaled(width, height):
        Image.new("1", (width, height)).save(file := io.BytesIO(), "png")
        return scale.scale(file.getvalue(), 100_000).partition(b"\n")[0].decode()

    side = scale._LONGEST_SIDE
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # so that it is put back
    assert scaled(side + 1, side + 1) == f"png {side} {side}"
    monkeypatch.setattr(scale, "_MOST_PIXELS", 7841)
    assert scaled(7840, 1) == scaled(7841, 1) == "png 7840 1"
    with pytest.raises(Image.DecompressionBombWarning):
        scaled(7842, 1)


def test_a_look_or_a_fetch_that_takes_too_long_is_named(project, monkeypatch):
    monkeypatch.setattr(leftovers, "_LOOK_SECONDS", 0)
    monkeypatch.setattr(repository, "FETCH_SECONDS", 0)
    assert "is kept, because git cannot compare" in project.start().do(workspaces.unsaved)
    with pytest.raises(Refusal, match="It took over 0 s"):
        project.copy().base("origin/main")
