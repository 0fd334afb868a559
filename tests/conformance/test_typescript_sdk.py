import json
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import program
from tests.support.sign_in import returned, submit

pytestmark = pytest.mark.programs


def test_the_sdk_client_signs_in_calls_and_refreshes(hub):
    packages = program("conformance").parents[2]  # the SDK is installed beside the suite
    script = Path(__file__).with_name("sdk_client.mjs")
    command = [program("node"), script, packages, f"{hub.url}/mcp"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={}, text=True, bufsize=1, **pipes) as client:

        def call(tool, **arguments):
            print(json.dumps({"name": tool, "arguments": arguments}), file=client.stdin)
            return json.loads(client.stdout.readline())["structuredContent"]

        page = hub.http.get(client.stdout.readline().strip())
        print(returned(submit(hub.http, page, hub.pairing_code()))["code"], file=client.stdin)
        started = call("shadowclone_clone", operation="start", task="Add a test.")
        hub.clock.advance(hours=2)
        listed = call("shadowclone_sessions", operation="list")
        refused = call("shadowclone_sessions", operation="get", id="unknown1")
    assert client.returncode == 0
    assert [clone["id"] for clone in listed["clones"]] == [started["clone"]["id"]]
    assert refused["error"]["code"] == "not_found"
    [approved] = hub.authority.approved_clients()
    assert approved.name == "TypeScript SDK"
    assert approved.active is True
