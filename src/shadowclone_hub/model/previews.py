"""A clone's preview, as results and browsers are told of it."""

from enum import StrEnum

import attrs
from attrs.validators import ge, le

from shadowclone_hub.base.text import harmless
from shadowclone_hub.model import bounded
from shadowclone_hub.model.sizes import clip_start

OUTPUT_SIZE = 2000


class PreviewState(StrEnum):
    """Where a preview is in its life."""

    WAITING = "waiting"  # for the owner's permission
    STARTING = "starting"  # nothing listens on its port
    RUNNING = "running"
    FAILED = "failed"
    ENDED = "ended"
    OFFLINE = "offline"  # only the hub says so, while the node does not answer


LIVE = (PreviewState.WAITING, PreviewState.STARTING, PreviewState.RUNNING)


def _end_of(output: str) -> str:
    return clip_start(harmless(output[-OUTPUT_SIZE:]), OUTPUT_SIZE)


@attrs.frozen(kw_only=True)
class PreviewStatus:
    """A clone's latest preview. Each start of the command has a new `id`."""

    id: str = attrs.field(validator=bounded.IS_ID)
    state: str = bounded.word()
    reason: str | None = bounded.line(500, default=None)
    port: int = attrs.field(default=0, validator=[ge(0), le(65535)])  # at which the app sees itself
    output: str = attrs.field(default="", converter=_end_of)

    @property
    def is_live(self) -> bool:
        """Whether it runs, or will."""
        return self.state in LIVE

    def brief(self) -> "PreviewStatus":
        """Return it as `list` shows it, with no output."""
        return attrs.evolve(self, output="")

    def without_its_node(self) -> "PreviewStatus":
        """Return what can be said of it while its node is offline."""
        if not self.is_live:
            return self
        reason = "Its node is offline. A preview ends when its node cannot reach the hub."
        return attrs.evolve(self, state=PreviewState.OFFLINE, reason=reason)


@attrs.frozen
class PreviewOrder:
    """Tells the node which preview a stream is for."""

    clone_id: str
    preview_id: str
    refused: str | None = bounded.line(253, default=None)  # a host that its page was refused


@attrs.frozen
class PreviewAnswer:
    """Tells the hub how that preview stands."""

    status: PreviewStatus
    hosts: tuple[str, ...] | None = ()  # that its pages may reach, or None for any
    guards_secrets: bool = False  # the app has secrets, and only `hosts` keeps them in
