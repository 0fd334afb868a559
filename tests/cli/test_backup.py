"""`backup` and `restore`: nothing revoked comes back, nothing runs twice, and nothing is lost."""

import contextlib
import json
import sqlite3
import stat
import sys
import zipfile

import pytest

from shadowclone_hub.base.schema import open_clones_database
from tests.support.in_process import run_here
from tests.support.own_node import OwnNode
from tests.support.puppet import HOLD, prompts
from tests.support.sign_in import connect, rpc, sign_in
from tests.support.waiting import until

NOTE = "shadowclone-hub-backup.json"
COUNTED = "run: echo ran >> $HOME/runs"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "hub backup.zip"


def restore(own_node, file, *, damaged=False):
    """Gives what it said, and the node of the restored home."""
    owner = own_node.owner
    until(lambda: not owner.runners(), "the runners to leave")
    if damaged:
        owner.home.clones_database.unlink()
        owner.home.clones_database.write_bytes(b"rubbish" * 1000)
        for journal in owner.home.state.glob("clones.db-*"):
            journal.unlink()
    said = run_here(owner, "restore", file).stdout
    restored = OwnNode(owner)
    restored.repository = own_node.repository
    return said, restored


def rewritten(file, changes):
    with zipfile.ZipFile(file) as old:
        members = {name: old.read(name) for name in old.namelist()} | changes
    with zipfile.ZipFile(file, "w") as new:
        for name, data in members.items():
            if data is not None:
                new.writestr(name, data)


def with_sql(file, name, script):
    copy = file.with_name("copy.db")
    with zipfile.ZipFile(file) as archive:
        copy.write_bytes(archive.read(f"state/{name}"))
    with contextlib.closing(sqlite3.connect(copy)) as db:
        db.executescript(script)
    rewritten(file, {f"state/{name}": copy.read_bytes()})


def status(owner):
    return owner.json_here("status")


@pytest.mark.slow
def test_a_restore_ends_every_client_code_and_node_token(owner, file):
    hub = owner.serve()
    with connect(owner.url) as http:
        revoked, kept = (sign_in(http, owner.pairing_code()) for _ in range(2))
        request = {"code": owner.pairing_code("--node"), "name": "laptop"}
        node_token = http.post("/nodes/pair", json=request).json()["token"]
        open_code = owner.pairing_code("--node")
        run_here(owner, "backup", file)
        run_here(owner, "clients", "revoke", revoked.id)
        assert "`serve` is running" in owner.run("restore", file, exits=1).stderr
        assert kept.has_access()
        hub.end()

        assert "Pair and join again" in owner.run("restore", file).stdout

        owner.serve(port=None)
        for client in (revoked, kept):
            assert not client.has_access()
            assert client.refresh().status_code == 400
        assert rpc(http, node_token, "tools/list").status_code == 401
        assert http.post("/nodes/pair", json={"code": open_code, "name": "a"}).status_code == 400
        assert sign_in(http, owner.pairing_code()).has_access()
    with open_clones_database(owner.home) as db:
        assert db.value("PRAGMA journal_mode") == "wal"


def test_a_backup_is_private_and_holds_no_workspace(own_node, file):
    id = own_node.finish("run: echo 1 > a")["id"]
    run_here(own_node.owner, "backup", file)
    file.chmod(0o644)
    run_here(own_node.owner, "backup", file)

    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with zipfile.ZipFile(file) as archive:
        folders = {name.rpartition("/")[0] for name in archive.namelist()}
    assert folders == {"", "state", "state/secrets", "state/logs", f"state/logs/{id}"}


