"""Waiting until a clone's workspace is ready for its preview, and having it made so."""

import contextlib
from collections.abc import Callable

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import SetUp
from shadowclone_hub.clones.previews import why_no_preview
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.workspaces import set_up_with

_POLL_SECONDS = 0.25  # the end of a lock wakes no one


def has_workspace(context: NodeContext, clone: Clone) -> bool:
    """Say whether the clone has a workspace that has had its setup."""
    return clone.work.set_up and context.home.workspace(clone.id).exists()


async def ready_workspace(context: NodeContext, id: str, tell: Callable[[str], object]) -> None:
    """Return once the clone has a workspace with its dependencies, or raise `OwnerError`.

    A runner at work sees to both by itself. A clone at rest is given an errand, once.
    """
    has_asked = False
    with context.store.db.notifier.listening() as commits:
        while True:
            clone = context.store.clone(id)
            if obstacle := why_no_preview(clone):
                raise OwnerError(obstacle)
            if not states.allows(clone, states.JobAsked):
                if _can_serve(context, clone) and not isinstance(clone.life.job, SetUp):
                    return
                tell(
                    "It waits for the clone's workspace and setup, which may ask for a permission."
                )
            elif is_held(context.home.clone_lock(id)):
                pass  # as by the janitor, which may be removing what the app needs
            elif _can_serve(context, clone) and (has_asked or await _is_current(context, clone)):
                return
            elif has_asked:
                raise OwnerError("Its workspace could not be made ready. The clone's log says why.")
            else:
                has_asked = _ask_for_errand(context, clone)
            await commits.wait(_POLL_SECONDS)


def _can_serve(context: NodeContext, clone: Clone) -> bool:
    if not has_workspace(context, clone):
        return False
    note = set_up_with.read(context.workspace(clone))
    return not (note and note.given_up)


async def _is_current(context: NodeContext, clone: Clone) -> bool:
    """Say whether its dependencies were installed for the install files that it has now."""
    return not (
        clone.repository.setup and await set_up_with.is_out_of_date(context.workspace(clone))
    )


def _ask_for_errand(context: NodeContext, clone: Clone) -> bool:
    """Queue the errand, and say whether that was done. A `send` may have come first."""
    with contextlib.suppress(Refusal):
        context.store.begin_errand(clone.id, SetUp())
        return True
    return False
