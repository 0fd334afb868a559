"""The limits of what is kept, read and written for a clone, each at it and past it."""

import gzip
import os
import tempfile
from datetime import UTC, datetime, timedelta

import attrs
import pytest
import trio

from shadowclone_hub.base.copying import list_tree, size_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.forge.github.places import Place
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.git.urls import parse_git_url
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.reports import MOST_KEPT_BYTES, REPORTS_FOLDER
from shadowclone_hub.workspaces import (
    archives,
    installed,
    keeping,
    kept_setups,
    lacks,
    replaying,
    scanning,
)
from shadowclone_hub.workspaces.commit_message import Account, commit_message
from shadowclone_hub.workspaces.finding import find_commands
from shadowclone_hub.workspaces.relocating import NotReusable
from tests.workspaces.clone import COMMIT, call


def in_a_thread(function, *arguments):
    return trio.run(trio.to_thread.run_sync, function, *arguments)


def test_the_bytes_of_reports_that_are_kept(project):
    clone = project.start()
    clone.run(f"mkdir {REPORTS_FOLDER}; truncate -s {MOST_KEPT_BYTES} {REPORTS_FOLDER}/a")
    clone.run(f"echo > {REPORTS_FOLDER}/b")
    assert clone.do(keeping.keep_reports).reports == [f"{REPORTS_FOLDER}/b"]
    assert keeping.kept_paths(clone.ws) == [f"{REPORTS_FOLDER}/a"]


def test_the_number_of_reports_that_are_kept(project, monkeypatch):
    monkeypatch.setattr(keeping, "MOST_KEPT_FILES", 2)
    clone = project.start()
    clone.run(f"mkdir {REPORTS_FOLDER}; cd {REPORTS_FOLDER}; touch a b c")
    assert clone.do(keeping.keep_reports).reports == [f"{REPORTS_FOLDER}/c"]


def test_the_size_and_the_age_of_a_kept_setup(project, monkeypatch, tmp_path):
    clone = project.start()
    clone.ws.policy.home.mkdir(parents=True, exist_ok=True)
    before = in_a_thread(list_tree, clone.path)
    package = clone.path / "package"
    package.write_bytes(bytes(4096))
    size = size_of([package.stat(), *in_a_thread(list_tree, clone.ws.policy.home).values()])
    copy = tmp_path / "copies" / "copy"

    def keep(limit):
        monkeypatch.setattr(kept_setups, "MOST_BYTES", limit)
        in_a_thread(kept_setups.keep, clone.ws, before, copy)

    with pytest.raises(NotReusable):
        keep(size - 1)
    keep(size)
    (copy / "manifest.json").write_text("damaged")
    keep(size)
    with kept_setups.reading(copy) as again:
        assert again

    made = datetime(2030, 1, 1, tzinfo=UTC)
    os.utime(copy / "manifest.json", (made.timestamp(),) * 2)
    kept_setups.discard_if_old(copy, made + timedelta(days=7, seconds=-1))
    assert copy.exists()
    kept_setups.discard_if_old(copy, made + timedelta(days=7))
    assert not copy.exists()


@pytest.mark.parametrize(("size", "unreadable"), [(2**20, ()), (2**20 + 1, ("package.json",))])
def test_the_size_of_a_manifest(project, size, unreadable):
    project.commit({"package.json": "{}".rjust(size)})
    assert call(find_commands, project.path, "main", "", project.owner.env).unreadable == unreadable


@pytest.mark.parametrize(("room", "leaks"), [(0, 1), (-1, 0)])
def test_the_size_of_an_archive_that_is_searched(project, monkeypatch, room, leaks):
    secret = "Zq8xK2mP9vL4nR7t"
    packed = gzip.compress(f"{secret} ".encode() * 100, mtime=0)
    monkeypatch.setattr(archives, "MOST_PACKED_BYTES", len(packed) + room)
    project.commit({"a.gz": packed})
    git = owners_git(project.path, project.owner.env)
    with tempfile.TemporaryFile() as spool:
        assert len(call(scanning.scan, git, "main", [], [secret], {}, spool)) == leaks


