"""Where the owner waits for git and the runner, beside the same steps by hand.

The figures are the CPU time of whole process trees, with sandboxed clones and a scripted agent.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

from benchmarks.cpu import cost_of, used, used_at_rest, wait_for_all
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.clones.processes import adopt_orphans
from tests.support.own_node import OwnNode
from tests.support.owner import Owner
from tests.support.puppet import set_up_puppet

ROUNDS = 5
INCLUDED_FILES = 30_000
SIZES = {"small": (100, 10, 2), "large": (30_000, 5_000, 2_000)}  # files, commits and refs
LIMITS = {
    "the agent's end until done, small": 35,
    "the agent's end until done, large": 6,
    "view diff, small": 40,
    "view diff, large": 6,
    "send until the prompt, small": 8,
    "send until the prompt, large": 8,
    "a start with node_modules/": 4,
}
EDIT = "for n in 0 1 2; do echo $$ >> src/0/$n.txt; done; echo new > new-$(date +%N).txt"
# It costs nothing while it waits, unlike a loop that sleeps.
HOLD = "mkfifo .git/gate; cat .git/gate; rm .git/gate"


def build(owner, name, files, commits, refs):
    """Make a repository with files of 2 KB. Half of its refs are tags, and half branches."""
    repository = owner.repository(name)
    chance = random.Random(0)

    def file(number):
        text = chance.randbytes(1000).hex("\n", 40)
        return f"M 644 inline src/{number // 40}/{number % 40}.txt\ndata {len(text)}\n{text}\n"

    stream = []
    for number in range(1, commits + 1):
        stream.append(f"commit refs/heads/main\nmark :{number}\n")
        stream.append(f"committer A <a@example.com> {1_700_000_000 + number} +0000\ndata 0\n")
        stream += map(file, range(files) if number == 1 else [chance.randrange(files)])
    for number in range(refs):
        kind = "tags" if number % 2 else "heads"
        stream.append(f"reset refs/{kind}/r{number}\nfrom :{chance.randint(1, commits)}\n")
    shell(owner, "git fast-import --quiet --force", repository, "".join(stream))
    shell(owner, "git reset -q --hard && git pack-refs --all", repository)
    return repository


def shell(owner, script, folder, stdin=""):
    options = {"env": owner.env, "cwd": folder, "input": stdin, "text": True}
    subprocess.run(script, shell=True, check=True, stdout=subprocess.DEVNULL, **options)


def until_held(node, id):
    """Wait until the agent has its task, and return the pipe whose closing lets it go on."""
    gate = node.workspace(id) / ".git/gate"
    while not gate.exists():
        assert not node.store.clone(id).has_ended, node.text(id, "log")
        time.sleep(0.2)
    return gate.open("wb")


def agent_alone(owner, folder):
    prompt = {"prompt": [{"text": "say: Hello"}]}
    calls = [("initialize", {}), ("session/new", {}), ("session/prompt", prompt)]
    lines = (json.dumps({"id": 1, "method": name, "params": params}) for name, params in calls)
    shell(owner, "exec puppet", folder, "\n".join(lines))


def turns(node, repository, size, rows):
    """Take turns with one clone, and do the same by hand in a worktree."""
    owner = node.owner
    node.register(repository, mode=Mode.SANDBOXED)
    id = node.start(f"run: {EDIT}", request_id=uuid.uuid4().hex)
    wait_for_all(node)
    tree = owner.folder / f"{size}-by-hand"
    shell(owner, f"git worktree add -q --detach {tree}", repository)
    time.sleep(1)  # git reads each file that is as new as its index
    shell(owner, "git status", tree)
    for _ in range(ROUNDS):
        began = used()
        node.call("send", id=id, text=f"run: {EDIT}; {HOLD}", request_id=uuid.uuid4().hex)
        with until_held(node, id):
            sending = used() - began
            began = used()
        wait_for_all(node)
        ending = used_at_rest() - began
        assert node.store.clone(id).state == "done", node.text(id, "log")
        shell(owner, EDIT, tree)
        committing = cost_of(shell, owner, "git add -A && git commit -qm Work", tree)
        rows[f"the agent's end until done, {size}"].append((ending, committing))
        viewing = cost_of(node.text, id, "diff")
        rows[f"view diff, {size}"].append((viewing, cost_of(shell, owner, "git diff main", tree)))
        rows[f"send until the prompt, {size}"].append((sending, cost_of(agent_alone, owner, tree)))


def starts_with_included(node, rows):
    owner = node.owner
    files = {".gitignore": "node_modules/\n", ".worktreeinclude": "node_modules/\n"}
    repository = owner.repository("including", files=files)
    for number in range(INCLUDED_FILES):
        file = repository / f"node_modules/p{number // 100}/lib/{number % 8}/{number}.js"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"// {number}\n" * 300)
    node.register(repository, mode=Mode.SANDBOXED)
    for number in range(3):
        began = used()
        id = node.start(f"run: {HOLD}", request_id=uuid.uuid4().hex)
        with until_held(node, id):
            starting = used() - began
        wait_for_all(node)
        assert len(os.listdir(node.workspace(id) / "node_modules")) == INCLUDED_FILES // 100  # noqa: PTH208
        tree = owner.folder / f"including-{number}"
        script = f"git worktree add -q --detach {tree} && cp -a node_modules {tree}"
        yardstick = cost_of(shell, owner, script, repository)
        rows["a start with node_modules/"].append((starting, yardstick))
        # Removing them takes far longer once they have reached the disk.
        remove_tree(tree)
        remove_tree(node.workspace(id))


def report(rows):
    """Print the medians, and tell whether each ratio is within its limit."""
    missed = False
    for name, rounds in rows.items():
        ours, by_hand = map(statistics.median, zip(*rounds, strict=True))
        ratio = ours / by_hand
        figures = f"{name:36}{ours * 1000:7.0f} ms{by_hand * 1000:8.1f} ms{ratio:7.1f}x"
        if name in LIMITS:
            figures += f"  {'ok' if ratio <= LIMITS[name] else 'MISS'} (at most {LIMITS[name]})"
            missed |= ratio > LIMITS[name]
        print(figures)
    return not missed


def main():
    """Measure, and exit with 1 if a figure is past its limit."""
    parts = [*SIZES, "included"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    chosen = parser.parse_args().only or parts
    adopt_orphans()
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Owner(Path(folder))) as owner:
        set_up_puppet(owner)
        node = OwnNode(owner)
        for part in chosen:
            if part in SIZES:
                turns(node, build(owner, part, *SIZES[part]), part, rows)
            else:
                starts_with_included(node, rows)
        is_within_limits = report(rows)
    sys.exit(not is_within_limits)


if __name__ == "__main__":
    main()
