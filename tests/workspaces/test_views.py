"""The views `diff`, `changes` and `file`."""

import base64
import io
import os
import random
import re
import shutil
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shadowclone_hub import workspaces
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import PICTURE_SIZE
from shadowclone_hub.model.sizes import size_of
from shadowclone_hub.workspaces.views import changes, diff, files, pages
from shadowclone_hub.workspaces.views.diff import MOST_PATCH_BYTES
from tests.support.programs import program
from tests.workspaces.clone import COMMIT, Saboteur


def refusal(view, *arguments, **options):
    with pytest.raises(Refusal) as raised:
        view(*arguments, **options)
    return f"{raised.value.code}: {raised.value.message}"


def all_pages(view, first, **options):
    pages = [first]
    while pages[-1].cursor:
        pages.append(view(cursor=pages[-1].cursor, **options))
    return [page.text for page in pages]


@pytest.mark.usefixtures("in_each_mode")
def test_a_diff_runs_from_the_base_and_holds_uncommitted_and_new_files(project):
    clone = project.start()
    clone.run(
        f"echo one > 'a*'; {COMMIT} A; echo two >> README.md; mkdir d\n"
        "echo three correct horse > d/new; printf '\\0' > ab"
    )
    before = (clone.path / ".git/index").read_bytes()
    listing, _, patch = (live := clone.diff().text).partition("\n\n")
    assert listing.split("\n") == [
        "4 files changed",
        *("  README.md (+1 -0)", "  a* (+1 -0)", "  ab (binary)", "  d/new (+1 -0)"),
    ]
    assert all(line in patch for line in ("+one", "+two", "+three [masked]"))
    assert (clone.path / ".git/index").read_bytes() == before
    assert clone.diff(path="a*").text.count("diff --git") == 1
    assert "+three" in clone.diff(path=" ./d/ ").text
    for path in ("../../state/clones.db", "/etc/passwd", ":(top)README.md"):
        assert refusal(clone.diff, path=path).startswith("not_found")
    clone.save()
    clone.remove()
    assert clone.diff().text == live


def test_later_pages_run_no_git_and_stay_one_diff_while_the_work_goes_on(project):
    clone = project.finish("seq -f 'é%g' 20000 > numbers")
    first = clone.diff()
    assert workspaces.view_of_cursor(first.cursor) == "diff"
    shutil.rmtree(clone.ws.scratch)
    assert clone.diff(cursor=first.cursor).text
    clone.run("echo changed > numbers")
    saboteur = Saboteur(project.owner, program("git"))
    texts = all_pages(clone.diff, first)
    assert "".join(texts).splitlines()[-20000:] == [f"+é{n}" for n in range(1, 20001)]
    assert saboteur.count == 0
    assert max(map(size_of, texts)) <= 20_000

    stem, _, offset = first.cursor.rpartition("_")
    for cursor in ("log_0", f"{stem}_999999999", f"{stem}_{int(offset) + 2}", f"file{stem[4:]}_0"):
        assert refusal(clone.diff, cursor=cursor).startswith("invalid")
    assert refusal(clone.diff, path="numbers", cursor=first.cursor).startswith("invalid")
    shutil.rmtree(clone.ws.scratch)
    assert "has changed" in refusal(clone.diff, cursor=first.cursor)


def test_only_so_many_texts_are_kept(project):
    clone = project.start()
    for number in range(pages.MOST_KEPT + 1):
        (clone.path / "long").write_text(f"{number}\n" * 100)
        clone.file("long", size=50)
    assert len(list(clone.ws.scratch.glob("pages/*"))) == pages.MOST_KEPT


def test_a_huge_patch_is_cut_and_odd_bytes_are_spelled_out(project):
    clone = project.start()
    clone.run(
        "printf '\\377\\376 \\033[2J \\342\\200\\256' > odd; touch \"$(printf 'x\\ny\\377')\"\n"
        f"head -c {MOST_PATCH_BYTES} /dev/zero | tr '\\0' ' ' > zlong"
    )
    text = clone.diff(size=10**7).text
    assert "\\x1b[2J \\u202e" in text
    assert "  x\\ny\\udcff (+0 -0)" in text
    assert text.endswith("[cut at 2 MiB: `path` shows one file, and the branch has all]\n")


