"""A terminal takes any unique start of an id, and knows the repository that it stands in."""

import attrs

from tests.support.in_process import run_here


def clone(owner, *arguments, **options):
    return owner.json_here("clone", *arguments, **options)


def test_each_command_takes_the_start_of_an_id(owner, own_node):
    waiting = own_node.finish("ask: touch a", "waiting")
    id = waiting["id"]
    clone(owner, "answer", id[:2].upper(), waiting["questions"][0]["id"][:3], "yes", "always")
    own_node.reaches(id, "done")
    for command, *more in ["show"], ["diff"], ["turns"], ["send", "--title", "New"], ["archive"]:
        assert clone(owner, command, id[:3], *more)["clone"]["id"] == id
    assert clone(owner, "delete", id[:1])["id"] == id


def test_a_start_that_two_ids_have_is_refused(owner, own_node):
    ended = own_node.store.clone(own_node.finish("say: Hello.")["id"])
    for id in ("abcdef01", "abcdef02"):
        own_node.store.add(attrs.evolve(ended, id=id), "The task.")
    assert clone(owner, "archive", "abcdef0", exits=1)["error"]["code"] == "invalid"
    assert "error" in clone(owner, "show", "abcdef1", exits=1)
    run_here(owner, "clone", "delete", "abcdef", exits=1)
    assert len(clone(owner, "list")["clones"]) == 3
