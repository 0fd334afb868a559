"""`--service`: a server beside the agent and the check."""

import socket
import sys
from pathlib import Path

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.programs import program
from tests.support.puppet import prompts
from tests.support.warnings import codes

PYTHON = Path(sys.executable).resolve()


def web_server(port):
    """It is slow to listen, so whatever does not wait for it finds nothing."""
    return f"sleep 0.3; exec {PYTHON} -IS -m http.server -b 127.0.0.1 -d /tmp {port}"


def test_the_agent_and_the_check_each_have_a_service_of_their_own(own_node):
    program("bwrap")
    service = f"cat /proc/sys/kernel/random/uuid > /tmp/data; {web_server(5432)}"
    fetch = "curl -sf http://127.0.0.1:5432/data"
    own_node.register(mode=Mode.SANDBOXED, services=(service,), check=fetch)
    clone = own_node.finish(f"run: {fetch} > seen")
    seen = {own_node.saved(clone, "seen"), clone["check"]["output"].strip()}
    assert [len(each) for each in seen] == [36, 36]
    assert not own_node.running("http.server")


def test_a_service_that_fails_is_named_with_its_output(own_node):
    service = "echo 'No data folder' >&2; exit 3"
    own_node.register(mode=Mode.UNRESTRICTED, services=(service,), check="false")
    clone = own_node.finish("run: touch a", "failed")
    warning = next(each for each in clone["warnings"] if each["code"] == "service_failed")
    assert service in warning["text"]
    assert warning["text"].endswith("No data folder")
    assert "\nNo data folder" in clone["check"]["output"]
    assert "\nNo data folder" in prompts(own_node, clone["id"])[0]
    assert "base_fails" not in codes(clone)


def test_in_ask_a_service_asks_once_in_a_turn_and_ends_with_it(own_node):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    fetch = f"curl -sfo /dev/null http://127.0.0.1:{port}/"
    own_node.register(services=(web_server(port),), check=fetch)
    clone = own_node.finish(f"run: {fetch} && touch reached", "waiting")
    assert clone["questions"][0]["kind"] == "permission"
    assert not own_node.running("http.server")
    clone = own_node.answer(clone, "allow")
    assert "reached" in own_node.saved_files(clone)
    assert clone["checked"] == "passed"
    assert not own_node.running("http.server")


@pytest.mark.parametrize(("answer", "runs"), [("deny", 0), ("allow", 2)])
def test_an_answer_to_a_parked_clone_decides_for_the_agent_and_the_check(own_node, answer, runs):
    log = own_node.owner.folder / "started"
    log.touch()
    own_node.register(services=(f"echo >> {log}; exit 1",), check="true")
    clone = own_node.answer(own_node.park(own_node.finish("run: touch a", "waiting")), answer)
    assert len(log.read_text()) == runs
    assert "service_failed" in codes(clone)
