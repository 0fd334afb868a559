"""The tree remover takes whatever a clone leaves, and nothing beyond it."""

import os
import subprocess
import sys

import trio

from shadowclone_hub.base.trees import remove_folder, remove_tree
from tests.support.files import write


async def test_deeply_nested_and_locked_folders_go(tmp_path):
    tree = tmp_path / "tree"
    write(tree, {"read-only/inner/file": "", "closed/inner/file": ""})
    nest = "import os; [(os.mkdir('deep'), os.chdir('deep')) for _ in range(1100)]"
    await trio.run_process([sys.executable, "-IS", "-c", nest], cwd=tree, stdin=subprocess.DEVNULL)
    for name in ("read-only/inner", "read-only"):
        (tree / name).chmod(0o500)
    (tree / "closed").chmod(0)

    await remove_folder(tree)

    assert not tree.exists()


def test_what_a_symlink_or_a_hard_link_leads_to_stays_as_it_is(tmp_path):
    kept = tmp_path / "kept"
    write(tmp_path, {"kept/file": "text", "tree/a/symlink": f"-> {kept}", "top": f"-> {kept}"})
    (kept / "file").chmod(0o400)
    os.link(kept / "file", tmp_path / "tree/a/hard")

    for name in ("tree", "top", "absent"):
        remove_tree(tmp_path / name)

    assert list(tmp_path.iterdir()) == [kept]
    assert (kept / "file").stat().st_mode & 0o777 == 0o400


async def test_two_can_remove_one_tree_at_once(tmp_path):
    tree = tmp_path / "tree"
    write(tree, {f"{n % 5}/{n % 30}/{n}/file": "" for n in range(200)})

    async with trio.open_nursery() as nursery:
        nursery.start_soon(remove_folder, tree)
        nursery.start_soon(remove_folder, tree)

    assert not tree.exists()
