"""What an agent writes neither runs unasked nor reaches the owner's checkout."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.programs import program


def test_a_relative_folder_on_path_runs_no_git_of_the_agents(desk):
    desk.owner.env["PATH"] = "bin:" + desk.owner.env["PATH"]
    trace = desk.owner.folder / "ran"
    script = f"#!/bin/sh\\ntouch {trace}"
    clone = desk.finish(f"run: mkdir bin; printf '{script}' > bin/git; chmod +x bin/git")
    assert "bin/git" in desk.saved_files(clone)
    assert not trace.exists()


@pytest.mark.programs
def test_a_writable_folder_around_the_checkout_leaves_that_read_only(desk):
    program("bwrap")
    checkout = desk.owner.repository("code/app")
    desk.register(checkout, mode=Mode.SANDBOXED, writable=(str(checkout.parent),))
    desk.finish(f"run: touch {checkout}/stray {checkout.parent}/granted")
    assert (checkout.parent / "granted").exists()
    assert desk.git("status", "--short") == ""