@pytest.mark.usefixtures("in_each_mode")
def test_changes_lists_commits_files_and_the_ignored_paths_of_the_agent_alone(project):
    project.commit({".gitignore": "reports\ndeps\n.env\n", ".worktreeinclude": ".env"})
    project.write({".env": "KEY=1"})
    clone = project.start(setup="mkdir reports deps; touch reports/template deps/setups")
    assert clone.changes().text == "No commits.\n\nNo files changed.\n"
    first = clone.turn(f"echo 1 > a; {COMMIT} 'Add correct horse'").commit
    clone.run(
        "echo 2 > b; printf '\\0' > c; echo audit > reports/audit.md; touch .env\n"
        "mkdir deps/new; cd deps/new; seq 21 | xargs touch"
    )
    assert clone.changes().text.split("\n") == [
        *("Commits:", f"  {first[:12]} Add [masked]", ""),
        *("Files:", "  +1 -0 a", "  +1 -0 b", "  binary c", ""),
        "Ignored paths that the agent made "
        "(view `file` reads them; only reports and pictures are kept):",
        *("  deps/new/ (21 files)", "  reports/audit.md", ""),
    ]
    assert clone.file("reports/audit.md").text == "audit\n"
    whole = clone.changes().text
    assert "".join(all_pages(clone.changes, clone.changes(size=60), size=60)) == whole


def test_each_list_is_whole_at_its_limit_and_counts_what_is_past_it(project, monkeypatch):
    monkeypatch.setattr(changes, "MOST_ROWS", 2)
    monkeypatch.setattr(changes, "MOST_COMMITS", 2)
    monkeypatch.setattr(diff, "_MOST_FILES_ABOVE_A_PATCH", 2)
    monkeypatch.setattr(files, "MOST_ENTRIES", 2)
    project.commit({".gitignore": "*.log\n"})
    clone = project.start()
    for names, more in (("a b", ""), ("c", "and 1 more\n")):
        clone.run(f"mkdir -p d; for n in {names}; do touch d/$n $n.log; {COMMIT} $n; done")
        commits, changed, ignored = re.split("(?<=\n)\n", clone.changes().text)
        assert re.fullmatch(rf"Commits:\n(  \w+ [abc]\n){{2}}{more}", commits)
        assert changed == f"Files:\n  +0 -0 d/a\n  +0 -0 d/b\n{more}"
        assert ignored.endswith(f"):\n  a.log\n  b.log\n{more}")
        assert f"changed\n  d/a (+0 -0)\n  d/b (+0 -0)\n{more}\n" in clone.diff().text
        assert clone.file("d").text == f"Folder d:\n  a\n  b\n{more and '  ' + more}"


def test_since_narrows_both_views_and_leaves_out_what_was_merged_in(project):
    clone = project.finish("echo 1 > a")
    first = clone.ws.ledger.saved
    project.commit({"news": "x"})
    project.write({"README.md": "Private"})
    project.git("stash")
    clone.turn(f"git merge -q --no-edit main; echo 2 > b; {COMMIT} Second")
    for step in (lambda: None, clone.remove):
        step()
        for since in (first, f" {first[:8].upper()}\n", "head~1"):
            assert clone.diff(since=since).text.startswith("1 file changed\n  b (")
        assert "Save uncommitted" not in clone.changes(since=first).text
        assert clone.diff(since=clone.ws.base.commit).text.startswith("2 files changed")
        for since in ("nothing", "stash", "--all", ":/Second", "0" * 40, "a\nb"):
            assert refusal(clone.changes, since=since).startswith("not_found")


def test_a_file_is_paged_and_masked_and_a_folder_is_listed(project):
    clone = project.finish(
        "mkdir d; (seq 5000; echo correct horse) > d/text; printf 'a\\0b' > d/data; ln -s d link\n"
        "printf '\\377\\376h\\0i\\0' > d/wide; touch empty"
    )
    for step in (lambda: None, clone.remove):
        step()
        texts = all_pages(lambda cursor: clone.file(None, cursor=cursor), clone.file("link/text"))
        assert len(texts) > 1
        assert "".join(texts).split() == [*map(str, range(1, 5001)), "[masked]"]
        assert clone.file(None).text == "Folder .:\n  README.md\n  d/\n  empty\n  link@\n"
        assert clone.file(" ./d/\n").text.endswith(":\n  data\n  text\n  wide\n")
        assert "binary file of 3 bytes" in clone.file(f"{clone.path}/d/data").text
        assert clone.file("d/wide").text == "hi"
        assert clone.file("empty").text == ""
        for path in ("nothing", "empty/x", "a\0b", "\ud800"):
            assert refusal(clone.file, path).startswith("not_found")


def test_the_limit_of_a_text_file_at_and_just_past(project, monkeypatch):
    monkeypatch.setattr(files, "MOST_TEXT_BYTES", 1 << 20)
    clone = project.start()
    for extra, cut in ((0, False), (1, True)):
        (clone.path / "log").write_bytes(b" " * (files.MOST_TEXT_BYTES + extra))
        assert ("[cut at 1 MiB" in clone.file("log", size=10**7).text) == cut


