"""`pair`, `clients` and `allow`, beside a running hub that must obey them at once."""

import re
from datetime import datetime, timedelta

import pytest

from shadowclone_hub.base.clock import utc_now
from tests.support.clock import FakeClock
from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.sign_in import register, sign_in, submit


@pytest.fixture
def hub(owner):
    with ServedHub(owner.home, clock=FakeClock(utc_now())) as served:
        yield served


def test_pair_prints_a_code_that_approves_a_client(owner, hub):
    done = run_here(owner, "pair")
    assert f"{hub.url}/mcp" in done.stdout
    assert done.stderr == ""
    assert sign_in(hub.http, re.search(r"\b\w{4}-\w{4}\b", done.stdout)[0]).has_access()


def test_pair_gives_json_and_needs_no_running_hub(owner):
    before = utc_now()
    issued = owner.json("pair", "--node")
    assert list(issued) == ["code", "kind", "expires_at"]
    assert issued["kind"] == "node"
    made = datetime.fromisoformat(issued["expires_at"]) - timedelta(minutes=10)
    assert before <= made <= utc_now()


def test_pair_for_a_node_prints_the_whole_join_command(owner, hub):
    hub.configure(public_url="https://hub.example.com")
    done = run_here(owner, "pair", "--node")
    [code] = re.findall(r"shadowclone-hub join https://hub.example.com --code (\S+)", done.stdout)
    assert hub.http.post("/nodes/pair", json={"code": code, "name": "laptop"}).status_code == 201


def test_pair_says_what_would_keep_the_code_from_working(owner):
    warnings = run_here(owner, "pair", "--node").stderr
    assert "shadowclone-hub expose" in warnings
    assert "shadowclone-hub serve" in warnings


def test_pair_says_once_from_where_the_last_code_was_locked(owner, hub):
    hub.pairing_code()
    http = hub.http_from("198.51.100.9")
    page = register(http).consent_page()
    for n in range(5):
        submit(http, page, f"0000-000{n}")
    assert re.search(r"locked .* 198\.51\.100\.9", run_here(owner, "pair", "--json").stderr)
    assert run_here(owner, "pair").stderr == ""


def test_clients_lists_only_the_approved_and_says_why_one_lost_access(owner, hub):
    register(hub.http, client_name="Never approved")
    phone = hub.sign_in(client_name="Phone")
    editor = hub.sign_in(client_name="[b]Ed\x1b[2J", redirect_uris=["http://localhost:1/"])
    editor.refresh(), editor.refresh()
    first, second = owner.json("clients")
    assert datetime.fromisoformat(first.pop("approved_at")) == hub.clock()
    assert datetime.fromisoformat(first.pop("last_used_at")) == hub.clock()
    assert first == {
        "id": phone.id,
        "name": "Phone",
        "redirect_hosts": ["claude.ai"],
        "active": True,
        "reason": None,
    }
    assert second["active"] is False
    assert second["reason"] == "token reused"
    table = run_here(owner, "clients").stdout
    assert re.search(rf"{editor.id} +\[b]Ed\[2J +localhost .* token reused", table)
    assert "shadowclone-hub mcp" in table
    assert "access-token-minutes" in table


def test_clients_with_none_gives_the_next_step(owner):
    assert "shadowclone-hub pair" in run_here(owner, "clients").stdout


def test_revoke_ends_every_grant_of_one_client_until_it_is_approved_again(owner, hub):
    lost = hub.sign_in()
    kept = hub.sign_in()
    unused_code = lost.authorize(hub.pairing_code())
    run_here(owner, "clients", "revoke", f" {lost.id.upper()}\r")
    assert lost.has_access() is False
    assert kept.has_access() is True
    assert [lost.refresh().status_code, lost.exchange(unused_code).status_code] == [400, 400]
    assert [each.reason for each in hub.authority.approved_clients()] == ["revoked", None]
    lost.keep(lost.exchange(lost.authorize(hub.pairing_code())))
    assert lost.has_access()


def test_revoke_of_an_unknown_id_names_the_known_ones(owner, hub):
    client = hub.sign_in(client_name="Phone")
    assert f"{client.id} (Phone)" in run_here(owner, "clients", "revoke", "phone", exits=1).stderr
    assert client.has_access()


def test_allow_replaces_shows_and_clears_the_list(owner, hub):
    def admitted():
        sources = ("160.79.104.1", "203.0.113.7", "198.51.100.9")
        return [hub.http_from(each).get("/").status_code == 200 for each in sources]

    hub.configure(allow=["198.51.100.9"])
    run_here(owner, "allow", "Anthropic,", "203.0.113.0/24")
    assert admitted() == [True, True, False]
    assert "anthropic, 203.0.113.0/24" in run_here(owner, "allow").stdout
    run_here(owner, "allow", "--any")
    assert admitted() == [True, True, True]


def test_allow_add_shuts_no_one_out(owner, hub):
    done = run_here(owner, "allow", "--add", "203.0.113.7")
    assert "any address" in done.stdout
    assert "Nothing was added" in done.stderr
    hub.configure(allow=["tailnet"])
    run_here(owner, "allow", "--add", "2001:DB8::1", "tailnet")
    assert hub.authority.settings.read().allow == ("tailnet", "2001:db8::1")


def test_allow_warns_of_whom_it_may_shut_out(owner, hub):
    hub.join("laptop")
    warnings = run_here(owner, "allow", "tailnet").stderr
    assert all(words in warnings for words in ("laptop", "browser", "Claude app"))


@pytest.mark.parametrize(("mistake", "exits"), [("example.com", 1), ("--any", 2)])
def test_allow_with_a_mistake_changes_nothing(owner, hub, mistake, exits):
    hub.configure(allow=["tailnet"])
    assert mistake in run_here(owner, "allow", "loopback", mistake, exits=exits).stderr
    assert hub.authority.settings.read().allow == ("tailnet",)
