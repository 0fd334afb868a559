"""The client's side of JSON-RPC, which Codex and ACP share."""

import itertools
from collections.abc import Callable, Hashable

import attrs

from shadowclone_hub.agents.driver import Emit, Events, Json

Handler = Callable[[Json], Events]
_NO_SUCH_METHOD = -32601


def ignore(_: Json) -> Events:
    yield from ()


@attrs.define
class JsonRpc:
    on_error: Handler
    _ids: "itertools.count[int]" = attrs.field(factory=lambda: itertools.count(1), init=False)
    _waiting: dict[int, tuple[Handler, Handler]] = attrs.field(factory=dict, init=False)

    def request(
        self, method: str, params: Json, then: Handler = ignore, otherwise: Handler | None = None
    ) -> Emit:
        id = next(self._ids)
        self._waiting[id] = then, otherwise or self.on_error
        return _message(id=id, method=method, params=params)

    def settle(self, response: Json) -> Events:
        """Only for a message with no method: the agent's own request ids overlap ours."""
        then, otherwise = self._waiting.pop(response["id"])
        error = response.get("error")
        handler, body = (
            (then, response.get("result") or {}) if error is None else (otherwise, error)
        )
        if not isinstance(body, dict):
            raise TypeError("expected an object")
        yield from handler(body)


def notification(method: str, params: Json) -> Emit:
    return _message(method=method, params=params)


def response(id: Hashable, result: Json) -> Emit:
    return _message(id=id, result=result)


def unsupported(id: Hashable) -> Emit:
    return _message(id=id, error={"code": _NO_SUCH_METHOD, "message": "Method not found"})


def _message(**fields: object) -> Emit:
    return Emit({"jsonrpc": "2.0", **fields})
