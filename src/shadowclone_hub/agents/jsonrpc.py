"""The client's side of JSON-RPC, which Codex and ACP share."""

import itertools
from collections.abc import Callable, Hashable

import attrs

from shadowclone_hub.agents.driver import Emit, Events, Json, UnreadableMessage
from shadowclone_hub.agents.shapes import id_at, object_at

Handler = Callable[[Json], Events]
_NO_SUCH_METHOD = -32601


def ignore(_: Json) -> Events:
    """Handle a response by doing nothing."""
    yield from ()


@attrs.define
class JsonRpc:
    """Numbers our requests, and remembers what to do with the response to each."""

    on_error: Handler
    _ids: "itertools.count[int]" = attrs.field(factory=lambda: itertools.count(1), init=False)
    _waiting: dict[Hashable, tuple[Handler, Handler]] = attrs.field(factory=dict, init=False)

    def request(
        self, method: str, params: Json, then: Handler = ignore, otherwise: Handler | None = None
    ) -> Emit:
        """Make a request, whose result goes to `then` and whose error goes to `otherwise`."""
        id = next(self._ids)
        self._waiting[id] = then, otherwise or self.on_error
        return _message(id=id, method=method, params=params)

    def settle(self, response: Json) -> Events:
        """Hand a response to the handler of its request.

        Only for a message with no method: the agent's own request ids overlap ours.
        """
        id = id_at(response, "id")
        if id not in self._waiting:
            raise UnreadableMessage("the id of a request that waits", ["id"])
        then, otherwise = self._waiting.pop(id)
        if response.get("error") is None:
            yield from then(object_at(response, "result", optional=True))
        else:
            yield from otherwise(object_at(response, "error"))


def notification(method: str, params: Json) -> Emit:
    """Make a message that gets no response."""
    return _message(method=method, params=params)


def response(id: Hashable, result: Json) -> Emit:
    """Answer the agent's request with this id."""
    return _message(id=id, result=result)


def unsupported(id: Hashable) -> Emit:
    """Tell the agent that we do not serve the method of its request."""
    return _message(id=id, error={"code": _NO_SUCH_METHOD, "message": "Method not found"})


def _message(**fields: object) -> Emit:
    return Emit({"jsonrpc": "2.0", **fields})
