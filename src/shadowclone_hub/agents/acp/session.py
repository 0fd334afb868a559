"""From `initialize` to a session that is ready for a prompt: the login and the conversation."""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

import attrs

from shadowclone_hub.agents.acp.choices import AcpChoices
from shadowclone_hub.agents.acp.errors import ending_of, needs_login, words_of
from shadowclone_hub.agents.acp.login import choose_method, remedy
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
from shadowclone_hub.agents.shapes import text_at, value_at
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind

# Starts the last block of a prompt, which is the briefing.
FOR_THIS_TURN = "\n\nFor this turn: "
LOGIN_SECONDS = 60

_PROTOCOL = 1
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
    confirmed: Sequence[str] = ()
    variables: Collection[str] = ()  # the names of those that the agent was given
    trial: bool = False  # go no further than `initialize`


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
    _echoes: int = attrs.field(default=0, init=False)  # like the doubtful, just before the last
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
                    if not self._in_prompt:
                        is_echo = self._ends_as_doubtful(self._last_prompt)
                        self._echoes = self._echoes + 1 if is_echo else 0
                    earlier = self._last_prompt if self._in_prompt else ""
                    self._last_prompt = (earlier + text)[-_MOST_REPLAYED:]
                    self._in_prompt = True
            case {"sessionUpdate": str(kind)} if kind.startswith(("agent_", "tool_", "plan")):
                self._in_prompt = False
            case _:
                return
        self._replayed += 1

    def refused(self, error: Json, again: Callable[[], Events] | None = None) -> Events:
        """End the turn, unless logging in is worth a try, after which the request is repeated."""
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
        return choose_method(self._agent, self.options.variables)

    def _login_overdue(self) -> Events:
        if self._logging_in:
            yield from self._no_login({"message": f"no answer in {LOGIN_SECONDS} s"})

    def _no_login(self, error: Json) -> Events:
        self._logging_in = False
        yield logged_out(self.options.agent, remedy(self._agent, error))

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
            yield from self._choose()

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
        # A replay need not carry our ids, so the last prompt's words must tell. The owner may have
        # just said the same, such as "go on", and then the replay must hold it once more.
        same = list(itertools.takewhile(self._ends_as_doubtful, reversed(self.options.confirmed)))
        if self._ends_as_doubtful(self._last_prompt) and self._echoes >= len(same):
            yield from (Heard(message.id) for message in self.options.doubtful)
        yield from self._choose()

    def _ends_as_doubtful(self, prompt: str) -> bool:
        said = prompt.rsplit(FOR_THIS_TURN, 1)[0].strip()
        return bool(said) and said.endswith(joined(self.options.doubtful).strip())

    def _choose(self) -> Events:
        options = self.options
        return AcpChoices(
            agent=options.agent,
            kind=options.kind,
            model=options.model,
            effort=options.effort,
            rpc=self.rpc,
            session=self.session,
            fresh=self._fresh,
            settings=self._settings,
            then=self._finish,
        ).make()

    def _finish(self) -> Events:
        """Report that the session is ready.

        `Opened` comes last, since only an event makes the runner look whether we listen.
        """
        self.ready = True
        yield Opened(self.session, self._fresh)
