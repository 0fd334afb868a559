"""The home folder, its locks and its private files."""

import stat
import subprocess

import pytest

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import HOME_VARIABLE, Home, write_private
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import FileLock, is_held


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("setting", "folder"), [("", ".shadowclone-hub"), ("~/hub/", "hub"), ("a b/ü", "a b/ü")]
)
def test_the_home_comes_from_the_environment(tmp_path, monkeypatch, setting, folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(HOME_VARIABLE, setting)
    assert Home.from_environment().root == tmp_path.resolve() / folder


def test_the_state_folder_is_made_private_again(tmp_path):
    home = Home(tmp_path)
    home.state.mkdir(mode=0o755)
    home.create()
    assert mode(home.state) == 0o700


def test_a_joined_node_is_never_a_hub(tmp_path):
    home = Home(tmp_path)
    home.create()
    home.link_file.touch()
    with pytest.raises(OwnerError, match="joined node"):
        open_hub_database(home)
    assert not home.hub_database.exists()


def test_a_private_file_replaces_a_symlink_and_does_not_follow_it(tmp_path):
    target = tmp_path / "target"
    path = tmp_path / "file"
    target.write_text("theirs")
    path.symlink_to(target)

    write_private(path, "ours")

    assert path.read_text() == "ours"
    assert mode(path) == 0o600
    assert target.read_text() == "theirs"
    assert set(tmp_path.iterdir()) == {path, target}


def test_a_lock_has_one_holder(tmp_path):
    path = tmp_path / "lock"
    assert not is_held(path)
    with FileLock.take(path):
        assert is_held(path)
        assert FileLock.take(path, patience=0) is None
    assert not is_held(path)


def test_a_lock_handed_to_a_child_lasts_until_the_child_dies(tmp_path):
    path = tmp_path / "lock"
    with FileLock.take(path) as lock:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[lock.descriptor])
    with child:
        assert is_held(path)
        child.kill()
    assert not is_held(path)
