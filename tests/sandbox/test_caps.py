"""What a sandbox may take of the machine. `tests/clones/confining/` has whole clones."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox import AgentSandbox, bubblewrap, caps, open_sandbox
from shadowclone_hub.sandbox.inside import PYTHON
from tests.sandbox.machine import attempt, command_in, sh
from tests.support.files import write
from tests.support.programs import ROOT, program

# Prints each folder in memory that can be written, and its size.
IN_MEMORY = """
import os
mounts = {line.split()[1]: line.split()[2] for line in open("/proc/self/mounts")}
for path, kind in mounts.items():
    if kind == "tmpfs" and os.path.isdir(path) and os.access(path, os.W_OK):
        found = os.statvfs(path)
        print(found.f_blocks * found.f_frsize, path)
"""


@pytest.mark.parametrize("sandbox", ["commands", "agent", "own"])
async def test_every_folder_in_memory_has_a_size(machine, sandbox):
    argv = [PYTHON, "-IS", "-c", IN_MEMORY]
    policy = machine.policy(programs=[PYTHON])
    async with open_sandbox(policy) as command_sandbox:
        command = await command_in(sandbox, policy, command_sandbox, argv)
        lines = (await run(command)).text.splitlines()
    sizes = {path: int(size) for size, path in (line.split(" ", 1) for line in lines)}
    of_the_host = os.statvfs(machine.folder)  # which may be in memory too
    allowed = {bubblewrap.SMALL_FOLDER_BYTES, bubblewrap.roomy_folder_bytes()}
    assert set(sizes.values()) <= {*allowed, of_the_host.f_blocks * of_the_host.f_frsize}
    assert sizes["/dev/shm"] == bubblewrap.roomy_folder_bytes()
    assert not {"/", "/dev"} & sizes.keys()


async def test_a_full_folder_refuses_more(machine, monkeypatch):
    monkeypatch.setattr(bubblewrap, "roomy_folder_bytes", lambda: 2**20)
    fill = "head -c 2000000 /dev/zero > $folder/file || stat -c %s $folder/file"
    output = await machine.turn(f"for folder in /dev/shm /var/tmp; do {fill}; done")
    assert output.split() == [str(2**20)] * 2


@pytest.mark.parametrize("confined", [True, False])
async def test_the_kernel_kills_an_agent_and_its_commands_first(machine, confined):
    own = int(Path("/proc/self/oom_score_adj").read_text())
    read = [PYTHON, "-IS", "-c", "print(open('/proc/self/oom_score_adj').read())"]
    async with open_sandbox(machine.policy(confined=confined)) as command_sandbox:
        for command in (
            await command_sandbox.agent_command(read, {}, AgentSandbox()),
            command_sandbox.command(read),
        ):
            assert int((await run(command)).text) == min(own + 500, 1000)


@pytest.mark.skipif(os.getuid() == 0, reason="the kernel exempts root from the limit")
async def test_one_sandbox_leaves_room_for_the_others(machine, monkeypatch):
    monkeypatch.setattr(caps, "MOST_PROCESSES_IN_A_SANDBOX", 10)
    async with open_sandbox(machine.policy()) as command_sandbox:
        spawn = "ulimit -p 100 || :; for n in $(seq 20); do sleep 301 >&- 2>&- & echo $n; done"
        assert 5 < len((await attempt(command_sandbox, spawn)).text.split()) < 10
        assert await sh(command_sandbox, "echo still") == "still"


@pytest.mark.parametrize("line", ["0::/user/hub", "8:pids:/user/hub"])
def test_a_control_groups_limit_on_processes_counts(tmp_path, monkeypatch, line):
    files = {"user/hub/pids.max": "max", "user/pids.max": "400", "user/pids.current": "10"}
    write(tmp_path / line.split(":")[1], files)
    write(tmp_path, {"own": f"1:cpu:/\n{line}\n"})
    monkeypatch.setattr(caps, "CGROUPS", tmp_path)
    monkeypatch.setattr(caps, "OWN_CGROUPS", tmp_path / "own")
    assert caps._tasks_of_this_user() >= len(list(Path("/proc/self/task").iterdir()))
    monkeypatch.setattr(caps, "_tasks_of_this_user", lambda: 60)
    assert caps.current_caps().processes == 50 + 300


AS_ROOT = """
import sys, trio
from tests.sandbox.machine import Machine

machine = Machine(sys.argv[1])
machine.put_on_path("/opt/tool/bin")
script = "tool; cat /opt/other/key || echo closed; chmod 600 /dev/full || echo kept; : > /dev/null"
print(trio.run(machine.turn, script))
"""


def test_root_reads_nothing_else_in_opt_and_cannot_change_the_hosts_devices(tmp_path):
    write(tmp_path, {"opt/tool/bin/tool": "#!/bin/sh\necho tool", "opt/other/key": "", "full": ""})
    as_root = [program("bwrap"), "--unshare-user", "--uid", "0", "--cap-add", "ALL"]
    as_root += ["--dev-bind", "/", "/", "--bind", tmp_path / "full", "/dev/full"]
    as_root += ["--tmpfs", "/opt"]
    needed = [path for path in (ROOT, sys.prefix, sys.base_prefix) if str(path).startswith("/opt")]
    for source, target in [
        *((path, path) for path in needed),
        *((tmp_path / "opt" / name, f"/opt/{name}") for name in ("tool", "other")),
    ]:
        as_root += ["--bind", source, target]
    argv = [*as_root, sys.executable, "-c", AS_ROOT, tmp_path]
    assert subprocess.check_output(argv, cwd=ROOT, text=True).split() == ["tool", "closed", "kept"]
