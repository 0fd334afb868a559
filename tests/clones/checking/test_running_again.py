"""The same `run` is no repeat once the owner has made its result out of date."""

import pytest

from shadowclone_hub.agents.kind import Mode


@pytest.fixture
def id(own_node):
    own_node.register(mode=Mode.UNRESTRICTED, check="echo first")
    return own_node.finish("run: echo one > work")["id"]


def ran(own_node, id, **arguments):
    repeated = own_node.call("run", id=id, **arguments)["repeated"]
    return repeated, own_node.reaches(id, "done")["run"]["output"]


def test_an_edit_by_hand_makes_it_new_once(own_node, id):
    ran(own_node, id, command="cat work")
    (own_node.workspace(id) / "work").write_text("two\n")
    assert ran(own_node, id, command="cat work") == (False, "two\n")
    assert ran(own_node, id, command="cat work") == (True, "two\n")


def test_another_check_makes_it_new(own_node, id):
    ran(own_node, id)
    own_node.register(mode=Mode.UNRESTRICTED, check="echo second")
    assert ran(own_node, id) == (False, "second\n")
    assert ran(own_node, id) == (True, "second\n")


def test_with_its_own_request_id_it_stays_a_repeat(own_node, id):
    ran(own_node, id, command="cat work", request_id="mine")
    (own_node.workspace(id) / "work").write_text("two\n")
    assert ran(own_node, id, command="cat work", request_id="mine") == (True, "one\n")
