"""A diff shows each change, and no more than the change."""


def test_a_change_of_bytes_or_line_ends_shows_on_one_side(own_node):
    (own_node.repository / "latin").write_bytes(b"caf\xe9\n")
    (own_node.repository / "ends").write_bytes(b"same\r\n")
    (own_node.repository / "windows").write_bytes(b"old\r\n")
    own_node.git("add", ".")
    own_node.git("commit", "-m", "Add old files")
    task = r"run: printf 'caf\357\277\275\n' > latin; echo same > ends; printf 'new\r\n' > windows"
    diff = own_node.text(own_node.finish(task)["id"], "diff")
    assert "-caf\\xe9\n+caf\ufffd\n" in diff
    assert "-same\\r\n+same\n" in diff
    assert "-old\n+new\n" in diff


def test_a_moved_file_counts_only_its_changed_lines(own_node):
    own_node.owner.commit(own_node.repository, {"old.py": "".join(f"{n}\n" for n in range(200))})
    clone = own_node.finish("run: mkdir lib; sed s/^100$/x/ old.py > lib/new.py; rm old.py")
    assert clone["changes"] == {"files": 1, "added": 1, "removed": 1}
    for path in (None, "lib", "lib/new.py", "old.py"):
        diff = own_node.text(clone["id"], "diff", path=path)
        assert diff.startswith("1 file changed\n  lib/new.py (+1 -1, renamed from old.py)\n")
        assert "-100\n+x\n" in diff
        assert "+199" not in diff
