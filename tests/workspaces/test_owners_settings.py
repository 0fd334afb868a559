"""What the owner changes in git's settings between two turns."""

import pytest

pytestmark = pytest.mark.usefixtures("in_each_mode")


def test_a_corrected_address_counts_from_the_next_turn(project):
    clone = project.finish("echo 1 > a")
    project.git("config", "user.email", "work@example.com")
    clone.turn("echo 2 > a")
    assert project.git("log", "--format=%ae", f"main..{clone.branch}").splitlines() == [
        "work@example.com",
        "owner@example.com",
    ]


def test_a_new_ignore_rule_counts_and_a_removed_one_exposes_nothing(project):
    project.write({".git/info/exclude": "old"})
    clone = project.finish("touch a old")
    project.write({".git/info/exclude": "new"})
    (project.owner.user_home / ".config/git").mkdir(parents=True)
    (project.owner.user_home / ".config/git/ignore").write_text("personal")
    clone.turn("touch b new personal")
    assert clone.saved_files() == {"README.md", "a", "b"}
