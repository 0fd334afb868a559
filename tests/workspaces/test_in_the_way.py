"""Files that stand in the way when HEAD returns to the clone's branch."""

import pytest

from tests.workspaces.clone import COMMIT


@pytest.mark.parametrize(
    ("saved", "left"), [("lib/ignored", "lib/ignored"), ("d/file", "d"), ("d", "d/file")]
)
def test_a_file_in_the_way_goes_into_a_stash(project, saved, left):
    def write(path, text):
        return f"mkdir -p $(dirname {path}); echo {text} > {path}"

    project.commit({".gitignore": "lib/\n"})
    clone = project.finish(f"{write(saved, 'saved')}; git add -f {saved}; {COMMIT} One")
    clone.turn(f"git checkout -q main; {write(left, 'left')}; {write('lib/other', 'stays')}")
    assert "stash" in clone.unsaved
    assert clone.run(f"git show stash^3:{left}") == "left"
    assert clone.run(f"cat {saved} lib/other") == "saved\nstays"
