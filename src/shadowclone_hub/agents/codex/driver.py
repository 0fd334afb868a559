"""The protocol of `codex app-server`."""

from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Did,
    Events,
    Heard,
    Json,
    Opened,
    Prompt,
    Reply,
    Requested,
    Said,
    Saw,
    Scope,
    Used,
    Withdrawn,
    failed,
    labelled_prompt,
    limited,
    logged_out,
)
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.clones.store.records import Letter
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.tools.results import State, Usage

_LOGGED_OUT = logged_out("Codex", "run `codex login`")


@attrs.define
class CodexDriver:
    thread_options: Json
    thread: str | None
    doubtful: Sequence[str] = ()
    listening: bool = attrs.field(default=False, init=False)
    _rpc: jsonrpc.JsonRpc = attrs.field(factory=lambda: jsonrpc.JsonRpc(_refused), init=False)
    _turn: str | None = attrs.field(default=None, init=False)
    _question_ids: dict[Hashable, list[str]] = attrs.field(factory=dict, init=False)
    _changes: dict[str, list[Json]] = attrs.field(factory=dict, init=False)
    _resets_at: int | None = attrs.field(default=None, init=False)

    def open(self) -> Events:
        params = {
            "clientInfo": {"name": "shadowclone-hub", "version": VERSION},
            "capabilities": {"experimentalApi": True},
        }
        yield self._rpc.request("initialize", params, self._initialized)

    def receive(self, message: Json) -> Events:
        match message:
            case {"method": method, "id": key}:
                yield from self._request(key, method, message.get("params") or {})
            case {"method": "serverRequest/resolved", "params": {"requestId": key}}:
                yield Withdrawn(key)
            case {"method": "item/started", "params": {"item": item}}:
                yield from self._item_started(item)
            # A subagent has a thread of its own, whose end is not the turn's.
            case {"method": method, "params": p} if p.get("threadId") in (None, self.thread):
                yield from self._notification(method, p)
            case {"id": _}:
                yield from self._rpc.settle(message)

    def tell(self, letters: Sequence[Letter]) -> Events:
        for letter in letters:
            params = {
                "threadId": self.thread,
                "input": [{"type": "text", "text": letter.text}],
                "clientUserMessageId": letter.id,
            }
            yield self._rpc.request("turn/start", params)  # during a turn, this joins it

    def reply(self, key: Hashable, reply: Reply) -> Events:
        if isinstance(reply, list):
            pairs = zip(self._question_ids.pop(key), reply, strict=True)
            yield jsonrpc.response(key, {"answers": {id: {"answers": [a]} for id, a in pairs}})
        else:
            decision = "accept" if isinstance(reply, Allow) else "decline"
            yield jsonrpc.response(key, {"decision": decision})

    def interrupt(self) -> Events:
        if self._turn:
            params = {"threadId": self.thread, "turnId": self._turn}
            yield self._rpc.request("turn/interrupt", params)

    def _initialized(self, _: Json) -> Events:
        yield jsonrpc.notification("initialized", {})
        yield self._rpc.request("account/read", {}, self._account, self._resume)

    def _account(self, result: Json) -> Events:
        if result.get("requiresOpenaiAuth") and not result.get("account"):
            yield _LOGGED_OUT
        else:
            yield from self._resume(result)

    def _resume(self, _: Json) -> Events:
        if self.thread is None:
            yield from self._start({})
        else:
            params = {"threadId": self.thread, "excludeTurns": not self.doubtful}
            params |= self.thread_options
            yield self._rpc.request("thread/resume", params, self._opened, self._start)

    def _start(self, _: Json) -> Events:
        yield self._rpc.request("thread/start", self.thread_options, self._opened)

    def _opened(self, result: Json) -> Events:
        thread = result["thread"]
        items = (item for turn in thread.get("turns") or () for item in turn["items"])
        yield from (Heard(i["clientId"]) for i in items if i.get("clientId") in self.doubtful)
        yield Opened(thread["id"], fresh=thread["id"] != self.thread)
        self.thread, self.listening = thread["id"], True

    def _request(self, key: Hashable, method: str, params: Json) -> Events:
        match method, params:
            case "item/commandExecution/requestApproval", {
                "networkApprovalContext": {"host": host}
            }:
                yield Requested(key, Scope.HOST, host, f"Connect to the host {host}")
            case "item/commandExecution/requestApproval", {"command": str(command)}:
                where = f"{command}\nin {params.get('cwd')}"
                yield Requested(key, Scope.ESCAPE, where, f"Run this command:\n{where}")
            case "item/fileChange/requestApproval", {"itemId": item} if item in self._changes:
                diff = "\n".join(f"{_change(c)}\n{c['diff']}" for c in self._changes[item])
                yield Requested(key, Scope.ESCAPE, diff, f"Change these files:\n{diff}")
            case "item/tool/requestUserInput", {"questions": questions}:
                self._question_ids[key] = [str(question["id"]) for question in questions]
                yield Asked(key, tuple(map(labelled_prompt, questions)))
            case _:
                yield jsonrpc.unsupported(key)

    def _item_started(self, item: Json) -> Events:
        match item:
            case {"type": "commandExecution", "command": command}:
                yield Did(f"$ {command}")
            case {"type": "fileChange", "id": id, "changes": changes}:
                self._changes[id] = changes
                yield Did(", ".join(map(_change, changes)))
            case {"type": "webSearch", "query": query}:
                yield Did(f"Search the web for {query}")

    def _notification(self, method: str, params: Json) -> Events:
        match method, params:
            case "item/completed", {"item": item}:
                self._changes.pop(item["id"], None)
                yield from _item_completed(item)
            case "turn/started", {"turn": {"id": turn}}:
                self._turn = turn
            case "turn/completed", {"turn": turn}:
                self._turn = None
                yield self._ending(turn)
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": total}}:
                yield Used(
                    Usage(input_tokens=total["inputTokens"], output_tokens=total["outputTokens"])
                )
            case "account/rateLimits/updated", {"rateLimits": limits}:
                windows = filter(None, (limits.get("primary"), limits.get("secondary")))
                spent = [w["resetsAt"] for w in windows if w["usedPercent"] >= 100]
                self._resets_at = max(filter(None, spent), default=None)
            case "error", {"willRetry": True, "error": {"message": message}}:
                yield Did(f"Waiting for the model: {message}")

    def _ending(self, turn: Json) -> Ending:
        if turn["status"] == "completed":
            return Ending(State.DONE)
        error = turn.get("error") or {"message": f"its turn was {turn['status']}"}
        match error.get("codexErrorInfo"):
            case str(kind) if kind.endswith("LimitExceeded"):
                return limited(self._resets_at, error["message"])
            case "unauthorized" | {"httpConnectionFailed": {"httpStatusCode": 401}}:
                return _LOGGED_OUT
        return failed(error["message"])


def _refused(error: Json) -> Events:
    yield failed(error.get("message"))


def _item_completed(item: Json) -> Events:
    match item:
        case {"type": "userMessage", "clientId": str(id)}:
            yield Heard(id)
        case {"type": "agentMessage", "questions": [_, *_] as questions}:
            prompts = (Prompt(q["title"], tuple(q.get("options") or ())) for q in questions)
            yield Asked(None, tuple(prompts))
        case {"type": "agentMessage", "text": text}:
            yield Said(text)
        case {"type": "commandExecution", "aggregatedOutput": str(output)}:
            yield Saw(output)


def _change(change: Json) -> str:
    moved = change["kind"].get("move_path")
    return f"{change['kind']['type']} {change['path']}" + (f" to {moved}" if moved else "")
