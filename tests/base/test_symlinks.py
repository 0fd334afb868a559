"""The symlink walker agrees with the system, and ends on a circle."""

from shadowclone_hub.base.symlinks import follow
from tests.support.files import write


def test_it_names_each_symlink_on_the_way_by_its_real_path(tmp_path):
    top = tmp_path.resolve()
    write(top, {"a/b/c": "", "a/file": "", "a/last": "-> file", "first": f"-> {top}/a/b"})

    route = follow(top / "first/../last")

    assert route.end == (top / "first/../last").resolve()
    assert route.symlinks == [top / "first", top / "a/last"]
    assert not route.is_endless


def test_a_circle_is_endless(tmp_path):
    write(tmp_path, {"a": "-> b", "b": "-> a"})
    assert follow(tmp_path / "a").is_endless
