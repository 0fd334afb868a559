"""What outlives a workspace, and what is never removed."""

import io
import shutil

import pytest
from PIL import Image

from shadowclone_hub.base.home import HOME_VARIABLE, Home
from shadowclone_hub.model.reports import REPORTS_FOLDER
from shadowclone_hub.workspaces import Ledger
from tests.support.own_node import OwnNode
from tests.support.warnings import codes, warning_text


def archived(own_node, clone):
    return own_node.call("archive", id=clone["id"])["clone"]


def test_ignored_reports_and_pictures_outlive_the_workspace(own_node, tmp_path):
    rules = {".gitignore": "out/\nnode_modules/\n.env\n", ".worktreeinclude": ".env\n"}
    own_node.owner.commit(own_node.repository, rules)
    (own_node.repository / ".env").write_text("PASSWORD=hunter2-hunter2\n")
    picture = io.BytesIO()
    Image.new("RGB", (3, 2)).save(picture, "png")
    (tmp_path / "shot.png").write_bytes(picture.getvalue())
    (tmp_path / "outside.md").write_text("Not the agent's")
    clone = own_node.finish(
        f"run: mkdir -p out node_modules/x {REPORTS_FOLDER}; echo 1 > a; git add -A\n"
        f"run: (echo Found; cat .env) > out/report.md; cp {tmp_path}/shot.png {REPORTS_FOLDER}\n"
        f"run: ln -s {tmp_path}/outside.md out/link.md; ln {tmp_path}/outside.md out/hard.md\n"
        "run: touch node_modules/x/README.md out/program.o"
    )
    id = clone["id"]
    assert own_node.saved_files(clone).isdisjoint({f"{REPORTS_FOLDER}/shot.png", "out/report.md"})

    gone = warning_text(archived(own_node, clone), "ignored_files")

    assert not own_node.workspace(id).exists()
    assert "out/program.o" in gone
    assert "report.md" not in gone
    assert "node_modules" not in gone
    report = own_node.text(id, "file", path="out/report.md")
    assert "Found" in report
    assert "hunter2" not in report
    image = own_node.call("get", id=id, view="file", path=f"{REPORTS_FOLDER}/shot.png")["image"]
    assert image["width"] == 3
    assert own_node.text(id, "file", path="out").split()[2:] == ["report.md"]
    assert {"a", "out/", f"{REPORTS_FOLDER}/"} <= set(own_node.text(id, "file").split())
    for path in ("out/link.md", "out/hard.md", "node_modules/x/README.md"):
        assert own_node.refusal("get", id=id, view="file", path=path)["code"] == "not_found"

    own_node.resume(clone, f"run: mkdir {REPORTS_FOLDER}; echo Later > {REPORTS_FOLDER}/later")
    own_node.wait_for_runners()
    shutil.rmtree(own_node.workspace(id))
    assert "Found" in own_node.text(id, "file", path="out/report.md")
    assert "Later" in own_node.text(id, "file", path=f"{REPORTS_FOLDER}/later")


def test_a_report_past_the_limit_keeps_its_workspace(own_node):
    big = f"{REPORTS_FOLDER}/big.pdf"
    clone = own_node.finish(f"run: mkdir {REPORTS_FOLDER}; truncate -s 21M {big}")
    assert big in warning_text(archived(own_node, clone), "unsaved")
    assert (own_node.workspace(clone["id"]) / big).exists()


def test_an_edit_to_an_included_file_keeps_its_workspace(own_node):
    rules = {".gitignore": ".env\n", ".worktreeinclude": ".env\n"}
    own_node.owner.commit(own_node.repository, rules)
    (own_node.repository / ".env").write_text("PORT=1\n")
    clone = own_node.finish("run: echo DEBUG=1 >> .env")
    assert ".env" in warning_text(archived(own_node, clone), "unsaved")

    shutil.copy(own_node.workspace(clone["id"]) / ".env", own_node.repository)
    own_node.tidy()
    assert not own_node.workspace(clone["id"]).exists()


def test_the_node_commits_no_report_whatever_the_projects_rules_say(own_node):
    own_node.owner.commit(own_node.repository, {".gitignore": "!*/\n"})
    report = f"{REPORTS_FOLDER}/r.md"
    clone = own_node.finish(f"run: mkdir {REPORTS_FOLDER}; echo 1 | tee a {report}")
    assert report not in own_node.saved_files(clone)
    archived(own_node, clone)
    assert own_node.call("get", id=clone["id"], view="changes")["ignored"][0]["path"] == report


