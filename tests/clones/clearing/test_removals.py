"""`archive` frees a workspace's place at once, and its files go afterwards."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until


def files_of_clones(home):
    return [*home.work.iterdir(), *home.root.glob("sandboxes/*"), *home.root.glob("objects/*")]


@pytest.mark.parametrize("discard", [False, True])
def test_a_service_answers_before_the_files_go_and_a_sweep_finishes_that(own_node, discard):
    id = own_node.finish("run: echo 1 > a")["id"]
    own_node.node.upkeep.is_service = True  # which dies before it removes anything
    if discard:
        own_node.confirmed("archive", id=id, discard=True)
    else:
        own_node.call("archive", id=id)
    assert not own_node.workspace(id).exists()
    assert list(own_node.owner.home.work.glob("*/a"))

    own_node.resume({"id": id}, "run: echo 2 > b")
    own_node.tidy()
    assert list(own_node.owner.home.work.iterdir()) == [own_node.workspace(id)]
    assert (own_node.workspace(id) / "b").exists()


def test_the_copy_that_run_keeps_goes_afterwards_too(own_node):
    own_node.register(mode=Mode.UNRESTRICTED)
    id = own_node.finish("run: echo cache > .gitignore; touch cache")["id"]
    own_node.call("run", id=id, command="true")
    own_node.reaches(id, "done")
    own_node.node.upkeep.is_service = True
    own_node.call("archive", id=id)
    assert list(own_node.owner.home.root.glob("objects/*/before-run/files/cache"))
    own_node.tidy()
    assert files_of_clones(own_node.owner.home) == []


def test_without_a_service_the_call_removes_them(own_node):
    own_node.call("archive", id=own_node.finish("run: echo 1 > a")["id"])
    assert files_of_clones(own_node.owner.home) == []


def test_a_running_hub_removes_them_soon(own_node):
    owner = own_node.owner
    id = own_node.finish("run: echo 1 > a")["id"]
    owner.serve()
    with connect(owner.url) as http:
        client = sign_in(http, owner.json_here("pair")["code"])
        client.result("shadowclone_clone", operation="archive", id=id)
    until(lambda: not files_of_clones(owner.home), "the files to go")
