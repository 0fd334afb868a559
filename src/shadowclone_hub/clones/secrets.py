"""Learning a clone's secrets before it can use them.

They are those of `--env`, of included files, and of the logins in granted paths.
"""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kind import Wire
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.git import trust
from shadowclone_hub.git.own_copy import login_secrets
from shadowclone_hub.model.secret_rule import secrets_of

# In a granted folder, only such files are read. The others may be anyone's source or data.
_LOGIN_FILE = re.compile(
    r"\.env|\.?(npmrc|netrc|pypirc)|\.?([\w-]*[_-])?(o?auth|cred(ential)?s|tokens?|secrets)"
    r"([_-][\w-]*)?(\.(json|toml|ya?ml))?"
)


async def learn_secrets(context: NodeContext, clone: Clone) -> None:
    """Remember a clone's secrets as they are now, and which of them its base makes public."""
    included = clone.work.layout.included if clone.work.layout else ()
    checkout = Path(clone.repository.path)
    private = await trio.to_thread.run_sync(workspaces.read_included_secrets, checkout, included)
    in_reach = private.secrets | await trio.to_thread.run_sync(_granted_secrets, context, clone)
    given = in_reach | {*login_secrets(checkout)}  # an agent that is not confined could read it
    known = set(context.secrets_of(clone.id))
    await trio.to_thread.run_sync(context.remember_secrets, clone.id, {}, given)
    # It reads all of the base's files, so each value is looked up once.
    unexamined = given | known if clone.work.not_secret is None else given - known
    held = await held_by_base(context, clone, unexamined)

    def store() -> None:
        with context.store.editing(clone.id) as current:
            current.work.not_secret = tuple(sorted({*(current.work.not_secret or ()), *held}))
            current.work.private_files |= private.files
            current.work.has_secrets |= bool(in_reach.difference(current.work.not_secret))

    await trio.to_thread.run_sync(store)


def _granted_secrets(context: NodeContext, clone: Clone) -> set[str]:
    """Return the secrets in the variables and paths that a clone's commands are given."""
    policy = context.policy(clone)
    variables = dict(policy.variables)
    paths = [*policy.readable, *policy.writable]
    agent = clone.agent
    if agent.wire is Wire.ACP:  # its commands share its sandbox
        variables |= kind_of(agent).variables(agent, context.environ)
        paths += [*agent.readable, *agent.writable]
    files = map(str, _logins_in(map(Path, paths)))
    return secrets_of(variables) | workspaces.read_included_secrets(Path("/"), files).secrets


def _logins_in(granted: Iterable[Path]) -> list[Path]:
    """List the granted files, and the files at the top of a granted folder that hold a login."""
    files = []
    for path in granted:
        files.append(path)
        with contextlib.suppress(OSError):  # it is no folder
            named = (file for file in path.iterdir() if _LOGIN_FILE.fullmatch(file.name))
            files += (file for file in named if not file.is_symlink())  # a clone may have made one
    return files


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
