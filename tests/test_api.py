"""The public module: its exports, and the two jobs that it is for."""

import subprocess
import sys

import pytest
import trio

import shadowclone_hub.hub
import shadowclone_hub.serve
from shadowclone_hub import api
from tests.support.machine import FakeMachine

EXPORTS = """
    create_hub serve_hub Hub Home open_node Node Machine Watchable Report NodeStatus FEATURES
    Call ListClones Get Sessions Start Send Answer Stop Publish Archive Attach Kind Effort View
    Result Listing Detail Details Written SessionList Summary Question NodeInfo State
    Refusal Code OwnerError CloneWarning
"""


def test_it_exports_these_names_and_the_released_ones_stay():
    assert sorted(api.__all__) == sorted(EXPORTS.split())
    assert {name for name in vars(api) if name[0] != "_"} - {"Path", "open_forwarder"} == set(
        api.__all__
    )
    assert shadowclone_hub.hub.create_hub is api.create_hub
    assert shadowclone_hub.hub.Hub is api.Hub
    assert shadowclone_hub.serve.serve_hub is api.serve_hub


async def test_a_program_runs_a_hub_and_starts_and_reads_a_clone(tmp_path, nursery):
    machine = FakeMachine("elsewhere")
    await nursery.start(api.serve_hub, api.create_hub(str(tmp_path), machine=machine), 0)
    node = api.open_node(str(tmp_path))

    started = await node.call(api.Start(task="Why?", kind=api.Kind.QUESTION), "my script")
    machine.put(started.clone.id, state="done")
    with trio.fail_after(49):
        detail = await node.call(api.Get(id=started.clone.id, wait=50), "my script")

    assert (detail.clone.state, machine.effects[0].kind) == (api.State.DONE, "question")
    with pytest.raises(api.Refusal) as refused:
        await node.call(api.Stop(id="unknown1"), "my script")
    assert refused.value.code == api.Code.NOT_FOUND


def test_a_hub_does_not_load_what_only_pictures_and_terminals_need():
    script = "import sys, shadowclone_hub.api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"PIL", "shadowclone_hub.cli", "shadowclone_hub.clones.runner.run"} & set(loaded)
