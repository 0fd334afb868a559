"""Where a request comes from, and whether the allowlist admits it."""

import functools
import ipaddress
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, trimmed

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

NAMED_SOURCES = {
    "anthropic": ("160.79.104.0/21",),
    "tailnet": ("100.64.0.0/10", "fd7a:115c:a1e0::/48"),
    "loopback": ("127.0.0.0/8", "::1/128"),
}
CLAUDE_APP_ADDRESS = ipaddress.ip_network(NAMED_SOURCES["anthropic"][0])[1]  # one of its range


@functools.lru_cache(maxsize=1024)
def parse_address(text: str) -> Address | None:
    """Parse an address as proxies write it: bare, in brackets, or with a port."""
    host = text.strip()
    if host.startswith("["):
        host = host[1:].partition("]")[0]
    elif host.count(":") == 1:
        host = host.partition(":")[0]
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def source_of(peer: str, forwarded_for: str | None) -> Address | None:
    """Return the address that a request is from.

    By rule 5, only a proxy on this machine is believed, and only about the hop that it saw.
    """
    address = parse_address(peer)
    if address is not None and address.is_loopback and forwarded_for is not None:
        return parse_address(forwarded_for.rpartition(",")[2][:100])
    return address


def party(address: Address) -> str:
    """Return what limits count an address as. One IPv6 subscriber has a whole /64."""
    if isinstance(address, IPv6Address):
        return str(IPv6Network((address, 64), strict=False))
    return str(address)


def is_allowed(address: Address, allowlist: tuple[str, ...]) -> bool:
    """Tell whether the allowlist admits an address. An empty list admits all."""
    return not allowlist or any(address in network for network in _networks(allowlist))


def parse_allowlist(typed: Iterable[str]) -> tuple[str, ...]:
    """Parse the sources that the owner typed. Raises `OwnerError` for none, or a wrong one."""
    words = [word for text in typed for word in trimmed(text).lower().replace(",", " ").split()]
    if not words:
        raise OwnerError("No source was given. `shadowclone-hub allow --any` clears the list.")
    return tuple(dict.fromkeys(map(_parse_source, words)))


def _parse_source(word: str) -> str:
    if word in NAMED_SOURCES:
        return word
    try:
        network = ipaddress.ip_network(word, strict=False)
    except ValueError:
        raise OwnerError(
            f"{one_line(word)} is not a source. Give an address, a CIDR range, or one of "
            f"{', '.join(NAMED_SOURCES)}."
        ) from None
    single = network.num_addresses == 1
    return str(parse_address(str(network.network_address)) if single else network)


@functools.lru_cache(maxsize=4)
def _networks(allowlist: tuple[str, ...]) -> list[Network]:
    ranges = (each for source in allowlist for each in NAMED_SOURCES.get(source, (source,)))
    return [ipaddress.ip_network(each) for each in ranges]
