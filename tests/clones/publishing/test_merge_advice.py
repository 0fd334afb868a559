"""A `merge` that cannot be names the step that leads to one."""


def test_a_review_names_the_clone_that_it_read(own_node):
    own_node.register(merge=True)
    source = own_node.finish("run: touch work")
    review = own_node.finish("say: Fine.", kind="review", **{"from": source["id"]})
    assert source["id"] in own_node.refusal("merge", id=review["id"])["message"]


def test_a_waiting_clone_needs_an_answer(own_node):
    own_node.register(merge=True)
    clone = own_node.finish("ask: touch work", "waiting")
    assert "`answer`" in own_node.refusal("merge", id=clone["id"])["message"]
