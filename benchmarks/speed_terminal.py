"""What the terminal's commands cost, beside the least that Python needs for the same.

Exits 1 if a limit is missed. The figures are CPU time: the command's, and the hub's with its git.
"""

import contextlib
import resource
import subprocess
import sys
from statistics import median

from benchmarks.speed import Row, in_turns, main
from benchmarks.speed_servers import CLONE_ID, start_hub
from tests.support.commands import Phone, add_project
from tests.support.owner import Owner

BARE = [sys.executable, "-c", "import click, http.client, json, sqlite3"]
WRITE_1_MB = "run: for n in $(seq 20); do seq -f 'line %06g of a new text file' 1700 > $n; done"
PAGE_OVER_HTTP = """
import http.client, json, sys
address, token, id = sys.argv[1:]
hub = http.client.HTTPConnection(address)
arguments = {"operation": "get", "id": id, "view": "diff"}
while True:
    params = {"name": "shadowclone_sessions", "arguments": arguments}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    hub.request("POST", "/mcp", json.dumps(request).encode(), {"Authorization": f"Bearer {token}"})
    page = json.load(hub.getresponse())["result"]["structuredContent"]
    sys.stdout.write(page["text"])
    if not page["cursor"]:
        break
    arguments["cursor"] = page["cursor"]
"""


def measure(folder):
    with contextlib.closing(Owner(folder)) as owner:
        hub = start_hub(owner)

        def output_of(command):
            return subprocess.check_output(command, env=owner.env, cwd=owner.user_home)

        def used():
            ended = resource.getrusage(resource.RUSAGE_CHILDREN)
            return ended.ru_utime + ended.ru_stime + sum(hub.process.cpu_times()[:4])

        def cpu_milliseconds(command):
            before = used()
            output_of(command)
            return (used() - before) * 1000

        def row(words, beside, yardstick, limit, rounds):
            sides = in_turns(cpu_milliseconds, [*owner.command, *words], yardstick, rounds=rounds)
            title = f"{' '.join(words[:2])}, ms of CPU, beside {beside}"
            return Row(title, *map(median, sides), at_most=limit)

        yield row(["clone", "list"], "bare imports", BARE, 3, rounds=11)
        yield row(["clone", "show", CLONE_ID], "bare imports", BARE, 3, rounds=11)
        yield row(["--help"], "bare imports", BARE, 1.5, rounds=11)
        yield row(["status"], "`import mcp`", [sys.executable, "-c", "import mcp"], 0.5, rounds=3)

        add_project(owner, owner.user_home / "project", "sandboxed")
        with Phone.of(owner, hub.url) as phone:
            id = phone.reaches(phone.start(WRITE_1_MB), "done")["id"]
        address = hub.url.removeprefix("http://")
        paging = [sys.executable, "-c", PAGE_OVER_HTTP, address, hub.token, id]
        diff = output_of(paging)
        assert len(diff) > 1_000_000
        assert output_of([*owner.command, "clone", "diff", id]) == diff
        yield row(["clone", "diff", id], "paging 1 MB over HTTP", paging, 1.5, rounds=3)


if __name__ == "__main__":
    main(measure)
