"""The views of a whole clone, and what is made of a clone's words."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.clones.log import MOST_BYTES, Log
from shadowclone_hub.model.refusal import Refusal
from tests.support.caps import capped
from tests.support.clock import FakeClock

KEY = "ghp_" + "a1" * 18


def test_the_views_show_a_turn_under_way_and_a_cursor_alone_goes_on(own_node):
    own_node.owner.commit(own_node.repository, {".gitignore": "reports\n"})
    clone = own_node.finish("run: echo 1 > first")
    turn = "run: seq 20000 > numbers; mkdir reports; seq 20000 > reports/audit.md\nask: true"
    id = own_node.resume(clone, turn, "waiting")["id"]
    changes = own_node.text(id, "changes", since="turn")
    assert "+20000 -0 numbers" in changes
    assert "first" not in changes
    assert changes.endswith("  reports/audit.md\n")
    for view, path in (("diff", "numbers"), ("file", "reports/audit.md")):
        pages = [own_node.call("get", id=id, view=view, path=path)]
        (own_node.workspace(id) / path).write_text("changed")
        while pages[-1]["cursor"]:
            pages.append(own_node.call("get", id=id, cursor=pages[-1]["cursor"]))
        lines = "".join(page["text"] for page in pages).replace("+", "").splitlines()
        assert lines[-20000:] == [str(number) for number in range(1, 20001)]
    assert own_node.refusal("get", id=id, view="file", path=".git/config")["code"] == "invalid"


def test_odd_bytes_and_huge_lines_stop_nothing_and_each_result_keeps_its_size(own_node):
    chunk = {"sessionUpdate": "agent_message_chunk", "content": {"text": "HUGE"}}
    line = json.dumps({"method": "session/update", "params": {"update": chunk}}).encode()
    clone = own_node.finish(
        "run: printf '\\377\\376 \\033[2J \\342\\200\\256' | tee odd\n"
        "run: head -c 3000000 /dev/zero | tr '\\0' '\\1' | tee long\n"
        "raw: b'\\xff not JSON'\nraw: b'[' * 100000\nraw: b'null'\n"
        f"raw: {line!r}.replace(b'HUGE', 'é\\u2028'.encode() * 600000 + b'\\xff')\n"
        "say: \ud83d and \u2028"
    )
    assert clone["report"].endswith("[cut]")
    assert own_node.saved_files(clone) == {"README.md", "odd", "long"}
    shown = own_node.text(clone["id"], "log") + own_node.text(clone["id"], "diff", path="odd")
    assert "\\x1b[2J \\u202e" in shown
    assert not set(shown) & {"\x1b", "\u202e", "\x01"}
    assert own_node.call("get", id=clone["id"], path="long")["cursor"]


def test_secrets_are_masked_wherever_they_show(own_node):
    own_node.owner.env["DEPLOY_PASSWORD"] = "correct horse"
    own_node.register(env=("DEPLOY_PASSWORD",), check="cat leak")
    leak = f'run: echo "$DEPLOY_PASSWORD" {KEY} | tee leak; git init -q "$DEPLOY_PASSWORD"'
    clone = own_node.finish(f"{leak}\nsay: It is correct horse\nask: echo correct horse", "waiting")
    id = clone["id"]
    shown = json.dumps([clone, own_node.call("list"), own_node.answer(clone, "deny")])
    shown += own_node.text(id, "log") + own_node.text(id, "diff")
    assert "+[masked] [masked]" in shown
    assert "correct horse" not in shown
    assert KEY not in shown


@capped()
def test_a_log_keeps_20_mib_and_its_cursors_stay_true(tmp_path):
    log = Log(tmp_path / "log", FakeClock())
    entry = "x" * (64 * 1024 - len("00:00:00 out: \n"))
    for _ in range(MOST_BYTES // (64 * 1024)):
        log.write("out", entry)

    def stored():
        return sum(file.stat().st_size for file in log.folder.iterdir())

    assert stored() == MOST_BYTES
    assert log.page(None, 100).text.startswith("00:00:00 out: x")

    log.write("out", "one more")
    assert MOST_BYTES * 0.9 < stored() < MOST_BYTES
    assert log.page(None, 100).text.startswith(
        "[the oldest part of this log was dropped]\n00:00:00"
    )
    assert log.page(f"log_{MOST_BYTES}", 100).text == "00:00:00 out: one more\n"
    assert log.page("latest", 100).text == "00:00:00 out: one more\n"


@given(entries=st.lists(st.text(), max_size=8), size=st.integers(40, 200))
def test_the_pages_of_a_log_add_up_to_it(tmp_path_factory, entries, size):
    log = Log(tmp_path_factory.mktemp("log"))
    for entry in entries:
        log.write("out", entry)
    pages = [log.page(None, size)]
    while pages[-1].more:
        pages.append(log.page(pages[-1].resume, size))
    whole = "".join(page.text for page in pages)
    assert whole == "".join(file.read_text() for file in log.folder.iterdir())
    assert max(len(json.dumps(page.text)) for page in pages) <= size
    assert len([line for line in whole.splitlines() if not line.startswith(" ")]) == len(entries)
    assert whole.endswith(log.page("latest", size).text)


@pytest.mark.parametrize("cursor", ["log_1", "log_-1", "0", "log_٣", "log_" + "9" * 5000])
def test_a_strange_cursor_is_refused(tmp_path, cursor):
    with pytest.raises(Refusal, match="cursor"):
        Log(tmp_path).page(cursor, 100)
