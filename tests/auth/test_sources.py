import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.auth.sources import is_allowed, parse_allowlist, party, source_of
from shadowclone_hub.base.errors import OwnerError

PIECES = ["203.0.113.7", "::1", "::ffff:", "2001:db8::", "%eth0", *"[]:,./ 0\x00²"]
nearly_addresses = st.lists(st.sampled_from(PIECES)).map("".join) | st.text()
addresses = st.ip_addresses().filter(lambda address: not getattr(address, "ipv4_mapped", None))


@given(claimed=nearly_addresses, seen=addresses)
def test_rule_5_nothing_before_the_last_address_matters(claimed, seen):
    assert source_of("127.0.0.1", f"{claimed}, {seen}") == seen


@given(peer=addresses.filter(lambda address: not address.is_loopback), claimed=nearly_addresses)
def test_rule_5_nothing_that_a_remote_peer_claims_matters(peer, claimed):
    assert source_of(str(peer), claimed) == peer


@given(nearly_addresses)
def test_any_header_gives_no_source_or_one_that_the_owner_can_allow(header):
    if source := source_of("127.0.0.1", header):
        assert is_allowed(source, parse_allowlist([str(source)]))
        assert is_allowed(source, parse_allowlist([party(source)]))


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (["Anthropic,TAILNET", "anthropic"], ("anthropic", "tailnet")),
        (["\ufeff 203.0.113.7\r\n203.0.113.8/32, "], ("203.0.113.7", "203.0.113.8")),
        (["203.0.113.7/24"], ("203.0.113.0/24",)),
        (["2001:DB8:0::1", "::ffff:203.0.113.7"], ("2001:db8::1", "203.0.113.7")),
    ],
)
def test_an_allowlist_is_read_as_people_type_it(typed, stored):
    assert parse_allowlist(typed) == stored


@pytest.mark.parametrize("typed", ["", " , ", "example.com", "203.0.113.7/33", "203.0.113", "*"])
def test_what_is_no_source_never_becomes_an_open_list(typed):
    with pytest.raises(OwnerError, match="source"):
        parse_allowlist([typed])
