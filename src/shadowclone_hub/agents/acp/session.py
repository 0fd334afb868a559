"""From `initialize` to a session that is ready for a prompt: the login, the earlier conversation,
and the model, effort and mode."""

import functools
import re
from collections.abc import Callable, Collection, Sequence

import attrs

from shadowclone_hub.agents.acp.errors import ending_of, needs_login, words_of
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Dropped,
    Ended,
    Events,
    Heard,
    Json,
    Later,
    Opened,
    Outcome,
    failed,
    logged_out,
)
from shadowclone_hub.agents.jsonrpc import JsonRpc
from shadowclone_hub.agents.messages import joined
from shadowclone_hub.agents.shapes import objects_at, table, tables, text_at, texts, value_at
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind

# Starts the last block of a prompt, if the clone may only read.
FOR_THIS_TURN = "\n\nFor this turn: "
LOGIN_SECONDS = 60

_PROTOCOL = 1
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_READ_ONLY_MODES = ("plan", "architect", "read-only", "readonly")
_USUAL_MODES = ("default", "build", "code")
# Some agents answer `session/load` before their replay ends, and nothing marks its end but silence.
_QUIET_SECONDS = 0.25
_QUIET_SECONDS_IF_LATE = 1.5
_MOST_REPLAYED = 1_000_000


@attrs.frozen(kw_only=True)
class AcpOptions:
    """What a launch wants of its session."""

    agent: str
    folder: str
    kind: Kind = Kind.CHANGE
    briefing: str = ""
    model: str | None = None
    effort: Effort | None = None
    conversation: str | None = None
    doubtful: Sequence[AgentMessage] = ()
    variables: Collection[str] = ()  # the names of those that the agent was given
    trial: bool = False  # go no further than `initialize`


@attrs.frozen
class _Option:
    id: str
    current: object
    values: list[str]


