"""Up to 500 ignored folders are named to git, and more are found without their names."""

import pytest

from shadowclone_hub.workspaces.ignored_paths import ignored_files, ignored_tops


@pytest.mark.parametrize("count", [500, 501])
def test_each_ones_files_are_listed_and_no_installed_one(project, count):
    clone = project.start()
    folders = f"node_modules $(seq -f data%g {count})"
    clone.run(
        f"printf '%s/\\n' node_modules 'data*' > .gitignore; mkdir {folders}; "
        f"touch $(printf '%s/a ' {folders})"
    )

    found = clone.do(ignored_files, clone.do(ignored_tops))

    assert found == sorted(f"data{number + 1}/a" for number in range(count))
