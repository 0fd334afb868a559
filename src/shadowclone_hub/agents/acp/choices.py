"""Setting a session's model, effort and mode, from what the agent offers."""

from collections.abc import Callable, Sequence

import attrs

from shadowclone_hub.agents.acp.errors import words_of
from shadowclone_hub.agents.driver import Dropped, Events, Json, failed
from shadowclone_hub.agents.jsonrpc import JsonRpc
from shadowclone_hub.agents.shapes import table, tables, texts
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind

_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_READ_ONLY_MODES = ("plan", "architect", "read-only", "readonly")
_USUAL_MODES = ("default", "build", "code")


@attrs.frozen
class _Option:
    id: str
    current: object
    values: list[str]


@attrs.define(kw_only=True)
class AcpChoices:
    """Each step is the handler of the response to the step before it, and the last is `then`."""

    agent: str
    kind: Kind
    model: str | None
    effort: Effort | None
    rpc: JsonRpc
    session: str
    fresh: bool
    settings: Json  # the session's options and modes
    then: Callable[[], Events]

    def make(self) -> Events:
        """Take the first step, which chooses the model."""
        then = self._choose_effort  # whose choices depend on the model
        model = self.model
        if model is None:
            yield from then()
        elif option := self._option("model"):
            yield from self._set("config_option", then, configId=option.id, value=model)
        else:
            yield from self._set("model", then, modelId=model)

    def _choose_effort(self) -> Events:
        effort = self.effort
        option = self._option("thought_level")
        level = _nearest(effort, option.values) if effort and option else None
        if option and level:
            yield from self._set(
                "config_option", self._choose_mode, configId=option.id, value=level
            )
            return
        if effort:
            yield Dropped(
                f"{self.agent} has no effort setting for this model, so effort {effort} "
                "was not applied."
            )
        yield from self._choose_mode()

    def _choose_mode(self) -> Events:
        option = self._option("mode")
        modes = option or self._older_modes()
        read_only = [mode for mode in modes.values if mode.lower() in _READ_ONLY_MODES]
        if not self.kind.traits.builds:
            wanted = read_only
        elif modes.current in read_only and not self.fresh:
            # Left over from a question or a plan.
            wanted = [mode for mode in modes.values if mode.lower() in _USUAL_MODES]
            wanted += [mode for mode in modes.values if mode not in read_only]
        else:
            wanted = []
        if not wanted or wanted[0] == modes.current:
            yield from self.then()
        elif option:
            yield from self._set("config_option", self.then, configId=option.id, value=wanted[0])
        else:
            yield from self._set("mode", self.then, modeId=wanted[0])

    def _set(self, what: str, then: Callable[[], Events], **params: str) -> Events:
        """Change one of the session's settings, and fail the turn if that is refused."""

        def done(result: Json) -> Events:
            if result.get("configOptions"):
                self.settings = self.settings | {"configOptions": result["configOptions"]}
            yield from then()

        def refused(error: Json) -> Events:
            yield failed(f"it cannot be set to {[*params.values()][-1]}: {words_of(error)}")

        method = f"session/set_{what}"
        yield self.rpc.request(method, {"sessionId": self.session, **params}, done, refused)

    def _option(self, category: str) -> _Option | None:
        for option in tables(self.settings.get("configOptions")):
            if option.get("category") == category and isinstance(option.get("id"), str):
                entries = tables(option.get("options"))
                grouped = [each for group in entries for each in tables(group.get("options"))]
                values = _texts(entries + grouped, "value")
                return _Option(option["id"], option.get("currentValue"), values)
        return None

    def _older_modes(self) -> _Option:
        """Read the modes of an agent that does not offer them as an option."""
        modes = table(self.settings, "modes")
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
