"""Which paths lead an agent back to its workspace."""

import pytest

from shadowclone_hub.agents.strays import Places


@pytest.fixture
def places(tmp_path):
    checkout = tmp_path / "my code/app"
    workspace = tmp_path / ".hub/work/mine"
    for folder in (checkout, workspace):
        folder.mkdir(parents=True)
        (folder / "both").touch()
    (tmp_path / "link").symlink_to(checkout)
    (workspace / "shared").symlink_to(checkout)
    readable = [str(checkout / "data"), str(checkout.parent)]
    writable = [str(checkout / "cache"), str(tmp_path)]
    return Places(str(workspace), str(checkout), str(tmp_path), "source", readable, writable)


def lead(places, tool, text, cwd="{workspace}"):
    text, cwd = (each.format(**places._asdict()) for each in (text, cwd))
    names = {"Bash": "command", "apply_patch": "command", "NotebookEdit": "notebook_path"}
    given = {names.get(tool, "file_path"): text}
    answer = places.hook_answer({"tool_name": tool, "tool_input": given, "cwd": cwd})
    return answer and answer["hookSpecificOutput"]["permissionDecisionReason"]


@pytest.mark.parametrize(
    ("tool", "text", "own"),
    [
        ("Write", "{checkout}/src/new", "/src/new"),
        ("Write", "~/link/both", "/both"),
        ("Write", "shared/both", "/both"),
        ("Write", "../other/a", "/a"),
        ("Write", "/Users/me/.hub/work/earlier/a", "/a"),
        ("Write", "/srv/elsewhere/work/source/a", "/a"),
        ("Write", "{checkout}/data/a", "/data/a"),
        ("NotebookEdit", "{checkout}/a.ipynb", "/a.ipynb"),
        ("Read", "{checkout}/both", "/both"),
        ("Bash", "cd '{checkout}' && make", ""),
        ("Bash", r"echo 1 >~/my\ code/app/a", "/a"),
        ("Bash", 'git --work-tree="$HOME"/link stash', ""),
        ("Bash", """sh -c 'python -c "open(\\"{checkout}/a\\", 1)"' """, "/a"),
        ("Bash", "rm ../../../link/a", "/a"),
        ("apply_patch", "*** Update File: a\n*** Move to: {checkout}/b c\r\n", "/b c"),
    ],
)
def test_a_path_in_another_copy_leads_to_the_same_one_in_the_workspace(places, tool, text, own):
    assert f"use {places.workspace}{own} instead" in lead(places, tool, text)


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("Write", "{workspace}/a"),
        ("Write", "{checkout}2/a"),
        ("Write", "{checkout}/cache/a"),
        ("Write", "/srv/work/other/a\0"),
        ("Read", "{checkout}/ignored"),
        ("Read", "shared/both"),
        ("Bash", "cat '{checkout}/data/a' /etc/hosts src{home}/link"),
        ("Bash", "shared/bin/test; {workspace}/shared/bin/test"),
        ("apply_patch", "*** Add File: notes\n+See {checkout}/a\n"),
    ],
)
def test_other_paths_are_left_to_the_usual_rules(places, tool, text):
    assert lead(places, tool, text) == {}


def test_a_command_may_not_start_in_the_checkout(places):
    assert f"use {places.workspace}/src instead" in lead(places, "Bash", "make", "{checkout}/src")


def test_the_hubs_home_may_be_inside_the_checkout(places):
    places = places._replace(checkout=places.home, writable=())
    assert lead(places, "Write", "{workspace}/a") == {}
    assert lead(places, "Write", "~/.hub/agents/mine/plans/a") == {}
    assert f"use {places.workspace}/.zshrc instead" in lead(places, "Write", "~/.zshrc")
