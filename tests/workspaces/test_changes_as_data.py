"""The `changes` view gives as data what its text lists."""

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.base.data import converter
from shadowclone_hub.model.changes import ChangedFile, IgnoredPath, ListedCommit
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.sizes import size_of
from tests.workspaces.clone import COMMIT


def page_of(clone, cursor=None, size=20_000):
    options = {"since": None, "cursor": cursor, "size": size, "with_lists": True}
    return clone.do(workspaces.changes_page, clone.mask, **options)


def test_each_kind_of_change_is_listed_and_masked(project):
    project.commit({"old": "a\nb\nc\nd\n", "gone": "gone\n", ".gitignore": "*.log\n"})
    clone = project.start()
    commit = clone.turn(f"mv old ':new\tname'; rm gone; {COMMIT} 'Say correct horse'").commit
    clone.run("echo more >> README.md; printf '\\0' > 'correct horse'; touch a.log")
    clone.run("mkdir d; seq -f d/%g.log 21 | xargs touch")

    page = page_of(clone)
    assert page.lists.commits == (ListedCommit(commit=commit[:12], subject="Say [masked]"),)
    assert page.lists.files == (
        ChangedFile(path=":new\tname", old_path="old", status="renamed", added=0, removed=0),
        ChangedFile(path="README.md", status="modified", added=1, removed=0),
        ChangedFile(path="gone", status="deleted", added=0, removed=1),
        ChangedFile(path="[masked]", status="added", binary=True),
    )
    assert page.lists.ignored == (IgnoredPath(path="a.log"), IgnoredPath(path="d/", files=21))
    assert "  +0 -0 :new\tname (renamed from old)\n" in page.text


def test_only_names_and_the_owners_attributes_make_a_file_generated(project):
    project.commit({".gitattributes": "api.ts linguist-generated\nmy.lock -linguist-generated\n"})
    clone = project.start()
    clone.run(
        "mkdir web; touch api.ts my.lock uv.lock web/package-lock.json code.py\n"
        "echo 'code.py linguist-generated' >> .gitattributes"
    )
    generated = [file.path for file in page_of(clone).lists.files if file.generated]
    assert generated == ["api.ts", "uv.lock", "web/package-lock.json"]


def test_the_lists_are_paged_with_the_text_and_share_its_size(project):
    clone = project.start()
    clone.run("seq 100 150 | xargs touch")
    pages = [page_of(clone, size=2000)]
    while pages[-1].cursor:
        pages.append(page_of(clone, pages[-1].cursor, size=2000))

    paths = [file.path for page in pages for file in page.lists.files]
    assert paths == [str(number) for number in range(100, 151)]
    for page in pages:
        assert size_of(page.text) + size_of(converter.unstructure(page.lists.files)) <= 2000
        assert all(f" {file.path}\n" in page.text for file in page.lists.files)

    stem, _, offset = pages[0].cursor.rpartition("_")
    for wrong in (int(offset) + 1, 999_999_999):
        with pytest.raises(Refusal) as refused:
            page_of(clone, f"{stem}_{wrong}")
        assert refused.value.code == Code.INVALID