def test_a_backup_replaces_no_other_file(own_node, file):
    file.write_text("My notes")
    assert "is no backup" in run_here(own_node.owner, "backup", file, exits=1).stderr
    assert file.read_text() == "My notes"
    assert "no folder" in run_here(own_node.owner, "backup", file / "below", exits=1).stderr
    inside = own_node.owner.home.state / "backup"
    assert "elsewhere" in run_here(own_node.owner, "backup", inside, exits=1).stderr


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("moment", ["queued", "working"])
def test_a_restored_clone_keeps_its_later_work_and_never_runs_again(
    own_node, file, moment, damaged
):
    owner = own_node.owner
    runs = own_node.owner.user_home / "runs"
    own_node.configure(max_clones=0)
    id = own_node.start(f"{COUNTED}\n{HOLD}\nrun: echo later > later")
    if moment == "queued":
        own_node.configure(max_clones=1)
        run_here(owner, "backup", file)
    own_node.configure(max_clones=1)
    own_node.upkeep()
    own_node.wait_for_file(id, "holding")
    if moment == "working":
        own_node.call("send", id=id, text="say: Unread")
        run_here(owner, "backup", file)
        assert f"clone stop {id}" in run_here(owner, "restore", file, exits=1).stderr
    (own_node.workspace(id) / "go").touch()
    before = own_node.reaches(id, "done")
    newer = own_node.finish("run: echo 1 > newer")["id"]
    (own_node.workspace(id) / "unsaved").write_text("only here")
    heard = len(prompts(own_node, id))

    said, own_node = restore(own_node, file, damaged=damaged)

    own_node.upkeep()
    own_node.tidy()
    assert own_node.clone(id)["state"] == "stopped"
    assert id in said
    assert newer in said
    assert (own_node.workspace(newer) / "newer").exists()
    after = own_node.resume(before, "run: echo more > more")
    assert after["branch"] == before["branch"]
    assert own_node.saved_files(after) >= {"later", "more"}
    assert runs.read_text() == "ran\n"
    assert len(prompts(own_node, id)) == heard + 1
    [unsaved] = owner.home.root.glob(f"**/work/{id}/unsaved")
    is_in_place = unsaved.parent.resolve() == own_node.workspace(id)
    assert is_in_place == (moment == "working" or not damaged)


def test_a_restore_ends_a_resume_that_was_due(own_node, file):
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    own_node.kill_runner(id)
    assert own_node.reaches(id, "interrupted")["resume_at"]
    run_here(own_node.owner, "backup", file)
    _, own_node = restore(own_node, file)
    assert own_node.clone(id)["resume_at"] is None


def test_the_present_lock_and_topic_stay_and_a_new_home_gets_the_backups(owner, new_owner, file):
    owner.set_up("repo", "add", owner.repository(), "--mode", "ask")
    owner.home.notify_file.write_text('{"topic": "given-up"}')
    status(owner)
    run_here(owner, "backup", file)
    owner.home.notify_file.unlink()
    run_here(owner, "lock")

    assert "The hub is locked" in run_here(owner, "restore", file).stdout
    assert status(owner)["locked"]
    assert not owner.home.notify_file.exists()
    assert len(list(owner.home.root.glob("replaced-*/state/hub.db"))) == 1

    new = new_owner("new")
    run_here(new, "restore", file)
    assert "given-up" in new.home.notify_file.read_text()
    assert stat.S_IMODE(new.home.notify_file.stat().st_mode) == 0o600
    assert "project" in run_here(new, "repo", "list").stdout


def test_a_restored_node_revokes_its_token_and_can_join_again(owner, hub, file):
    def join():
        code = hub.pairing_code("node")
        run_here(owner, "join", hub.url, "--code", code, "--name", "laptop", "--no-service")
        return json.loads(owner.home.link_file.read_text())["token"]

    token = join()
    run_here(owner, "backup", file)
    assert "is revoked" in run_here(owner, "restore", file).stdout
    assert rpc(hub.http, token, "tools/list").status_code == 401
    assert rpc(hub.http, join(), "tools/list").status_code == 200


def test_a_restore_waits_for_a_program_that_has_a_database_open(own_node, file):
    run_here(own_node.owner, "backup", file)
    assert "Another program" in own_node.owner.run("restore", file, exits=1).stderr


