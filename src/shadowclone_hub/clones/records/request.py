"""The part of a clone's record that says what was asked."""

from datetime import datetime

import attrs

from shadowclone_hub.agents.kind import Agent
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.forge import Topic
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import Base


@attrs.frozen(kw_only=True)
class Source:
    """The clone or desk session that `from` named."""

    id: str
    origin: Origin | None = None  # if it is on another node
    done_at: datetime | None = None  # when it was done, if it is here and was waited for
    taken: bool = False  # its work and its conversation are here


@attrs.frozen(kw_only=True)
class PendingSettings:
    """What a `send` changes from the next turn on. Messages wait for that turn."""

    kind: Kind | None = None
    agent: str | None = None
    model: str | None = None
    effort: Effort | None = None
    base: Base | None = None

    def __bool__(self) -> bool:
        return self != PendingSettings()

    def then(self, later: "PendingSettings") -> "PendingSettings":
        """Return these settings with `later` on top. Another agent drops the earlier model."""
        earlier_model = None if later.agent else self.model
        return PendingSettings(
            kind=later.kind or self.kind,
            agent=later.agent or self.agent,
            model=later.model or earlier_model,
            effort=later.effort or self.effort,
            base=later.base or self.base,
        )


@attrs.define(kw_only=True)
class Request:
    """What was asked. `start` writes it, and a `send` changes it through `pending_settings`."""

    # As they were registered when it last began to work.
    repository: Repository
    agent: Agent
    model: str | None = None
    effort: Effort | None = None
    kind: Kind = Kind.CHANGE
    title: str
    task: str
    source: Source | None = None
    topic: Topic | None = None
    from_fork: bool = False  # it holds a stranger's commits, so it runs only in the sandbox
    race: str | None = None
    schedule: str | None = None  # that started it
    pending_settings: PendingSettings = PendingSettings()
    created_at: datetime

    @property
    def awaits_source(self) -> bool:
        """Whether it starts `from` something whose work is not here yet."""
        return self.source is not None and not self.source.taken
