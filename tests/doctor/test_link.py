import pytest

from shadowclone_hub.base.locks import FileLock
from tests.support.in_process import run_here
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def joined(owner, hub):
    code = hub.pairing_code("node")
    run_here(owner, "join", hub.url, "--code", code, "--name", "laptop", "--no-service")


def test_a_link_that_is_not_running_and_then_is(owner, doctor, broken):
    assert "`shadowclone-hub link`" in broken("link")
    owner.spawn("link").wait_for("linked to")
    until(lambda: "link" in doctor("ok"), "the hub to see the node")


def test_a_link_that_runs_and_does_not_get_through(owner, broken):
    with FileLock.take(owner.home.link_lock):
        assert "WebSockets" in broken("link")


def test_a_hub_that_refuses_the_node_or_is_down(hub, broken):
    hub.configure(allow=("anthropic",))
    assert "allowlist" in broken("link")
    hub.configure(allow=())
    hub.authority.nodes.remove("laptop")
    assert "no longer knows" in broken("link")
    hub.stop()
    assert "out of reach" in broken("link")


def test_a_damaged_link_file(owner, broken):
    owner.home.link_file.write_text("{")
    assert "link.json is damaged" in broken("link")
