"""`preview`: having a clone's app run, if it does not already. The hub adds the URL."""

import attrs

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.text import choices
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.pool_rule import require_mode_allowed
from shadowclone_hub.clones.previews import PreviewRecord, Previews, why_no_preview
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.model.calls import Preview
from shadowclone_hub.model.previews import PreviewState
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Written
from shadowclone_hub.node.operations.requirements import require_disk
from shadowclone_hub.node.operations.settling import settle_if_moved
from shadowclone_hub.node.previews import permission
from shadowclone_hub.node.previews.supervisor import MOST_PREVIEWS, Supervisor
from shadowclone_hub.node.writer import Writer

# Most apps listen or fail by then, so that the result can say which.
START_SECONDS = 10


async def preview(writer: Writer, supervisor: Supervisor, call: Preview, by: str) -> Written:
    """Start a clone's preview, and give it a few seconds to listen."""
    context = writer.context
    if not writer.upkeep.is_service:
        raise Refusal(
            Code.OFFLINE,
            "A preview is opened through the hub, so it needs the hub running and unlocked, and on "
            "a joined node its link. `shadowclone-hub doctor` says what is missing.",
        )

    def is_starting() -> bool:
        record = Previews(context.store.db).of(call.id)
        return record is not None and record.state == PreviewState.STARTING

    await settle_if_moved(context, context.store.clone(call.id))
    written = await writer.write(call, by, lambda: _begin(context, call.id, supervisor.name))
    if written.clone.preview:
        supervisor.note_use(written.clone.preview.id)
    await writer.upkeep.wait_while(is_starting, START_SECONDS)
    return writer.refreshed(written)


def _begin(context: NodeContext, id: str, supervisor: str) -> str | None:
    """Store a new preview, unless the clone has a live one of the same commands."""
    previews = Previews(context.store.db)
    clone = context.store.clone(id)
    wanted = _wanted(context, clone, supervisor)
    live = {each.clone_id: each for each in previews.live() if each.supervisor == supervisor}
    earlier = live.pop(id, None)
    if earlier and (earlier.commands, earlier.confined) == (wanted.commands, wanted.confined):
        return None
    if len(live) >= MOST_PREVIEWS:
        raise Refusal(
            Code.LIMIT,
            f"This node has {MOST_PREVIEWS} previews, the limit, of the clones {choices(live)}. "
            "`stop` ends a clone's preview, and its turn if it is at work.",
        )
    require_disk(context)
    if permission.is_needed(context, clone, wanted):
        reason = "It runs once the owner allows it."
        wanted = attrs.evolve(wanted, state=PreviewState.WAITING, reason=reason)
    previews.add(wanted)
    return None


def _wanted(context: NodeContext, clone: Clone, supervisor: str) -> PreviewRecord:
    """Describe the preview that the repository's options give now, or raise `Refusal`."""
    repository = context.registry.successor(clone.repository)
    if not repository.preview:
        raise Refusal(
            Code.INVALID,
            f"{repository.name} has no preview command. The owner gives one that listens on $PORT, "
            "with `shadowclone-hub repo add PATH --preview CMD`.",
        )
    if obstacle := why_no_preview(clone):
        raise Refusal(Code.INVALID, obstacle)
    require_mode_allowed(context.home, repository)
    if clone.request.from_fork:
        require_confinement(repository)
    return PreviewRecord(
        clone_id=clone.id,
        supervisor=supervisor,
        asked_at=context.store.clock(),
        state=PreviewState.STARTING,
        reason=permission.BEGINNING,
        command=repository.preview,
        services=repository.services,
        confined=repository.mode == Mode.SANDBOXED,
    )
