"""A write that names the commit which the owner saw takes no other work."""


def test_work_with_the_same_counts_is_refused_until_it_is_the_one_named(own_node, tmp_path):
    own_node.register(publish=True, merge=True)
    origin = tmp_path / "origin.git"
    own_node.git("clone", "-q", "--bare", ".", origin)
    own_node.git("remote", "add", "origin", origin)
    seen = own_node.finish("run: echo 1 > a")
    id = seen["id"]
    own_node.wait_for_runners()
    (own_node.workspace(id) / "a").write_text("2\n")

    for operation in ("merge", "publish", "undo"):
        assert own_node.refusal(operation, id=id, commit=seen["commit"])["code"] == "invalid"

    present = own_node.listed(id)
    assert present["changes"] == seen["changes"]
    assert present["commit"] == own_node.git("rev-parse", seen["branch"])
    own_node.call("merge", id=id, commit=present["commit"][:12].upper())
    assert own_node.git("-C", origin, "show", "main:a") == "2"
    assert own_node.call("merge", id=id, commit=present["commit"])["repeated"]
    assert own_node.refusal("merge", id=id, commit=seen["commit"])["code"] == "invalid"
