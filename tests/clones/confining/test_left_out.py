"""What a clone shows of its repository's registration is true of that as it is now."""

import pytest

from tests.support.warnings import codes, warning_text


@pytest.mark.parametrize("cause", [{"env": ("NOT_SET",)}, {"check": "true", "mode_chosen": False}])
def test_left_out_goes_with_its_cause(own_node, cause):
    own_node.register(**cause)
    id = own_node.finish("run: touch a")["id"]
    assert codes(own_node.listed(id)) == ["left_out"]
    own_node.register()
    assert codes(own_node.listed(id)) == []
    assert codes(own_node.clone(id)) == []


def test_left_out_names_only_the_variables_that_the_node_still_lacks(own_node):
    own_node.register(env=("GIVEN_LATER", "NOT_SET"))
    id = own_node.finish("run: touch a")["id"]
    own_node.owner.env["GIVEN_LATER"] = "1"
    text = warning_text(own_node.clone(id), "left_out")
    assert "NOT_SET" in text
    assert "GIVEN_LATER" not in text


def test_a_listed_clone_offers_a_preview_that_was_added_since(own_node):
    id = own_node.finish("run: touch a")["id"]
    assert "preview" not in own_node.listed(id)["actions"]
    own_node.register(preview="true")
    assert "preview" in own_node.listed(id)["actions"]
