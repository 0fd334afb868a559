"""Taking the credentials out of a registry's address. No I/O.

People paste a password into a URL without escaping it, so it may hold any character. An `@` after
a `/` may then end a password or be part of the path. Where both could be, no part is passed on.
"""

import re

from shadowclone_hub.model.secret_rule import secrets_in

# Leads nowhere, so that no tool falls back on the public registry.
UNCLEAR = "https://unclear-address.invalid/"

# All that follows a scheme, up to a space or to the next address of a list.
_ADDRESS = re.compile(r"""(?<!file)://((?:(?![,|"'][\w+]+://)\S)*)""")
_PLACE = re.compile(r"""([^/?"',|]*)([^?"',|]*)(?:\?[^"',|]*)?(.*)""")
# A port is digits, or one of Maven's variables.
_HOST_AND_PORT = re.compile(r"(\[[^]]*\]|[^:]*)(:\d*|:\$\{.*)?")
# These three are matched against what stands before the last `@`.
_PLAIN_LOGIN = re.compile(r"[^/?]*")
_LOGIN_WITH_A_SLASH = re.compile(r"[^/?:]*:(?!\d*[/?,|])[^@]*")  # no port can follow its colon
_HOST_AND_PATH = re.compile(
    r"((localhost|\d+(\.\d+){3}|\[[^]]*\])(:\d+)?|[\w-]+(\.[\w-]+)+)[/?][^:]*"
)


def without_credentials(text: str) -> str:
    """Take from each URL in a text its user, its password, its query and a token in its path.

    Returns `UNCLEAR` if one of them does not show where its password ends.
    """
    try:
        return _ADDRESS.sub(lambda found: f"://{_bare(found[1])}", text)
    except ValueError:
        return UNCLEAR


def _bare(address: str) -> str:
    """Return the host and the path, with what follows the address, or raise `ValueError`."""
    place = _PLACE.fullmatch(_after_login(address))
    assert place is not None
    host, path, following = place.groups()
    if not _HOST_AND_PORT.fullmatch(host):
        raise ValueError("this may be a user and the start of a password")
    parts = ("not-granted" if secrets_in("url", part) else part for part in path.split("/"))
    return host + "/".join(parts) + following


def _after_login(address: str) -> str:
    before, _, after = address.rpartition("@")
    if _HOST_AND_PATH.fullmatch(before):
        return address
    if _PLAIN_LOGIN.fullmatch(before) or _LOGIN_WITH_A_SLASH.fullmatch(before):
        return after
    raise ValueError("the last @ may end a password, or be in the path")