@pytest.fixture
def baited(project):
    """A workspace with every kind of way to a secret."""
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env"})
    project.write({".env": "hunter2", "../outside": "hunter2"})
    clone = project.start()
    clone.run(
        "echo hunter2 > .git/note; mkdir d; ln -s ../../../outside up; ln -s ~/outside absolute\n"
        "ln -s .git g; ln -s ../.env d/env; ln -s .. d/top; ln -s .. parent; ln -s loop loop"
    )
    return clone


def test_no_path_or_symlink_leads_outside_into_git_or_to_an_included_file(baited):
    outside = baited.project.owner.user_home / "outside"
    links = ("up", "absolute", "g/note", "d/env", "d/top/.env", "parent", "loop", "d/top/g")
    paths = (str(outside), "../../../outside", ".git/note", ".GIT", "d/../.env", ".ENV")
    baited.save()
    baited.run(f"ln {outside} hard; ln .git/note hard2; ln .env hard3; mkfifo pipe")
    for path in (*links, *paths, "hard", "hard2", "hard3", "pipe"):
        assert refusal(baited.file, path).startswith("invalid"), path
    assert baited.file("d/top/README.md").text == "A project.\n"
    baited.remove()
    for path in (*links, *paths):
        assert refusal(baited.file, path)


def test_any_path_gives_a_page_or_a_refusal_and_never_a_secret(baited):
    names = ["..", ".", "", "d", "top", "g", "note", "up", "env", "parent", str(baited.path)]

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(names) | st.text(max_size=3), max_size=6))
    def read(parts):
        try:
            shown = baited.file("/".join(parts)).text
        except Refusal as refused:
            shown = refused.message
        assert "hunter2" not in shown

    read()


def test_no_race_leads_outside(baited):
    folder = baited.path / "race"
    spare = baited.path / "spare"
    stop = threading.Event()
    folder.mkdir()
    (folder / "outside").write_text("harmless")

    def swap():
        while not stop.is_set():
            folder.rename(spare)
            folder.symlink_to(baited.project.owner.user_home)
            folder.unlink()
            spare.rename(folder)

    swapper = threading.Thread(target=swap)
    seen = set()
    swapper.start()
    try:
        for _ in range(300):
            try:
                seen.add(baited.file("race/outside").text)
            except Refusal:
                seen.add("refused")
    finally:
        stop.set()
        swapper.join()
    assert seen <= {"harmless", "refused"}


def opened(picture):
    assert len(picture.base64) <= PICTURE_SIZE
    image = Image.open(io.BytesIO(base64.b64decode(picture.base64)))
    assert Image.MIME[image.format] == picture.media_type
    assert image.size == (picture.width, picture.height)
    return image


@pytest.mark.usefixtures("in_each_mode")
def test_an_image_is_scaled_to_fit_and_holds_only_pixels(project):
    clone = project.start()
    noise = random.Random(0).randbytes(1200 * 600 * 3)
    Image.frombytes("RGB", (1200, 600), noise).save(clone.path / "noise.png", compress_level=0)
    width, height = opened(clone.file("noise.png").image).size
    assert 300 < width < 1200
    assert round(width / height) == 2
    for kind in ("png", "jpeg", "gif", "webp"):
        Image.new("RGB", (30, 20), "red").save(clone.path / "shot", kind, comment="hunter2")
        clone.run("echo hunter2 >> shot")
        picture = clone.file("shot").image
        assert picture.media_type == f"image/{kind}"
        assert opened(picture).size == (30, 20)
        assert b"hunter2" not in base64.b64decode(picture.base64)
    clone.run("rm noise.png")
    clone.save()
    clone.remove()
    assert opened(clone.file("shot").image).convert("RGB").getpixel((0, 0))[0] > 240


def test_a_damaged_or_enormous_image_is_refused(project):
    clone = project.start()
    (clone.path / "bad.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    Image.new("1", (8001, 8000)).save(clone.path / "bomb.png")
    assert "DecompressionBomb" in refusal(clone.file, "bomb.png")
    os.truncate(clone.path / "bad.png", files.MOST_IMAGE_BYTES)
    assert "cannot be read" in refusal(clone.file, "bad.png")
    os.truncate(clone.path / "bad.png", files.MOST_IMAGE_BYTES + 1)
    assert refusal(clone.file, "bad.png").startswith("limit: bad.png is over 50 MiB")


def test_since_runs_no_merge_driver_of_the_owners(project):
    ran = project.owner.folder / "driver-ran"
    project.commit({".gitattributes": "a merge=theirs\n", "a": "1\n2\n3\n4\n5\n"})
    project.git("config", "merge.theirs.driver", f"touch {ran}")
    clone = project.finish("sed -i 1s/1/one/ a")
    first = clone.ws.ledger.saved
    project.commit({"a": "1\n2\n3\n4\nfive\n"})
    clone.turn("git merge -q --no-edit main; touch b")
    clone.remove()
    assert clone.diff(since=first).text.startswith("1 file changed\n  b (")
    assert not ran.exists()
