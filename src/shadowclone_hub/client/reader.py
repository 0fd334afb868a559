"""Blocking reads from a hub that is well, on one connection and with one token.

A terminal command lives for a moment, and importing an event loop and a whole node takes several
times as long as its call. So it asks here first. All else is left to the forwarder: writes, waits,
a silent hub, and an answer that this machine may know better.
"""

import http.client
import json
from urllib.parse import urlsplit

import attrs

from shadowclone_hub.base.certificates import load_tls_context
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.client.exchange import (
    HubSilent,
    Response,
    for_want_of_link,
    headers_for,
    is_stale,
    request_for,
    result_in,
)
from shadowclone_hub.client.locating import locate_hub
from shadowclone_hub.link.protocol import CALL_PATH
from shadowclone_hub.model.calls import Call, Get, ListClones, Sessions
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import Result

# After this the forwarder asks again, since it can tell a slow hub from one that hangs.
_PATIENCE_SECONDS = 5


@attrs.define
class HubReader:
    """Reads from a home's hub, until that first fails."""

    _home: Home
    _connection: "_Connection | None" = attrs.field(default=None, init=False)
    _has_failed: bool = attrs.field(default=False, init=False)

    def read(self, call: Call) -> Result | None:
        """Return the hub's result or raise its refusal. None leaves the call to the forwarder."""
        if self._has_failed or not _is_plain_read(call):
            return None
        try:
            self._connection = self._connection or _Connection(*locate_hub(self._home))
            result = self._connection.ask(call)
        except (HubSilent, OSError, http.client.HTTPException):
            self._has_failed = True
            return None
        except Refusal as refusal:
            if for_want_of_link(call, refusal):
                return None
            raise
        may_be_for_here = isinstance(call, Get) or call.node is not None
        return None if may_be_for_here and is_stale(result) else result

    def close(self) -> None:
        """Close the connection, if one was made."""
        if self._connection:
            self._connection.http.close()


def _is_plain_read(call: Call) -> bool:
    return isinstance(call, Sessions) or (isinstance(call, ListClones | Get) and not call.wait)


class _Connection:
    """One connection to the hub. Proxy variables are ignored, as the link ignores them."""

    def __init__(self, url: str, token: Secret) -> None:
        self._url = url
        self._token = token
        parts = urlsplit(url)
        self.http: http.client.HTTPConnection
        if parts.scheme == "https":
            self.http = http.client.HTTPSConnection(
                parts.netloc, timeout=_PATIENCE_SECONDS, context=load_tls_context()
            )
        else:
            self.http = http.client.HTTPConnection(parts.netloc, timeout=_PATIENCE_SECONDS)

    def ask(self, call: Call) -> Result:
        body = json.dumps(request_for(call)).encode()
        self.http.request("POST", CALL_PATH, body, headers_for(self._token))
        answer = self.http.getresponse()
        headers = {name.lower(): value for name, value in answer.getheaders()}
        return result_in(Response(answer.status, headers, answer.read()), self._url, call)
