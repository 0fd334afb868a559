"""Paths as a phone types them or a view shows them, and files as people save them."""

import os

import pytest

from shadowclone_hub.clones.records import Delivery

STORED = [
    "cafe\u0301/don\u2019t.md",
    "Shot 9.41\u202fAM.txt",
    "two\nlines",
    "a\u200bb",
    "caf\udce9",
]
TYPED = ["caf\u00e9/don't.md", "Shot 9.41 AM.txt"]
WRITE = "python3 -c \"import os; os.mkdir('cafe\\u0301'); [open(n, 'w').write('Odd') for n in {}]\""


def test_a_path_is_found_as_it_is_typed_and_as_changes_spells_it(own_node):
    id = own_node.finish(f"run: {WRITE.format(ascii(STORED))}")["id"]
    listed = own_node.call("get", id=id, view="changes")["files"]
    assert len(listed) == len(STORED)
    for path in (*TYPED, *(file["path"] for file in listed)):
        assert own_node.text(id, "file", path=path) == "Odd", path
        assert "+Odd" in own_node.text(id, "diff", path=path), path
    own_node.call("archive", id=id)
    assert own_node.text(id, "file", path=TYPED[0]) == "Odd"


def test_a_lookalike_opens_no_private_file(own_node):
    private = "cafe\u0301.env"
    own_node.owner.commit(own_node.repository, {".gitignore": "*.env", ".worktreeinclude": "*.env"})
    (own_node.repository / private).write_text("Private")
    id = own_node.finish("say: Hello")["id"]
    for path in ("caf\u00e9.env", "\uff0egit/config"):
        assert "error" in own_node.attempt("get", id=id, view="file", path=path)


def test_a_comment_gets_its_line_from_a_lookalike_in_utf_16(own_node):
    own_node.owner.commit(own_node.repository, {STORED[0]: "One\r\nTwo\r\n".encode("utf-16")})
    id = own_node.finish("say: Hello")["id"]
    own_node.configure(max_clones=0)
    own_node.call("send", id=id, comments=[f"{TYPED[0]}:2:Why?"])
    text = own_node.store.messages(id, Delivery.PENDING)[-1].text
    assert "> 2 | Two" in text


def test_a_file_whose_name_git_refuses_is_named(own_node):
    clone = own_node.finish("run: touch git~1")
    [lack] = [each for each in clone["warnings"] if each["code"] == "not_on_branch"]
    assert "git~1" in lack["text"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_worktreeinclude_works_as_people_save_it(own_node, encoding):
    lines = ["./a.env", "# Clés", "  b.env\t", "conf\\c.env", ".\\d.env", "*.key", "!./no.key"]
    wanted = ["a.env", "b.env", "conf/c.env", "d.env", "yes.key"]
    unwanted = ["no.key", "conf/a.env"]
    patterns = "\r\n".join(lines).encode(encoding)
    own_node.owner.commit(
        own_node.repository, {".gitignore": "*.env\n*.key\n", ".worktreeinclude": patterns}
    )
    (own_node.repository / "conf").mkdir()
    for name in wanted + unwanted:
        (own_node.repository / name).touch()
    workspace = own_node.workspace(own_node.finish("say: Hello")["id"])
    assert [name for name in wanted + unwanted if os.path.lexists(workspace / name)] == wanted
