"""From a new `codex app-server` to a thread that is ready for a turn."""

from collections.abc import Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Emit,
    Ended,
    Events,
    Heard,
    Json,
    Opened,
    Outcome,
    failed,
    logged_out,
)
from shadowclone_hub.agents.strays import Places
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.model.calls import Effort

_GREATEST_EFFORTS = ("max", "xhigh")
_IN_USE = Ended(Outcome.IN_USE, "The conversation is open in another Codex. Close that one.")


def client_id(messages: Sequence[AgentMessage]) -> str:
    """Codex keeps one id for an input, so that id names every message in it."""
    return ",".join(message.id for message in messages)


def message_ids(client_id: str) -> list[str]:
    return client_id.split(",")


@attrs.frozen(kw_only=True)
class CodexOptions:
    thread_options: Json = attrs.Factory(dict)
    thread: str | None = None
    doubtful: Sequence[str] = ()
    briefing: str = ""
    planning: bool = False
    effort: Effort | None = None
    usual_effort: str | None = None  # from the owner's settings
    environment: str | None = None  # the only place where tools may run, if not on the host
    places: Places | None = None  # where no hook can run, so that a stray is led back afterwards
    remedy: str = "run `codex login`"


@attrs.define
class CodexSession:
    session_options: CodexOptions
    rpc: jsonrpc.JsonRpc
    thread: str | None = attrs.field(default=None, init=False)  # set once a turn may start
    _result: Json = attrs.field(factory=dict, init=False)
    _fresh: bool = attrs.field(default=False, init=False)
    _effort: str | None = attrs.field(default=None, init=False)

    def begin(self) -> Events:
        params = {
            "clientInfo": {"name": "shadowclone-hub", "version": VERSION},
            "capabilities": {"experimentalApi": True},
        }
        yield self.rpc.request("initialize", params, self._initialized)

    @property
    def turn_options(self) -> Json:
        # Unlike `developerInstructions`, this also reaches a thread that is resumed.
        briefing = {"briefing": {"kind": "application", "value": self.session_options.briefing}}
        options: Json = {"additionalContext": briefing, "effort": self._effort}
        was_planning = (self._result.get("collaborationMode") or {}).get("mode") == "plan"
        if self.session_options.planning or was_planning:
            options["collaborationMode"] = {
                "mode": "plan" if self.session_options.planning else "default",
                "settings": {"model": self._result.get("model"), "reasoning_effort": self._effort},
            }
        return options

    def _initialized(self, _: Json) -> Events:
        yield jsonrpc.notification("initialized", {})
        yield self.rpc.request("account/read", {}, self._account, self._resume)

    def _account(self, result: Json) -> Events:
        if result.get("requiresOpenaiAuth") and not result.get("account"):
            yield logged_out("Codex", self.session_options.remedy)
        else:
            yield from self._resume(result)

    def _resume(self, _: Json) -> Events:
        if self.session_options.thread is None:
            yield from self._start()
        else:
            yield self.rpc.request("thread/resume", self._old_thread, self._loaded, self._fork)

    @property
    def _old_thread(self) -> Json:
        params = {
            "threadId": self.session_options.thread,
            "excludeTurns": not self.session_options.doubtful,
        }
        return params | self.session_options.thread_options

    def _fork(self, error: Json) -> Events:
        """A thread that cannot be resumed, as after a change of provider, may still be forked."""
        if "active writer" in str(error.get("message")):
            yield _IN_USE
        else:
            yield self.rpc.request("thread/fork", self._old_thread, self._loaded, self._lost)

    def _lost(self, error: Json) -> Events:
        """Only a conversation that is gone or damaged is replaced by a new one."""
        message = str(error.get("message"))
        if any(sign in message for sign in ("rollout", "session id", "session metadata")):
            yield from self._start()
        else:
            yield failed(message)

    def _start(self) -> Events:
        self._fresh = True
        yield self.rpc.request("thread/start", self.session_options.thread_options, self._loaded)

    def _loaded(self, result: Json) -> Events:
        self._result = result
        if not isinstance(result.get("collaborationMode") or {}, dict):
            raise TypeError("expected an object")
        if self.session_options.environment is None:
            yield from self._choose_effort()
        elif [e["environmentId"] for e in result["thread"].get("environments") or ()] != [
            self.session_options.environment
        ]:
            yield from self._unconfined({})
        else:
            # This one waits until Codex is connected to the shop.
            yield self._ask("environment/info", self.session_options.environment, self._connected)

    def _ask(self, method: str, environment: str | None, then: jsonrpc.Handler) -> Emit:
        return self.rpc.request(method, {"environmentId": environment}, then, self._unconfined)

    def _connected(self, _: Json) -> Events:
        yield self._ask(
            "environment/status", self.session_options.environment, self._sandbox_status
        )

    def _sandbox_status(self, result: Json) -> Events:
        if result.get("status") == "ready":
            yield self._ask("environment/status", "local", self._local_status)
        else:
            yield from self._unconfined(result)

    def _local_status(self, result: Json) -> Events:
        if result.get("status") == "unknown":
            yield from self._choose_effort()
        else:
            yield from self._unconfined({})

    def _unconfined(self, error: Json) -> Events:
        detail = error.get("message") or error.get("error")
        yield Ended(
            Outcome.FAILED,
            "Codex did not show that its tools run only in the sandbox"
            + (f" ({str(detail)[:300]})" if detail else "")
            + ", so nothing ran. `shadowclone-hub doctor` names the versions that work.",
        )

    def _choose_effort(self) -> Events:
        if self.session_options.effort is Effort.MAX:
            yield self.rpc.request(
                "model/list", {"includeHidden": True}, self._models, self._models
            )
        else:
            yield from self._ready(self.session_options.effort or self.session_options.usual_effort)

    def _models(self, result: Json) -> Events:
        """Codex passes any effort on, and the model's API refuses one that it lacks."""
        offered = [
            option["reasoningEffort"]
            for model in result.get("data") or ()
            if model["model"] == self._result.get("model")
            for option in model["supportedReasoningEfforts"]
        ]
        yield from self._ready(next((e for e in _GREATEST_EFFORTS if e in offered), Effort.HIGH))

    def _ready(self, effort: str | None) -> Events:
        thread = self._result["thread"]
        opened = Opened(thread["id"], self._fresh)
        items = (item for turn in thread.get("turns") or () for item in turn["items"])
        arrived = [id for item in items for id in message_ids(item.get("clientId") or "")]
        yield from (Heard(id) for id in arrived if id in self.session_options.doubtful)
        self.thread, self._effort = opened.conversation, effort
        yield opened
