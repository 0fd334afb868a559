"""The interfaces that `speed_operations` calls, each with the same `call` as a `Phone`."""

import itertools
import json

from shadowclone_hub.model.arguments import OPERATIONS

_HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


class Stdio:
    """A client of `mcp`."""

    def __init__(self, process):
        self.process = process
        self._ids = itertools.count()
        self._ask("initialize", _HELLO)
        self._send(method="notifications/initialized")

    def call(self, operation, **arguments):
        params = {"name": OPERATIONS[operation].tool, "arguments": {"operation": operation}}
        params["arguments"] |= arguments
        result = self._ask("tools/call", params)
        assert not result["isError"], result
        return result["structuredContent"]

    def _ask(self, method, params):
        self._send(id=next(self._ids), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)


class Terminal:
    """Makes each call by its command, with --json."""

    def __init__(self, owner):
        self._owner = owner

    def call(self, operation, **arguments):
        view = arguments.pop("view", None)
        by_view = {None: "show", "log": "logs", "file": "cat"}
        words = ["clone", by_view.get(view, view) if operation == "get" else operation]
        if operation == "schedule":
            words = ["schedule", "add"]
        for name in ("id", "question", "task", "text", "command", "path"):
            words += [arguments.pop(name)] if name in arguments else []
        words += [f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()]
        return self._owner.json(*words)
