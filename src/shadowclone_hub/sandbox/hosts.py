"""Which hosts and addresses a clone may reach, and by which way. No I/O."""

import base64
import contextlib
import re
from collections.abc import Collection, Iterable
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import unquote, urlsplit

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, trimmed
from shadowclone_hub.sandbox.policy import Variables

Address = IPv4Address | IPv6Address

# Only a privileged process can listen below this, even in the command sandbox's own network.
LOWEST_PORT = 1024
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*")
_AUTHORITY = re.compile(r"(\[[0-9a-fA-F:.]+\]|[^:]+)(?::([0-9]{1,5}))?")
# These carry an IPv4 address in their last 32 bits.
_CARRIERS = tuple(map(IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96")))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# This host, private networks (100.64 is Tailscale's), link-local, multicast and reserved.
_NOT_PUBLIC = tuple(
    ip_network(text)
    for text in (
        *("0.0.0.0/8", "127.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "169.254.0.0/16", "224.0.0.0/3"),
    )
)


@attrs.frozen
class Target:
    """A host and a port to connect to."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@attrs.frozen
class Upstream:
    """The owner's own proxy."""

    target: Target
    tls: bool = False
    headers: tuple[tuple[str, str], ...] = attrs.field(default=(), repr=False)


def as_address(host: str) -> Address | None:
    """Parse an IP address, or return None if it is none or has a zone."""
    try:
        return None if "%" in host else ip_address(host)
    except ValueError:
        return None


def normal_host(text: str) -> str | None:
    """Return the one spelling of a name or an address, or None if it is neither."""
    if address := as_address(text.removeprefix("[").removesuffix("]")):
        return str(address)
    name = text.lower().removesuffix(".")
    return name if text.isascii() and _NAME.fullmatch(name) else None


def parse_target(authority: str, default_port: int = 0) -> Target | None:
    """Parse HOST or HOST:PORT, or return None if it is neither."""
    found = _AUTHORITY.fullmatch(authority)
    if not found:
        return None
    host = normal_host(found[1])
    port = int(found[2] or default_port)
    return Target(host, port) if host and 0 < port < 65536 else None


def parse_host(typed: str) -> str:
    """Turn a host, a wildcard or a URL into a value of --allow-host, or raise `OwnerError`."""
    text = re.sub(r"^\w+://|/.*", "", trimmed(typed))
    rest = text.removeprefix("*.")
    with contextlib.suppress(UnicodeError):
        rest = rest.encode("idna").decode()
    target = parse_target(rest, 443)
    host = target.host if target else normal_host(rest)
    if host is None or (text.startswith("*.") and as_address(host)):
        raise OwnerError(
            f"{one_line(typed)} is not a host. Give one like example.com or *.example.com."
        )
    return f"*.{host}" if text.startswith("*.") else host


def parse_port(port: int) -> int:
    """Return a value of --port, or raise `OwnerError` if the sandbox cannot pass it on."""
    if not LOWEST_PORT <= port < 65536:
        raise OwnerError(
            f"The sandbox cannot pass on port {port}. Give --port one from {LOWEST_PORT} to 65535."
        )
    return port


def is_allowed(host: str, allow_hosts: Collection[str]) -> bool:
    """Say whether a host is among those of --allow-host.

    `*.example.com` matches names at any depth below example.com, but not that name itself.
    """
    endings = tuple(pattern[1:] for pattern in allow_hosts if pattern.startswith("*."))
    return host in allow_hosts or (as_address(host) is None and host.endswith(endings))


def is_public(address: Address) -> bool:
    """Say whether an address is on the internet, and not on this host or a private network."""
    if isinstance(address, IPv4Address):
        return not any(address in network for network in _NOT_PUBLIC)
    if any(address in carrier for carrier in _CARRIERS):
        return is_public(IPv4Address(address.packed[-4:]))
    if address.sixtofour:
        return is_public(address.sixtofour)
    return address in _GLOBAL_UNICAST


def reachable(host: str, found: Iterable[Address], allow_hosts: Collection[str]) -> list[Address]:
    """Pick the usable addresses of a permitted host. One that is not public must be named."""
    return [
        a for a in found if is_public(a) or host in allow_hosts or str(a) in (host, *allow_hosts)
    ]


def upstream_for(target: Target, scheme: str, environ: Variables) -> Upstream | None:
    """Return the proxy that the owner's variables name for this target, as curl reads them."""

    def variable(name: str) -> str:
        return trimmed(environ.get(name) or environ.get(name.upper()) or "")

    url = variable(f"{scheme}_proxy") or variable("all_proxy")
    exceptions = f"localhost 127.0.0.0/8 ::1 {variable('no_proxy')}".lower().replace(",", " ")
    if not url or any(_excepts(entry, target) for entry in exceptions.split()):
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in ("http", "https") and parts.hostname:
            tls = parts.scheme == "https"
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            header = ("Proxy-Authorization", f"Basic {base64.b64encode(login).decode()}")
            proxy = Target(parts.hostname, parts.port or (443 if tls else 80))
            return Upstream(proxy, tls, (header,) if parts.username else ())
    raise OwnerError(f"The node's proxy is not an http:// or https:// URL. Set {scheme}_proxy.")


def _excepts(entry: str, target: Target) -> bool:
    """Say whether an entry of no_proxy covers the target."""
    if address := as_address(target.host):
        with contextlib.suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
    name = entry.lstrip("*.").removesuffix(f":{target.port}").removesuffix(".")
    return entry == "*" or f".{target.host}".endswith(f".{name}")
