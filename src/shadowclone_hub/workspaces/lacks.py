"""What a clone's branch lacks of its work. The ledger has it, since it outlasts the workspace."""

from collections.abc import Iterable, Sequence

import attrs

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.workspaces.hidden_work import find_hidden_work
from shadowclone_hub.workspaces.workspace import Lack, Workspace

_NOTE = "lacks"  # all that was ever found in this workspace, and whether the agent has heard of it
_MOST_LACKS = 20
_MOST_PATHS = 200  # of one lack. A further one is kept as a sign that the list is not whole.
_PHRASE_LENGTH = 300


async def find_lacks(ws: Workspace, unsaved: Iterable[str], tops: list[str]) -> tuple[Lack, ...]:
    """Return what the saved commit lacks, given a phrase for each kind of work that a save left.

    `tops` are the `ignored_tops`. What an earlier workspace or another clone had stays, until the
    branch has those files.
    """
    hidden = await find_hidden_work(ws, tops)
    found = [_lack(phrase) for phrase in unsaved]
    if hidden.sources:
        found.insert(0, _hidden_sources(hidden.sources))
    if hidden.included:
        found.append(_lack(f"edits to files from .worktreeinclude ({choices(hidden.included)})"))
    known = ws.recall(_NOTE)
    if new := {lack.phrase: False for lack in found if lack.phrase not in known}:
        ws.note(_NOTE, known | new)
    inherited = [lack for lack in ws.ledger.lacks if lack.phrase not in known | new]
    found += [lack for lack in inherited if not await _is_made_good(ws, lack)]
    return tuple(found[:_MOST_LACKS])


def take_unheard(ws: Workspace) -> list[Lack]:
    """Return what this workspace holds and the agent has not heard of, and count it as heard."""
    known = ws.recall(_NOTE)
    unheard = [lack for lack in ws.ledger.lacks if known.get(lack.phrase) is False]
    if unheard:
        ws.note(_NOTE, known | {lack.phrase: True for lack in unheard})
    return unheard


def describe_lacks(lacks: Sequence[Lack]) -> str | None:
    """Make one sentence of them, if there are any."""
    return f"Its branch lacks {'; '.join(lack.phrase for lack in lacks)}." if lacks else None


async def _is_made_good(ws: Workspace, lack: Lack) -> bool:
    """Tell whether the branch now has all the files of a lack, if those are all known."""
    if not 0 < len(lack.paths) <= _MOST_PATHS:
        return False
    return all(await ws.git().resolve([f"{ws.last_commit}:{path}" for path in lack.paths]))


def _lack(phrase: str) -> Lack:
    return Lack(one_line(phrase, _PHRASE_LENGTH))


def _hidden_sources(paths: list[str]) -> Lack:
    lack = _lack(f"new source files that an ignore rule hides ({choices(paths)})")
    return attrs.evolve(lack, paths=tuple(filter(str.isprintable, paths))[: _MOST_PATHS + 1])
