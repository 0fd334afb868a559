"""The public module: the two jobs that it is for."""

import subprocess
import sys

import pytest
import trio

from shadowclone_hub import api
from tests.support.machine import FakeMachine


async def test_a_program_runs_a_hub_and_starts_and_reads_a_clone(tmp_path, nursery):
    machine = FakeMachine("elsewhere")
    await nursery.start(api.serve_hub, api.create_hub(str(tmp_path), machine=machine), 0)
    node = api.open_node(str(tmp_path))

    started = await node.call(api.Start(task="Why?", kind=api.Kind.QUESTION), "my script")
    machine.put(started.clone.id, state="done")
    with trio.fail_after(49):
        detail = await node.call(api.Get(id=started.clone.id, wait=50), "my script")

    assert detail.clone.state == api.State.DONE
    assert machine.effects[0].kind == "question"
    with pytest.raises(api.Refusal) as refused:
        await node.call(api.Stop(id="unknown1"), "my script")
    assert refused.value.code == api.Code.NOT_FOUND


def test_a_hub_does_not_load_what_only_pictures_and_terminals_need():
    script = "import sys, shadowclone_hub.api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"PIL", "shadowclone_hub.cli", "shadowclone_hub.runner.run"} & set(loaded)
