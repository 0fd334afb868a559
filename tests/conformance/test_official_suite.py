"""The parts of the official MCP conformance suite that need none of its own sample tools."""

import contextlib
import json
import socket
import subprocess
from http.client import HTTPConnection

import pytest

from tests.support.loopback import web_server
from tests.support.programs import program
from tests.support.sign_in import approve_in_browser, register
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

# For each scenario, the checks that ask for a sample tool or for prompts.
NOT_APPLICABLE = {
    "server-initialize": set(),
    "ping": set(),
    "tools-list": set(),
    "http-header-validation": set(),
    "dns-rebinding-protection": set(),
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
    },
    "caching": {
        "sep-2549-prompts-list-caching-hints",
    },
}


def start_suite(folder, *arguments):
    return subprocess.Popen(
        [program("node"), program("conformance"), *arguments, "--output-dir", folder],
        env={},
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
    )


def checks_in(folder, *statuses):
    checks = [
        each for file in folder.glob("*/checks.json") for each in json.loads(file.read_text())
    ]
    return {each["id"]: each.get("errorMessage") for each in checks if each["status"] in statuses}


@pytest.fixture
def signed_in_url(hub):
    """The suite sends no token, so this proxy adds one."""
    bearer = {"Authorization": f"Bearer {hub.sign_in().access_token}"}

    def pass_on(request):
        # http.client, since httpx would refuse the odd headers that the suite sends on purpose.
        with contextlib.closing(HTTPConnection("127.0.0.1", hub.port)) as onwards:
            onwards.request(request.command, "/mcp", request.body, {**request.headers, **bearer})
            answer = onwards.getresponse()
            return answer.status, answer.headers, answer.read()

    with web_server(pass_on) as port:
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize("scenario", NOT_APPLICABLE)
def test_a_server_scenario_passes(signed_in_url, tmp_path, scenario):
    suite = start_suite(tmp_path, "server", "--url", signed_in_url, "--scenario", scenario)
    suite.communicate(timeout=PATIENCE)
    faults = checks_in(tmp_path, "FAILURE", "WARNING")
    assert faults.keys() == NOT_APPLICABLE[scenario], faults
    assert checks_in(tmp_path, "SUCCESS")


def test_the_authorization_suite_passes(hub, tmp_path):
    client = register(hub.http, redirect_uris=["http://127.0.0.1/callback"])
    with socket.socket() as reserved:  # bound but not listening, so only the suite can take it
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        options = ["--client-id", client.id, "--port", str(reserved.getsockname()[1])]
        options += ["--url", hub.url, "--resource", f"{hub.url}/mcp"]
        suite = start_suite(tmp_path, "authorization", *options)
        try:
            lines = map(str.strip, suite.stdout)
            page = next(line for line in lines if line.startswith(f"{hub.url}/authorize"))
            next(line for line in lines if line.startswith("Callback server started"))
            approve_in_browser(hub.http, page, hub.pairing_code())
            suite.communicate(timeout=PATIENCE)
        finally:
            suite.kill()
    assert checks_in(tmp_path, "FAILURE", "SKIPPED") == {}
    assert {"authorization-server-metadata", "authorization-code-grant"} <= set(
        checks_in(tmp_path, "SUCCESS")
    )
    # It would like client ID metadata documents, for which the hub would fetch a stranger's URL.
    assert set(checks_in(tmp_path, "WARNING")) == {"authorization-server-metadata-cimd"}
