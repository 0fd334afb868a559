"""What the terminal suggests for work that is merged."""


def test_merged_work_is_not_told_to_catch_up_with_its_base(own_node):
    owner = own_node.owner
    clone = own_node.finish("run: touch work")
    owner.commit(own_node.repository, {"other": ""})
    assert "--base main" in owner.set_up("clone", "show", clone["id"])
    owner.git(own_node.repository, "merge", "--no-edit", clone["branch"])
    assert "--base main" not in owner.set_up("clone", "show", clone["id"])
