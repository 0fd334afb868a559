"""A key that expires and a Funnel that goes dark, before a stand-in Tailscale and resolver."""

import json
from datetime import timedelta
from functools import partial
from unittest import mock

import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.outbox import EventKind, Outbox
from shadowclone_hub.doctor import tailscale as watching
from shadowclone_hub.doctor.findings import Inspection
from shadowclone_hub.system import probe
from tests.support.in_process import run_here
from tests.support.loopback import web_server
from tests.support.proxy import TlsProxy
from tests.support.tailscale import StandInTailscale, keep_names_unresolved
from tests.support.waiting import until

pytestmark = pytest.mark.programs

FUNNEL = {"Status": 0, "Answer": [{"type": 5, "data": "a."}, {"type": 1, "data": "127.0.0.1"}]}


@pytest.fixture
def public_dns(monkeypatch):
    """What the public resolver answers. This machine's own knows no name."""
    answer = dict(FUNNEL)
    keep_names_unresolved(monkeypatch)
    with web_server(lambda _: (200, {}, json.dumps(answer).encode())) as port:
        monkeypatch.setattr(probe, "PUBLIC_RESOLVER", f"http://127.0.0.1:{port}/resolve")
        yield answer


@pytest.fixture
def funnel(own_hub, tmp_path):
    with TlsProxy(tmp_path / "funnel", own_hub.port) as proxy:
        yield proxy


@pytest.fixture
def tailscale(owner, funnel, public_dns):
    owner.env |= funnel.env
    tailscale = StandInTailscale(owner)
    tailscale.set(name=f"localhost:{funnel.port}")
    run_here(owner, "expose")
    return tailscale


def expiry_in(**time):
    """A second less, since the fraction would put it later."""
    return f"{utc_now() + timedelta(**time, seconds=-1):%Y-%m-%dT%H:%M:%S}.123456789Z"


def test_doctor_tries_funnel_at_its_public_address(tailscale, funnel, public_dns, doctor):
    assert "from the internet" in doctor("ok")["funnel"]
    funnel.stop()
    assert "restart Tailscale" in doctor()["funnel"]
    public_dns.update(Status=3, Answer=[])
    assert "no address for localhost" in doctor()["funnel"]
    for unreadable in ({"Status": 2}, {"Status": 0, "Answer": [{"type": 1, "data": "a/b"}]}):
        public_dns.update(unreadable)
        assert "Funnel was not tried" in doctor("note")["funnel"]


@pytest.mark.parametrize(("dead", "passes"), [(1, True), (2, False)])
async def test_two_of_funnels_addresses_are_tried(public_dns, dead, passes):
    records = [{"type": 1, "data": f"127.0.0.{n}"} for n in [*[2] * dead, 1]]
    public_dns.update(Answer=records)
    with web_server(lambda _: (200, {}, b"")) as port:
        check = partial(watching.check_funnel, f"http://desk.example:{port}")
        finding = await Inspection("funnel", check).run()
    assert (finding.verdict == "ok") is passes, finding.detail


def test_doctor_warns_30_days_before_the_key_expires(tailscale, doctor):
    tailscale.set(key_expiry=expiry_in(days=30, hours=1))
    assert "tailscale" in doctor("ok")
    tailscale.set(key_expiry=expiry_in(days=30))
    assert "Disable key expiry" in doctor("note")["tailscale"]
    tailscale.set(backend="NeedsLogin")
    assert "key may have expired" in doctor()["tailscale"]


@pytest.fixture
def look(owner, own_hub, tailscale, monkeypatch):
    """One round of the watch. Gives the warnings that it had pushed."""
    watch = watching.TailscaleWatch(own_hub.authority)
    events = []
    monkeypatch.setattr(Outbox, "add", lambda _, event: events.append(event))

    def once():
        events.clear()
        with mock.patch.dict("os.environ", owner.env, clear=True):
            trio.run(watch.look)
        assert all(event.kind is EventKind.HUB_WARNING for event in events)
        return [event.facts["text"] for event in events]

    return once


def test_a_running_hub_warns_once_of_each_outage_that_lasts(own_hub, funnel, tailscale, look):
    own_hub.configure(locked=True)  # its refusal passes through Funnel like any answer
    assert look() == look() == []
    funnel.stop()
    assert look() == []
    [warning] = look()
    assert "Funnel passes no request" in warning
    assert look() == []
    funnel.start()
    assert look() == []
    tailscale.set(daemon=False)
    assert look() == []
    assert "Tailscale is not running" in look()[0]


def test_a_running_hub_warns_three_times_before_the_key_expires(tailscale, look):
    counts = []
    for days in (31, 29, 8, 6, 2, 0.5, 0.1, 180, 5):
        tailscale.set(key_expiry=expiry_in(days=days))
        counts.append(len(look()))
    assert counts == [0, 1, 0, 1, 0, 1, 0, 0, 1]


def test_the_hub_runs_the_watch(owner, own_hub, tailscale, monkeypatch, caplog):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0.05)
    tailscale.set(key_expiry=expiry_in(days=3))
    with mock.patch.dict("os.environ", owner.env, clear=True):
        own_hub.restart()
        until(lambda: "Tailscale key expires" in caplog.text, "the warning")
        own_hub.stop()