def flip_a_byte(file):
    with zipfile.ZipFile(file) as archive:
        member = archive.getinfo("state/clones.db")
    data = bytearray(file.read_bytes())
    data[member.header_offset + member.compress_size // 2] ^= 0xFF
    file.write_bytes(data)


TRIGGER = "CREATE TRIGGER back AFTER UPDATE ON grants BEGIN UPDATE grants SET ended = NULL; END"
BAD_FILES = {
    "text": (lambda file: file.write_text("Hello"), "not a whole file"),
    "cut": (lambda file: file.write_bytes(file.read_bytes()[:-200]), "not a whole file"),
    "foreign": (lambda file: rewritten(file, {NOTE: None}), "not a whole file"),
    "flipped": (flip_a_byte, "damaged"),
    "newer": (lambda file: rewritten(file, {NOTE: '{"format": 2}'}), "newer release"),
    "newer db": (lambda file: with_sql(file, "hub.db", "PRAGMA user_version = 99"), "newer"),
    "no db": (lambda file: rewritten(file, {"state/clones.db": None}), "no clones.db"),
    "bad db": (lambda file: rewritten(file, {"state/hub.db": "x" * 999}), "cannot be read"),
    "no table": (lambda file: with_sql(file, "hub.db", "DROP TABLE nodes"), "cannot be read"),
    "trigger": (lambda file: with_sql(file, "hub.db", TRIGGER), "trigger"),
    "way out": (lambda file: rewritten(file, {"state/../../out": "x"}), "as no backup does"),
    "workspace": (lambda file: rewritten(file, {"work/a/b": "x"}), "as no backup does"),
    "journal": (lambda file: rewritten(file, {"state/hub.db-wal": "x"}), "as no backup does"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_refused_and_changes_nothing(owner, file, kind):
    spoil, cause = BAD_FILES[kind]
    status(owner)
    run_here(owner, "backup", file)
    spoil(file)
    run_here(owner, "allow", "loopback")
    before = sorted(owner.home.root.iterdir())

    assert cause in run_here(owner, "restore", file, exits=1).stderr

    assert status(owner)["allow"]
    assert sorted(owner.home.root.iterdir()) == before


def test_a_clone_whose_id_is_a_path_is_refused(own_node, new_owner, file):
    own_node.configure(max_clones=0)
    own_node.start("A task")
    run_here(own_node.owner, "backup", file)
    with_sql(file, "clones.db", "UPDATE clones SET id = '../../project'")
    assert "not one of ours" in run_here(new_owner("new"), "restore", file, exits=1).stderr


KILLED_AT_A_RENAME = """
import os, sys
from shadowclone_hub.cli.main import main
left = int(sys.argv.pop(1))
def die(event, _):
    global left
    if event == "os.rename" and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(die)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("renames", [0, 1])
def test_a_killed_restore_leaves_no_access_and_can_be_run_again(owner, file, renames):
    hub = owner.serve()
    with connect(owner.url) as http:
        client = sign_in(http, owner.pairing_code())
    run_here(owner, "backup", file)
    run_here(owner, "clients", "revoke", client.id)
    hub.end()
    usual, owner.command = owner.command, (sys.executable, "-B", "-c", KILLED_AT_A_RENAME)
    owner.run(renames, "restore", file, exits=9)
    owner.command = usual

    assert status(owner)["clients"] == 0
    run_here(owner, "restore", file)
    [listed] = owner.json_here("clients")
    assert listed["reason"] == "backup restored"


@pytest.mark.parametrize(("length", "exits"), [(255, 0), (256, 1)])
def test_a_name_may_be_as_long_as_a_files(owner, file, length, exits):
    status(owner)
    run_here(owner, "backup", file)
    rewritten(file, {f"state/logs/{'a' * length}": "x"})
    refusal = run_here(owner, "restore", file, exits=exits).stderr
    assert ("as no backup does" in refusal) == bool(exits)