def test_the_workspace_of_a_deleted_branch_is_the_last_copy(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.git("branch", "-D", clone["branch"])
    assert clone["branch"] in warning_text(archived(own_node, clone), "unsaved")

    own_node.git("gc", "-q", "--prune=now")
    clone = own_node.resume(clone, "run: cp a b")
    assert own_node.saved(clone, "b") == "1"


def test_squashed_work_needs_no_branch_and_can_still_be_read(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.git("merge", "--squash", clone["branch"])
    own_node.git("commit", "-m", "Squashed")
    own_node.git("branch", "-D", clone["branch"])
    archived(own_node, clone)
    assert not own_node.workspace(clone["id"]).exists()

    own_node.git("gc", "-q", "--prune=now")
    assert own_node.text(clone["id"], "file", path="a") == "1\n"


def test_a_folder_that_its_record_does_not_know_is_never_removed(own_node):
    clone = own_node.finish("run: echo 1 > a")
    id = clone["id"]
    own_node.wait_for_runners()
    (own_node.workspace(id) / "only-here").write_text("By hand")
    with own_node.store.editing(id) as record:  # as in a database from before its first turn
        record.work.forget_workspace()
        record.work.ledger = Ledger()
        record.work.changes = None

    assert "unsaved" in codes(archived(own_node, clone))
    own_node.tidy()
    assert (own_node.workspace(id) / "only-here").exists()

    clone = own_node.resume(clone, "run: echo 2 > b")
    [spared] = own_node.owner.home.set_aside.glob("*/only-here")
    assert str(spared.parent) in warning_text(clone, "workspace")


def test_a_workspace_whose_setup_failed_is_not_set_aside(own_node):
    own_node.register(setup="touch half-made; false")
    clone = own_node.finish("run: echo 1 > a", "failed")
    own_node.register()
    own_node.resume(clone, "Go on")
    assert not own_node.owner.home.set_aside.exists()


def test_a_merged_clone_is_archived_a_day_after_it_was_found_merged(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.at(clone["updated_at"]).advance(days=3)
    own_node.git("merge", clone["branch"])
    own_node.tidy()
    own_node.clock.advance(hours=23)
    own_node.tidy()
    assert not own_node.clone(clone["id"])["archived"]

    own_node.clock.advance(hours=1)
    own_node.tidy()
    assert own_node.clone(clone["id"])["archived"]
    assert not own_node.workspace(clone["id"]).exists()


def test_delete_removes_all_but_the_branch_and_asks_about_unsaved_work(own_node):
    owner = own_node.owner
    clone = own_node.finish(f"run: mkdir {REPORTS_FOLDER}; echo 1 | tee a {REPORTS_FOLDER}/r.md")
    id = clone["id"]
    (own_node.workspace(id) / "a").write_text("By hand")

    error = owner.json("clone", "delete", id, exits=1)["error"]
    assert error["code"] == "needs_confirm"
    assert own_node.workspace(id).exists()

    owner.run("clone", "delete", f" {id.upper()}", "--confirm", error["confirm"])
    assert own_node.refusal("get", id=id)["code"] == "not_found"
    assert list(owner.home.root.rglob(f"*{id}*")) == []
    assert not own_node.workspace(id).exists()
    assert own_node.saved(clone, "a") == "1"


def test_delete_refuses_an_unfinished_clone(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    assert own_node.owner.json("clone", "delete", id, exits=1)["error"]["code"] == "invalid"
    assert own_node.clone(id)["state"] == "queued"


@pytest.mark.parametrize("first", ["get", "archive", "send"])
def test_a_clone_follows_the_home_to_a_new_path(own_node, first):
    owner = own_node.owner
    clone = own_node.finish("run: echo 1 > a")
    id = clone["id"]
    own_node.wait_for_runners()
    own_node.db.close()
    owner.home = Home(owner.home.root.rename(owner.home.root.with_name("moved home")))
    owner.env[HOME_VARIABLE] = str(owner.home.root)
    moved = OwnNode(owner)
    moved.repository = own_node.repository

    with moved.db:
        if first == "archive":
            assert archived(moved, clone)["warnings"] == []
            assert not moved.workspace(id).exists()
        if first == "send":
            clone = moved.resume(clone, "run: git log --format=%H > log")
            assert clone["warnings"] == []
            assert clone["base"]["commit"] in moved.saved(clone, "log")
        assert "+1" in moved.text(id, "diff")
        moved.wait_for_runners()
