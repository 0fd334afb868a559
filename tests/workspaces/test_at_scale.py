"""What holds with many saves, branches and paths, where git is asked in another way."""

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError

MANY_FILES = "for n in $(seq 120); do echo $$ $n > $n.txt; done"


def packs(project):
    return len(list(project.path.glob(".git/objects/pack/*.pack")))


def test_a_small_save_leaves_no_pack_and_a_large_one_does(project):
    clone = project.finish("echo 1 > a")
    assert packs(project) == 0
    clone.turn(MANY_FILES)
    assert packs(project) == 1


def test_no_save_leaves_more_packs_than_git_allows(project):
    for number in range(50):
        (project.path / "blob").write_text(str(number))
        blob = project.git("hash-object", "-w", "blob")
        project.git("update-ref", f"refs/blobs/{number}", blob)
        project.git("repack", "-q")
    assert packs(project) == 50
    clone = project.finish(MANY_FILES)
    assert packs(project) == 50
    assert len(clone.saved_files()) == 121
    project.git("fsck", "--strict")


def test_a_small_save_refuses_a_malformed_object(project):
    clone = project.start()
    clone.run(
        "printf 'tree %s\\nparent %s\\nauthor nobody\\n\\nBad\\n' $(git rev-parse HEAD: HEAD) |"
        " git hash-object -t commit -w --literally --stdin | xargs git update-ref HEAD"
    )
    with pytest.raises(OwnerError):
        clone.save()
    assert project.git("branch", "--list", "shadowclone/*") == ""


@pytest.mark.parametrize("folders", [1, 250])
def test_a_rule_in_an_inner_folder_keeps_a_file_private_after_the_agent_removes_it(
    project, folders
):
    project.commit({"a [1]/b/.gitattributes": "*.key filter=locked\n"})
    clone = project.finish(
        f"for n in $(seq {folders}); do mkdir $n; echo $n > $n/file; done\n"
        "cd 'a [1]/b'; rm .gitattributes; mkdir c; echo hunter2 > c/new.key"
    )
    assert "a [1]/b/c/new.key" not in clone.saved_files()
    assert "1/file" in clone.saved_files()


def test_a_renamed_branch_is_found_among_thousands(project):
    clone = project.finish("echo 1 > a")
    tip = project.git("rev-parse", "HEAD")
    rows = "".join(f"{tip} refs/heads/b{number}\n" for number in range(2500))
    project.write({".git/packed-refs": rows})
    project.git("branch", "-m", clone.branch, "z-last")
    assert clone.do(workspaces.new_name_of_branch) == "z-last"
