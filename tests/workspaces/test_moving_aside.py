"""All of the agent's ignored files move aside before its workspace goes, or none does."""

import shutil

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.workspaces.ignored_work import move_aside
from tests.workspaces.test_store import add_submodule


@pytest.fixture
def place(project):
    project.commit({".gitignore": "data/\n"})
    return project.owner.folder / "aside"


def move(clone, place):
    examined = clone.do(workspaces.examine, is_merged=False)
    assert examined.unsaved is None
    return clone.do(move_aside, examined.ignored, place).moved


def test_those_in_a_read_only_folder_move(project, place):
    clone = project.finish("mkdir data; touch data/a; git init -q data/repo; chmod a-w data data/*")
    assert move(clone, place) == ["data/a", "data/repo"]
    assert not any((clone.path / "data").iterdir())


def test_those_in_a_submodule_move(project, place):
    add_submodule(project)
    clone = project.start(setup="cd library; echo '*.db' >> .git/info/exclude; touch setup.db")
    clone.turn("cd library; mkdir node_modules; touch shop.db node_modules/a.db")
    assert move(clone, place) == ["library/shop.db"]


def test_if_one_cannot_move_the_workspace_keeps_them_all(project, place, monkeypatch):
    clone = project.finish("mkdir data; touch data/a data/b")
    real_move = shutil.move

    def move_but_b(source, target):
        if source.name == "b":
            raise OSError("No space left on device")
        real_move(source, target)

    monkeypatch.setattr(shutil, "move", move_but_b)
    with pytest.raises(OSError, match="No space"):
        move(clone, place)
    assert clone.run("ls data") == "a\nb"
    assert not any(place.iterdir())
