"""A folder of builds moves aside up to its limit, and past it goes with the workspace."""

from tests.support.warnings import warning_text

LIMIT = 20 * 1024 * 1024


def test_a_folders_files_count_together_and_other_work_has_no_limit(own_node):
    own_node.owner.commit(own_node.repository, {".gitignore": "build/\ndist/\ndata/\n"})
    clone = own_node.finish(
        f"run: touch a; mkdir build dist data; truncate -s {LIMIT // 2} build/a build/b dist/a; "
        f"truncate -s {LIMIT // 2 + 1} dist/b; truncate -s {LIMIT + 1} data/a"
    )

    archived = own_node.call("archive", id=clone["id"])["clone"]

    [aside] = own_node.owner.home.ignored_files(clone["id"]).iterdir()
    assert {folder.name for folder in aside.iterdir()} == {"build", "data"}
    assert warning_text(archived, "not_kept").endswith(" dist/.")