@attrs.define
class AcpSession:
    """Logs in, opens or starts the session, and sets its model, effort and mode.

    Each step is the handler of the response to the step before it.
    """

    options: AcpOptions
    rpc: JsonRpc
    session: str = attrs.field(default="", init=False)
    ready: bool = attrs.field(default=False, init=False)
    _agent: Json = attrs.field(factory=dict, init=False)  # its answer to `initialize`
    _settings: Json = attrs.field(factory=dict, init=False)  # the session's options and modes
    _fresh: bool = attrs.field(default=True, init=False)
    _tried_login: bool = attrs.field(default=False, init=False)
    _logging_in: bool = attrs.field(default=False, init=False)
    _replayed: int = attrs.field(default=0, init=False)
    _last_prompt: str = attrs.field(default="", init=False)
    _in_prompt: bool = attrs.field(default=False, init=False)

    def begin(self) -> Events:
        """Take the first step, which leads to `Opened` or to `Ended`."""
        client = {"name": "shadowclone-hub", "version": VERSION}
        params = {"protocolVersion": _PROTOCOL, "clientCapabilities": {}, "clientInfo": client}
        yield self.rpc.request("initialize", params, self._initialized)

    def can(self, *path: str) -> bool:
        """Whether the agent has a capability, which is true or an object that may be empty."""
        value = value_at(self._agent, "agentCapabilities", *path)
        return value is True or isinstance(value, dict)

    def replay(self, update: object) -> None:
        """Follow the replay of an earlier conversation, to learn its last prompt."""
        match update:
            case {"sessionUpdate": "user_message_chunk", "content": {"text": str(text)}}:
                if not text.startswith("[Function Response: "):  # Gemini CLI's, for a tool's result
                    earlier = self._last_prompt if self._in_prompt else ""
                    self._last_prompt = (earlier + text)[-_MOST_REPLAYED:]
                    self._in_prompt = True
            case {"sessionUpdate": str(kind)} if kind.startswith(("agent_", "tool_", "plan")):
                self._in_prompt = False
            case _:
                return
        self._replayed += 1

    def refused(self, error: Json, again: Callable[[], Events] | None = None) -> Events:
        """Ends the turn, unless logging in is worth a try, after which the request is repeated."""
        if not needs_login(error):
            yield ending_of(error)
        elif again and not self._tried_login and (method := self._login_method()):
            self._tried_login = True
            self._logging_in = True

            def logged_in(_: Json) -> Events:
                self._logging_in = False
                yield from again()

            yield self.rpc.request("authenticate", {"methodId": method}, logged_in, self._no_login)
            yield Later(LOGIN_SECONDS, self._login_overdue)
        else:
            yield from self._no_login(error)

    def _login_method(self) -> str | None:
        """Choose a way to log in that needs no person and harms no saved login."""
        methods = objects_at(self._agent, "authMethods", optional=True)
        ids = [text_at(method, "id") for method in methods if method.get("type") != "terminal"]
        for id in ids:
            # Such as `gemini-api-key`, for an agent that was given GEMINI_API_KEY.
            if re.sub(r"\W", "_", id).upper() in self.options.variables:
                return id
        # Gemini CLI deletes its saved login when asked for another method than the owner chose.
        if not ids or "oauth-personal" in ids:
            return None
        return ids[0]

    def _login_overdue(self) -> Events:
        if self._logging_in:
            yield from self._no_login({"message": f"no answer in {LOGIN_SECONDS} s"})

    def _no_login(self, error: Json) -> Events:
        self._logging_in = False
        methods = objects_at(self._agent, "authMethods", optional=True)
        ways = "; or ".join(str(m.get("description") or m.get("name")) for m in methods)
        yield logged_out(
            self.options.agent,
            f"log in ({one_line(ways, 400) or 'as its manual says'}), and pass the login on with "
            f"`agent add` and --env, --readable or --writable. It said: "
            f"{one_line(words_of(error)).rstrip('.')}",
        )

    def _initialized(self, result: Json) -> Events:
        self._agent = result
        version = result.get("protocolVersion", _PROTOCOL)
        if version != _PROTOCOL:
            yield failed(f"it speaks version {version} of ACP, and the hub version {_PROTOCOL}")
        elif self.options.trial:
            yield Ended(Outcome.DONE)
        elif self.options.conversation is None:
            yield from self._start()
        else:
            yield from self._reopen(self._ways_to_reopen(), "it keeps none")

    def _ways_to_reopen(self) -> list[str]:
        """List the agent's methods for opening an earlier conversation, the best first."""
        ways = []
        if self.can("sessionCapabilities", "resume"):
            ways.append("session/resume")
        if self.can("loadSession"):
            ways.append("session/load")
        if self.options.doubtful:  # only a replay shows whether such a message arrived
            ways.reverse()
        return ways

    def _start(self) -> Events:
        def started(result: Json) -> Events:
            self.session = text_at(result, "sessionId")
            self._settings = result
            yield from self._choose_model()

        params = {"cwd": self.options.folder, "mcpServers": []}
        refused = functools.partial(self.refused, again=self._start)
        yield self.rpc.request("session/new", params, started, refused)

    def _reopen(self, ways: Sequence[str], why_not: str) -> Events:
        """Try each way to open the earlier conversation, and else start a new one."""
        if not ways:
            yield Dropped(
                f"{self.options.agent} could not open its earlier conversation ({why_not}), "
                "so it starts a new one from a recap."
            )
            yield from self._start()
            return

        def reopened(result: Json) -> Events:
            self.session = str(self.options.conversation)
            self._settings = result
            self._fresh = False
            if ways[0] == "session/load":
                yield self._await_quiet(late=not self._replayed or self._in_prompt)
            else:
                yield from self._go_on()

        def refused(error: Json) -> Events:
            ended = ending_of(error)
            if needs_login(error) and not self._tried_login and self._login_method():
                yield from self.refused(error, lambda: self._reopen(ways, why_not))
            elif ended.outcome in (Outcome.PASSING_ERROR, Outcome.LIMITED):
                yield ended  # a later try may still find the conversation
            else:
                yield from self._reopen(ways[1:], one_line(words_of(error)).rstrip("."))

        params = {"sessionId": self.options.conversation, "cwd": self.options.folder}
        yield self.rpc.request(ways[0], params | {"mcpServers": []}, reopened, refused)

    def _await_quiet(self, *, late: bool) -> Later:
        """Go on once no more of the replay has come for a while."""
        before = self._replayed

        def look() -> Events:
            if self._replayed == before:
                yield from self._go_on()
            else:
                yield self._await_quiet(late=True)

        return Later(_QUIET_SECONDS_IF_LATE if late else _QUIET_SECONDS, look)

    def _go_on(self) -> Events:
        """Report the doubtful messages that the replay held, and take the next step."""
        # A replay need not carry our ids, so the last prompt's words must tell.
        said = self._last_prompt.rsplit(FOR_THIS_TURN, 1)[0].strip()
        if said and said.endswith(joined(self.options.doubtful).strip()):
            yield from (Heard(message.id) for message in self.options.doubtful)
        yield from self._choose_model()

    def _choose_model(self) -> Events:
        then = self._choose_effort  # whose choices depend on the model
        model = self.options.model
        if model is None:
            yield from then()
        elif option := self._option("model"):
            yield from self._set("config_option", then, configId=option.id, value=model)
        else:
            yield from self._set("model", then, modelId=model)

    def _choose_effort(self) -> Events:
        effort = self.options.effort
        option = self._option("thought_level")
        level = _nearest(effort, option.values) if effort and option else None
        if option and level:
            yield from self._set(
                "config_option", self._choose_mode, configId=option.id, value=level
            )
            return
        if effort:
            yield Dropped(
                f"{self.options.agent} has no effort setting for this model, so effort {effort} "
                "was not applied."
            )
        yield from self._choose_mode()

    def _choose_mode(self) -> Events:
        option = self._option("mode")
        modes = option or self._older_modes()
        read_only = [mode for mode in modes.values if mode.lower() in _READ_ONLY_MODES]
        if not self.options.kind.traits.builds:
            wanted = read_only
        elif modes.current in read_only and not self._fresh:
            # Left over from a question or a plan.
            wanted = [mode for mode in modes.values if mode.lower() in _USUAL_MODES]
            wanted += [mode for mode in modes.values if mode not in read_only]
        else:
            wanted = []
        if not wanted or wanted[0] == modes.current:
            yield from self._finish()
        elif option:
            yield from self._set("config_option", self._finish, configId=option.id, value=wanted[0])
        else:
            yield from self._set("mode", self._finish, modeId=wanted[0])

    def _finish(self) -> Events:
        """Report that the session is ready.

        `Opened` comes last, since only an event makes the runner look whether we listen.
        """
        self.ready = True
        yield Opened(self.session, self._fresh)

    def _set(self, what: str, then: Callable[[], Events], **params: str) -> Events:
        """Change one of the session's settings, and fail the turn if that is refused."""

        def done(result: Json) -> Events:
            if result.get("configOptions"):
                self._settings = self._settings | {"configOptions": result["configOptions"]}
            yield from then()

        def refused(error: Json) -> Events:
            yield failed(f"it cannot be set to {[*params.values()][-1]}: {words_of(error)}")

        method = f"session/set_{what}"
        yield self.rpc.request(method, {"sessionId": self.session, **params}, done, refused)

    def _option(self, category: str) -> _Option | None:
        for option in tables(self._settings.get("configOptions")):
            if option.get("category") == category and isinstance(option.get("id"), str):
                entries = tables(option.get("options"))
                grouped = [each for group in entries for each in tables(group.get("options"))]
                values = _texts(entries + grouped, "value")
                return _Option(option["id"], option.get("currentValue"), values)
        return None

    def _older_modes(self) -> _Option:
        """Read the modes of an agent that does not offer them as an option."""
        modes = table(self._settings, "modes")
        ids = _texts(tables(modes.get("availableModes")), "id")
        return _Option("mode", modes.get("currentModeId"), ids)


def _nearest(effort: Effort, values: Sequence[str]) -> str | None:
    """Choose the agent's level that is nearest to an effort.

    Of two that are as near, the higher.
    """

    def distance(value: str) -> tuple[int, int]:
        step = _LEVELS.index(value.lower()) - _LEVELS.index(effort)
        return abs(step), -step

    return min((value for value in values if value.lower() in _LEVELS), key=distance, default=None)


def _texts(objects: Sequence[Json], field: str) -> list[str]:
    return texts([each.get(field) for each in objects])
