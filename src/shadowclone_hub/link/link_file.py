"""`link.json`: which hub this machine has joined, and the token that proves it."""

import contextlib
import json
import re

import attrs

from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home, write_private
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import NODE_NAME
from shadowclone_hub.base.urls import parse_hub_url
from shadowclone_hub.base.wakeups import Notifier


@attrs.frozen
class Membership:
    """The hub that this machine has joined, its name there, and its token."""

    url: str = attrs.field(converter=parse_hub_url)
    name: str = attrs.field(validator=attrs.validators.matches_re(NODE_NAME))
    token: Secret = attrs.field()
    pool: str | None = None  # of which it is a member

    @token.validator
    def _fits_a_header(self, _: object, token: Secret) -> None:
        # Else the HTTP library would refuse it, and quote it in the error.
        if not re.fullmatch(r"[!-~]+", token.reveal()):
            raise ValueError("not a token")


def read_link_file(home: Home) -> Membership | None:
    """Return this machine's membership, or None if it has joined no hub."""
    try:
        return structure_json(home.link_file.read_bytes(), Membership)
    except FileNotFoundError:
        return None
    except (Malformed, OwnerError):
        raise OwnerError(
            f"{home.link_file} is damaged. Run `shadowclone-hub leave`, and join again."
        ) from None


def write_link_file(home: Home, membership: Membership) -> None:
    """Save a membership in a file that only the owner can read."""
    fields = {"url": membership.url, "name": membership.name, "token": membership.token.reveal()}
    if membership.pool:
        fields["pool"] = membership.pool
    write_private(home.link_file, json.dumps(fields, indent=2) + "\n")
    _notifier(home).notify()


def remove_link_file(home: Home) -> None:
    """Forget the membership, which ends a running `link`."""
    home.link_file.unlink(missing_ok=True)
    _notifier(home).notify()


async def until_left(home: Home, membership: Membership) -> None:
    """Return once this machine has left that hub."""
    with _notifier(home).listening() as listener:
        while True:
            with contextlib.suppress(OSError):  # such as too many open files, which passes
                if read_link_file(home) != membership:
                    return
            await listener.wait()


def _notifier(home: Home) -> Notifier:
    return Notifier(home.state / "wake", home.link_file.stem)
