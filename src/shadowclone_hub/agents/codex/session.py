"""From a new `codex app-server` to a thread that is ready for a turn."""

from collections.abc import Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.codex.inputs import message_ids
from shadowclone_hub.agents.driver import (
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
from shadowclone_hub.agents.shapes import object_at, objects_at, text_at, value_at
from shadowclone_hub.agents.strays import Places
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.model.calls import Effort

_GREATEST_EFFORTS = ("max", "xhigh")
_IN_USE = Ended(Outcome.IN_USE, "The conversation is open in another Codex. Close that one.")


@attrs.frozen(kw_only=True)
class CodexOptions:
    """What a launch wants of its thread and of each turn."""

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
    """Checks the login, loads or starts the thread, and checks where its tools run.

    Each step is the handler of the response to the step before it.
    """

    options: CodexOptions
    rpc: jsonrpc.JsonRpc
    thread: str | None = attrs.field(default=None, init=False)  # set once a turn may start
    _result: Json = attrs.field(factory=dict, init=False)
    _fresh: bool = attrs.field(default=False, init=False)
    _effort: str | None = attrs.field(default=None, init=False)

    def begin(self) -> Events:
        """Take the first step, which leads to `Opened` or to a failed `Ended`."""
        params = {
            "clientInfo": {"name": "shadowclone-hub", "version": VERSION},
            "capabilities": {"experimentalApi": True},
        }
        yield self.rpc.request("initialize", params, self._initialized)

    @property
    def turn_options(self) -> Json:
        """The parameters that go with each turn: the briefing, the effort and the mode."""
        # Unlike `developerInstructions`, this also reaches a thread that is resumed.
        briefing = {"briefing": {"kind": "application", "value": self.options.briefing}}
        options: Json = {"additionalContext": briefing, "effort": self._effort}
        was_planning = value_at(self._result, "collaborationMode", "mode") == "plan"
        if self.options.planning or was_planning:
            options["collaborationMode"] = {
                "mode": "plan" if self.options.planning else "default",
                "settings": {"model": self._result.get("model"), "reasoning_effort": self._effort},
            }
        return options

    def _initialized(self, _: Json) -> Events:
        yield jsonrpc.notification("initialized", {})
        yield self.rpc.request("account/read", {}, self._account, self._resume)

    def _account(self, result: Json) -> Events:
        if result.get("requiresOpenaiAuth") and not result.get("account"):
            yield logged_out("Codex", self.options.remedy)
        else:
            yield from self._resume(result)

    def _resume(self, _: Json) -> Events:
        if self.options.thread is None:
            yield from self._start()
        else:
            yield self.rpc.request("thread/resume", self._old_thread, self._loaded, self._fork)

    @property
    def _old_thread(self) -> Json:
        params = {"threadId": self.options.thread, "excludeTurns": not self.options.doubtful}
        return params | self.options.thread_options

    def _fork(self, error: Json) -> Events:
        """Try to fork a thread that cannot be resumed, as after a change of provider."""
        if "active writer" in str(error.get("message")):
            yield _IN_USE
        else:
            yield self.rpc.request("thread/fork", self._old_thread, self._loaded, self._lost)

    def _lost(self, error: Json) -> Events:
        """Start a new thread, but only if the old one is gone or damaged."""
        message = str(error.get("message"))
        if any(sign in message for sign in ("rollout", "session id", "session metadata")):
            yield from self._start()
        else:
            yield failed(message)

    def _start(self) -> Events:
        self._fresh = True
        yield self.rpc.request("thread/start", self.options.thread_options, self._loaded)

    def _loaded(self, result: Json) -> Events:
        object_at(result, "collaborationMode", optional=True)
        self._result = result
        if self.options.environment is None:
            yield from self._choose_effort()
        elif _environments_of(object_at(result, "thread")) != [self.options.environment]:
            yield from self._unconfined({})
        else:
            # This one waits until Codex is connected to the command sandbox.
            yield self._ask("environment/info", self.options.environment, self._connected)

    def _ask(self, method: str, environment: str | None, then: jsonrpc.Handler) -> Emit:
        """Ask about an environment. An error counts as not being confined."""
        return self.rpc.request(method, {"environmentId": environment}, then, self._unconfined)

    def _connected(self, _: Json) -> Events:
        yield self._ask("environment/status", self.options.environment, self._sandbox_status)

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
        """Fail before any turn, since a tool might run outside the command sandbox."""
        detail = error.get("message") or error.get("error")
        cause = "Codex did not show that its tools run only in the sandbox"
        if detail:
            cause += f" ({str(detail)[:300]})"
        cause += ", so nothing ran. `shadowclone-hub doctor` names the versions that work."
        yield Ended(Outcome.FAILED, cause)

    def _choose_effort(self) -> Events:
        if self.options.effort is Effort.MAX:
            yield self.rpc.request(
                "model/list", {"includeHidden": True}, self._models, self._models
            )
        else:
            yield from self._ready(self.options.effort or self.options.usual_effort)

    def _models(self, result: Json) -> Events:
        """Choose the greatest effort that the model has.

        Codex passes any effort on, and the model's API refuses one that it lacks.
        """
        offered = [
            option.get("reasoningEffort")
            for model in objects_at(result, "data", optional=True)
            if text_at(model, "model") == self._result.get("model")
            for option in objects_at(model, "supportedReasoningEfforts")
        ]
        greatest = next((effort for effort in _GREATEST_EFFORTS if effort in offered), Effort.HIGH)
        yield from self._ready(greatest)

    def _ready(self, effort: str | None) -> Events:
        thread = object_at(self._result, "thread")
        opened = Opened(text_at(thread, "id"), self._fresh)
        arrived = _message_ids_in(thread)
        yield from (Heard(id) for id in arrived if id in self.options.doubtful)
        self.thread = opened.conversation
        self._effort = effort
        yield opened


def _environments_of(thread: Json) -> list[object]:
    """List the places where a thread's tools can run."""
    return [each.get("environmentId") for each in objects_at(thread, "environments", optional=True)]


def _message_ids_in(thread: Json) -> list[str]:
    """List the ids of our messages that are in a thread's turns."""
    return [
        id
        for turn in objects_at(thread, "turns", optional=True)
        for item in objects_at(turn, "items")
        for id in message_ids(text_at(item, "clientId", optional=True))
    ]
