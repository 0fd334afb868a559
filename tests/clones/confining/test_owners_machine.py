"""What an agent writes neither runs unasked nor reaches the owner's checkout."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.programs import program


def test_a_relative_folder_on_path_runs_no_git_of_the_agents(own_node):
    own_node.owner.env["PATH"] = "bin:" + own_node.owner.env["PATH"]
    trace = own_node.owner.folder / "ran"
    script = f"#!/bin/sh\\ntouch {trace}"
    clone = own_node.finish(f"run: mkdir bin; printf '{script}' > bin/git; chmod +x bin/git")
    assert "bin/git" in own_node.saved_files(clone)
    assert not trace.exists()


@pytest.mark.programs
def test_a_writable_folder_around_the_checkout_leaves_that_read_only(own_node):
    program("bwrap")
    checkout = own_node.owner.repository("code/app")
    own_node.register(checkout, mode=Mode.SANDBOXED, writable=(str(checkout.parent),))
    own_node.finish(f"run: touch {checkout}/stray {checkout.parent}/granted")
    assert (checkout.parent / "granted").exists()
    assert own_node.git("status", "--short") == ""
