"""`from` a desk session that worked in a worktree gets that worktree's files."""

import json
import re
import uuid

import pytest

from tests.support.files import write


@pytest.fixture
def desk(own_node):
    """Writes the transcript of a Claude Code session that worked in some folders, in order."""
    own_node.register(sessions=True)

    def session(*folders):
        id = str(uuid.uuid4())
        said = ({"type": "user", "message": {"content": "Hi"}, "cwd": str(f)} for f in folders)
        name = f".claude/projects/{re.sub(r'[^A-Za-z0-9]', '-', str(folders[0]))}/{id}.jsonl"
        write(own_node.owner.user_home, {name: "".join(json.dumps(each) + "\n" for each in said)})
        return id

    return session


@pytest.mark.parametrize(
    ("place", "began_there"), [(".claude/worktrees/fix", False), ("../beside", True)]
)
def test_the_files_are_those_of_the_worktree(own_node, desk, place, began_there):
    main = own_node.repository
    worktree = (main / place).resolve()
    own_node.git("worktree", "add", "-b", "fix", str(worktree))
    own_node.owner.commit(worktree, {"committed": "1\n"})
    write(worktree, {"lib/uncommitted": "2\n"})
    write(main, {"elsewhere": "3\n"})
    id = desk(worktree if began_there else main, worktree / "lib")

    clone = own_node.finish("run: touch more", agent="puppet", **{"from": id})
    files = own_node.saved_files(clone)
    assert files >= {"committed", "lib/uncommitted", "more"}
    assert "elsewhere" not in files


def test_the_main_checkout_does_not_stand_in_for_a_removed_worktree(own_node, desk):
    id = desk(own_node.repository / ".claude/worktrees/removed")
    refusal = own_node.refusal("start", task="Go on", agent="puppet", **{"from": id})
    assert refusal["code"] == "not_found"
    assert ".claude/worktrees/removed" in refusal["message"]
