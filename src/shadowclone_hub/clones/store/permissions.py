"""Which of an agent's requests the node decides, and which go to the owner."""

import hashlib
import os
from pathlib import Path

from shadowclone_hub.agents.driver import Allow, Deny, Requested, Scope
from shadowclone_hub.base.text import harmless, trimmed
from shadowclone_hub.clones.store.records import Clone
from shadowclone_hub.clones.store.registry import Mode
from shadowclone_hub.tools.results import QUESTION_SIZE
from shadowclone_hub.tools.sizes import size_of

ALLOW, ALWAYS, DENY = OPTIONS = ("allow", "always", "deny")


def decide(request: Requested, shown: str, clone: Clone, workspace: Path) -> Allow | Deny | None:
    """None leaves it to the owner, who would read `shown`."""
    if clone.repository.mode == Mode.UNRESTRICTED:
        return Allow()
    if clone.confined:
        match request.scope:
            case Scope.COMMAND:
                return Allow()
            case Scope.FILE if _may_write(workspace / request.subject, clone, workspace):
                return Allow()
            case Scope.FILE | Scope.ESCAPE:
                return Deny("That would leave the sandbox, which is never allowed.")
            case Scope.HOST if request.subject.lower() in clone.repository.allow_hosts:
                return Allow()
    if fingerprint(request) in clone.always:
        return Allow()
    if size_of(harmless(shown)) > QUESTION_SIZE:
        return Deny("That is too long for the owner to read. Do it in smaller steps.")
    return None


def fingerprint(request: Requested) -> str:
    """What `always` remembers. A file's path alone would allow any later change to it."""
    subject = request.text if request.scope == Scope.FILE else request.subject
    return hashlib.sha256(ascii((request.scope.name, subject)).encode()).hexdigest()


def option_meant(answer: str, options: tuple[str, ...]) -> str:
    """The option that an answer spells, however a phone capitalised it; else the answer."""
    spelled = trimmed(answer).rstrip(".!").casefold()
    matches = [option for option in options if option.rstrip(".!").casefold() == spelled]
    return matches[0] if len(matches) == 1 else answer


def _may_write(path: Path, clone: Clone, workspace: Path) -> bool:
    real = Path(os.path.realpath(path))
    folders = (str(workspace), *clone.repository.writable)
    return ".git" not in real.parts and any(real.is_relative_to(folder) for folder in folders)
