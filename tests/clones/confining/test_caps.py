"""Whole clones under the caps on processes and memory."""

import os
import re

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.sandbox import memory
from tests.support.files import write
from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.puppet import HOLD
from tests.support.systemd import UserSystemd
from tests.support.waiting import until

LIMIT = 120
# It tries for a few more than the limit, and then takes each place that comes free for a while.
SPAWNER = f"""
import os, pathlib, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pathlib.Path("ready").touch()
while not os.path.exists("go"):
    time.sleep(0.05)
made = 0
for _ in range({LIMIT} + 1000):
    try:
        if made == {LIMIT} + 10:
            break
        if os.fork() == 0:
            os.execlp("sleep", "sleep", "301")
        made += 1
    except BlockingIOError:
        pathlib.Path("refused").touch()
        time.sleep(0.02)
time.sleep(300)
"""


@pytest.mark.skipif(os.getuid() == 0, reason="the kernel exempts root from the limit")
@pytest.mark.parametrize("mode", list(Mode))
def test_clones_are_capped_before_the_hub_and_stop_works(own_node, mode):
    owner = own_node.owner
    owner.commit(own_node.repository, {"spawner.py": SPAWNER})
    own_node.register(mode=mode)
    # In a user namespace of its own, the limit counts only this node's processes.
    limited = (program("unshare"), "--map-current-user", program("prlimit"), f"--nproc={LIMIT}")
    hub = owner.serve(prefix=limited)
    enter = (program("nsenter"), f"--target={hub.process.pid}", "--user", "--preserve-credentials")
    owner.command = (*enter, *limited[2:], *owner.command)

    tasks = [f"run: exec python3 spawner.py {number}" for number in range(2)]
    ids = [owner.json("clone", "start", task)["clone"]["id"] for task in tasks]
    for id in ids:
        own_node.wait_for_file(id, "ready")
    for id in ids:
        (own_node.workspace(id) / "go").touch()
    for id in ids:
        own_node.wait_for_file(id, "refused")
    assert LIMIT / 4 < len(own_node.running("sleep 301")) < LIMIT * 3 / 4

    for id in ids:
        owner.run("clone", "stop", id)
        assert "refused" in own_node.saved_files(own_node.reaches(id, "stopped"))
    until(lambda: not own_node.running("sleep 301"), "their processes to be gone")
    assert not re.search("Traceback|thread", hub.output)


def test_a_clone_runs_although_systemd_cannot_cap_its_memory(own_node, tmp_path_factory):
    with UserSystemd(own_node.owner, tmp_path_factory.mktemp("run")):
        assert memory.scope(own_node.owner.env) == []
        assert own_node.finish("say: Fine.")["report"] == "Fine."


@pytest.mark.parametrize(
    ("is_forked", "kernel", "expected"),
    [
        (False, "enforces", "started in it"),
        (False, "ignores", "uncapped"),
        (True, "enforces", "moved into it"),
        (True, "refuses a move", "started in it"),
        (True, "ignores", "uncapped"),
    ],
)
def test_a_runner_gets_a_scope_only_if_its_cap_reads_back(own_node, is_forked, kernel, expected):
    """A test can have no control groups of its own, so files stand in for the kernel's."""
    owner = own_node.owner
    groups = owner.folder / "groups"
    in_force = "max" if kernel == "ignores" else memory.most_memory()
    write(groups, {"own": "0::/scope\n", "scope/memory.max": f"{in_force}\n"})
    members = groups / "scope/cgroup.procs"
    if kernel == "refuses a move":
        members.mkdir()
    swaps = f"{memory.CGROUPS}) word={groups};; {memory.OWN_CGROUPS}) word={groups}/own;;"
    script = f"""echo "$*" >> ~/scopes; while [ "$1" != -- ]; do shift; done; shift
    for word; do case $word in {swaps} esac; shift; set -- "$@" "$word"; done; exec "$@" """
    write_program(owner, "systemd-run", script)
    owner.env["XDG_RUNTIME_DIR"] = str(owner.folder)
    if not is_forked:
        own_node.context.launcher.fork_server = None
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    [runner] = own_node.runners(id)
    scopes = (owner.user_home / "scopes").read_text()
    assert f"MemoryMax={memory.most_memory()}" in scopes
    assert (id in scopes) == (expected == "started in it")
    is_moved = members.is_file() and members.read_text() == str(runner.pid)
    assert is_moved == (expected == "moved into it")