def test_the_subject_and_the_body_of_a_saves_commit():
    def paragraphs(request, report=None):
        return commit_message("abcd1234", Account(request, report), []).split("\n\n")

    assert paragraphs("x" * 72)[0] == "x" * 72
    assert paragraphs("x" * 73)[0] == "x" * 71 + "…"
    assert paragraphs("A task", "x" * 4000)[1] == "x" * 4000
    assert paragraphs("A task", "x" * 4001)[1] == "x" * 4000 + "…"


def test_the_length_of_a_repositorys_url():
    longest = "https://git.example/".ljust(4000, "a")
    assert parse_git_url(longest).text == longest
    with pytest.raises(Refusal):
        parse_git_url(f"{longest}a")


@pytest.mark.parametrize("count", [20, 21])
def test_the_number_of_lacks(project, count):
    clone = project.start()
    phrases = [f"thing {number}" for number in range(count)]
    assert [lack.phrase for lack in clone.do(lacks.find_lacks, phrases, [])] == phrases[:20]


@pytest.mark.parametrize(("count", "left"), [(200, 0), (202, 1)])
def test_an_inherited_lack_ends_only_if_all_its_paths_are_known(project, count, left):
    project.commit({".gitignore": "lib/\n"})
    clone = project.finish(f"mkdir lib; cd lib; touch $(seq -f %03g.py {count})")
    clone.remove()
    clone.make()
    clone.turn("mkdir lib; cd lib; touch $(seq -f %03g.py 201); git add -f .")
    assert len(clone.ws.ledger.lacks) == left


def test_the_number_of_rewrites_whose_commits_are_remembered(project):
    clone = project.finish("touch a")
    move = replaying.Move(clone.branch, clone.ws.last_commit, clone.ws.base.commit)
    for count in (99, 100):
        earlier = tuple(f"{number:040}" for number in range(count))
        ledger = attrs.evolve(clone.ws.ledger, dropped=earlier)
        after = call(replaying.after_move, clone.ws.owner(), ledger, move)
        assert after.dropped == (*earlier[-99:], move.old)


@pytest.mark.parametrize(("most", "listed"), [(2, ["- One", "- Two"]), (1, ["- Two"])])
def test_the_subjects_in_a_replayed_commit(project, monkeypatch, most, listed):
    monkeypatch.setattr(replaying, "_MOST_SUBJECTS", most)
    clone = project.finish("touch a")
    clone.run(f"touch b; {COMMIT} One; touch c; {COMMIT} Two")
    project.git("branch", "-f", clone.branch, "main")
    clone.save()
    assert project.git("log", "-1", "--format=%b", clone.branch).splitlines() == listed
    assert clone.saved_files() == {"README.md", "b", "c"}


@pytest.mark.parametrize(("padding", "own_code"), [(0, []), (1, ["tool/six.py"])])
def test_what_is_past_the_read_part_of_a_packages_record_counts_as_work(
    tmp_path, monkeypatch, padding, own_code
):
    monkeypatch.setattr(installed, "_MOST_RECORD_BYTES", 100)
    record = "tool/six-1.dist-info/RECORD"
    (tmp_path / record).parent.mkdir(parents=True)
    (tmp_path / record).write_text("six.py".rjust(100 + padding, "\n"))
    paths = dict.fromkeys((record, "tool/six.py"), "tool")
    assert installed.own_code_among(tmp_path, paths) == own_code


def test_the_digits_of_an_issues_number():
    address = "https://github.example/acme/app/issues/"
    assert Place.of_link(address + "9" * 10)[1] == 10**10 - 1
    with pytest.raises(OwnerError):
        Place.of_link(address + "9" * 11)
