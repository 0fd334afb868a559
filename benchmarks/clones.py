"""What a clone costs: the runner's memory, and the time that the hub adds to an agent's start."""

import contextlib
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.agents import set_up_agent
from tests.support.model import Run, ScriptedModel
from tests.support.owner import Owner
from tests.support.sign_in import connect, sign_in

ROUNDS = 9
ALONE = ("claude", "-p", "--output-format", "stream-json", "--verbose", "Hello")


def seconds_to_first_request(model, start):
    before = len(model.requests)
    began = time.perf_counter()
    result = start()
    while len(model.requests) == before:
        time.sleep(0.002)
    return time.perf_counter() - began, result


def alone(owner, model, repository):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    seconds, agent = seconds_to_first_request(
        model, lambda: subprocess.Popen(ALONE, env=owner.env, cwd=repository, **quiet)
    )
    agent.wait()
    return seconds


def through_the_hub(owner, model, client):
    """The seconds, the most that the runner held, and the most that it shared with no process."""
    task = model.script(Run("echo 1 > a"))
    seconds, _ = seconds_to_first_request(
        model, lambda: client.result("shadowclone_clone", operation="start", task=task)
    )
    runner = min(owner.runners(), key=psutil.Process.create_time)
    peak = unshared = 0
    with contextlib.suppress(psutil.Error):
        while runner.is_running() and (now := peak_bytes(runner)):
            peak = now
            unshared = max(unshared, runner.memory_full_info().uss)
            time.sleep(0.01)
    return seconds, peak, unshared


def peak_bytes(process):
    try:
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        return next((int(line.split()[1]) * 1024 for line in status if "VmHWM" in line), 0)
    except OSError:
        return 0


def measure(owner, model):
    set_up_agent(owner, "claude", model)
    repository = owner.repository(files={f"src/{n}.py": f"N = {n}\n" for n in range(100)})
    owner.serve()
    with connect(owner.url) as http:
        client = sign_in(http, owner.json("pair")["code"])
        print(
            f"{'mode':14}{'alone':>9}{'as a clone':>12}{'added':>9}{'runner':>11}{'unshared':>11}"
        )
        for mode in ("unrestricted", "sandboxed"):
            owner.run("repo", "add", repository, "--mode", mode)
            rounds = [
                (alone(owner, model, repository), *through_the_hub(owner, model, client))
                for _ in range(ROUNDS)
            ]
            own, cloned, peaks, unshared = zip(*rounds, strict=True)
            own = statistics.median(own)
            cloned = statistics.median(cloned)
            times = f"{own:7.2f} s{cloned:10.2f} s{cloned - own:7.2f} s"
            print(f"{mode:14}{times}{max(peaks) / 1e6:8.1f} MB{max(unshared) / 1e6:8.1f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        owner = Owner(folder)
        try:
            measure(owner, model)
        finally:
            owner.close()


if __name__ == "__main__":
    main()
