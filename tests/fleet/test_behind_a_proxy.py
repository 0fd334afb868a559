"""A node that reaches its hub over https and wss."""

import pytest
import trio

from shadowclone_hub.base.secret import Secret
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.hub_client import HubClient
from shadowclone_hub.model.calls import Start
from tests.support.machine import FakeMachine
from tests.support.nodes import eventually, run_node
from tests.support.proxy import TlsProxy

pytestmark = pytest.mark.programs


@pytest.fixture
def proxy(hub, tmp_path):
    with TlsProxy(tmp_path / "proxy", hub.port) as running:
        yield running


async def start_through(proxy, token):
    async def locate():
        return proxy.url, Secret(token)

    return await HubClient(locate).call(Start(task="A task"), "local program")


async def test_a_certificate_that_is_not_trusted_gets_no_token(hub, proxy, nursery, caplog):
    async def complaint():
        return "certificate verify failed" in caplog.text

    token = hub.join("laptop")
    nursery.start_soon(run_node, proxy.url, token, FakeMachine("laptop"))

    await eventually(complaint)
    with pytest.raises(HubSilent, match="certificate verify failed") as silence:
        await start_through(proxy, token)
    assert not silence.value.reached
    assert hub.machine.calls == []


async def test_rule_10_a_proxy_whose_hub_is_down_is_no_cause_for_doubt(hub, proxy, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy.ca_file))
    token = hub.join("laptop")
    assert (await start_through(proxy, token)).clone.node == "desk"

    await trio.to_thread.run_sync(hub.stop)

    with pytest.raises(HubSilent, match="502") as silence:
        await start_through(proxy, token)
    assert not silence.value.reached
