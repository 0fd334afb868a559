"""Which of an agent's requests the node decides, and which go to the owner."""

import hashlib
import os
from pathlib import Path

from shadowclone_hub.agents.driver import Allow, Deny, Requested, Scope
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.text import harmless
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.results import QUESTION_SIZE
from shadowclone_hub.model.sizes import size_of
from shadowclone_hub.sandbox import Policy
from shadowclone_hub.sandbox.hosts import is_allowed


def decide(request: Requested, shown: str, clone: Clone, policy: Policy) -> Allow | Deny | None:
    """Allow or deny a request, or return None to leave it to the owner, who would read `shown`."""
    if not clone.kind.traits.builds and request.scope in (Scope.FILE, Scope.ESCAPE):
        return Deny(f"This is a {clone.kind}: only read, and change nothing.")
    if clone.repository.mode == Mode.UNRESTRICTED:
        return Allow()
    if clone.confined:
        inside = _stays_inside(request, policy)
        if inside is False:
            return Deny("That would leave the sandbox, which is never allowed.")
        if inside and not request.by_rule:
            return Allow()
    if fingerprint(request) in (*clone.conversation.always, *clone.conversation.once):
        return Allow()
    if size_of(harmless(shown)) > QUESTION_SIZE:
        return Deny("That is too long for the owner to read. Do it in smaller steps.")
    return None


def fingerprint(request: Requested) -> str:
    """Return what `always` remembers. A file's path alone would allow any later change to it."""
    subject = request.text if request.scope == Scope.FILE else request.subject
    return hashlib.sha256(ascii((request.scope.name, subject)).encode()).hexdigest()


def _stays_inside(request: Requested, policy: Policy) -> bool | None:
    """Say whether a request stays in the sandbox, or None if that is for the owner to judge."""
    writable = [policy.workspace, *map(Path, policy.writable)]
    match request.scope:
        case Scope.COMMAND:
            return True
        case Scope.FILE:
            return _is_within(policy.start / request.subject, *writable, in_git=False)
        case Scope.READ:
            readable = [*writable, *map(Path, policy.readable), *policy.shown]
            return _is_within(policy.start / request.subject, *readable, in_git=True)
        case Scope.ESCAPE:
            return False
        case Scope.HOST:
            return is_allowed(request.subject.lower(), policy.allow_hosts) or None
        case Scope.OTHER:
            return None


def _is_within(path: Path, *folders: Path, in_git: bool) -> bool:
    try:
        real = Path(os.path.realpath(path))
    except ValueError:  # a NUL
        return False
    return (in_git or ".git" not in real.parts) and any(map(real.is_relative_to, folders))
