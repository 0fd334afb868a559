"""Learning a clone's secrets before it can use them: those of `--env` and of included files."""

import contextlib
from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.git import trust
from shadowclone_hub.git.own_copy import login_secrets
from shadowclone_hub.model.secret_rule import secrets_of


async def learn_secrets(context: NodeContext, clone: Clone) -> None:
    """Remember a clone's secrets as they are now, and which of them its base makes public."""
    included = clone.work.layout.included if clone.work.layout else ()
    checkout = Path(clone.repository.path)
    private = await trio.to_thread.run_sync(workspaces.read_included_secrets, checkout, included)
    given = secrets_of(context.policy(clone).variables) | private.secrets
    given |= {*login_secrets(checkout)}  # an agent that is not confined could read it
    known = set(context.secrets_of(clone.id))
    await trio.to_thread.run_sync(context.remember_secrets, clone.id, {}, given)
    # It reads all of the base's files, so each value is looked up once.
    unexamined = given | known if clone.work.not_secret is None else given - known
    held = await held_by_base(context, clone, unexamined)

    def store() -> None:
        with context.store.editing(clone.id) as current:
            current.work.not_secret = tuple(sorted({*(current.work.not_secret or ()), *held}))
            current.work.private_files |= private.files

    await trio.to_thread.run_sync(store)


async def held_by_base(context: NodeContext, clone: Clone, texts: set[str]) -> set[str]:
    """Return those of these texts that the clone's base holds.

    Only a commit of the owner's counts, or one clone's leak would excuse the next.
    """
    if texts and clone.work.base.commit:
        checkout = Path(clone.repository.path)
        with contextlib.suppress(OwnerError):  # then they all stay secret
            base = await trust.owners_commit(checkout, context.environ, clone.work.base.commit)
            return await workspaces.texts_held(context.workspace(clone).owner(), [base], texts)
    return set()
