"""A workspace's copies of the owner's refs: where each moves to, and what each branch follows."""

import re
from collections.abc import Iterable, Mapping, Sequence

import attrs

from shadowclone_hub.base.files import digest, folders_of
from shadowclone_hub.git.command import Git, Ref, lines
from shadowclone_hub.git.copying import SHARED
from shadowclone_hub.git.repository import HEADS, spellings
from shadowclone_hub.git.worktrees import checked_out_refs
from shadowclone_hub.workspaces.branch import branch_of, name_beside
from shadowclone_hub.workspaces.glancing import stamp_of_refs
from shadowclone_hub.workspaces.workspace import Workspace

GIVEN = "given"  # the note of the refs that the workspace was last given
_CURRENT = "refs-current"  # the note of how both sides were when the copies were last up to date


@attrs.frozen
class MirroredRefs:
    """The copies in one repository of a workspace, and the owner's refs as they are now."""

    ws: Workspace
    inside: str
    owners: Mapping[str, Ref]

    @property
    def given(self) -> dict[str, str]:
        """The object of each mirrored ref that is not symbolic."""
        return {name: ref.object for name, ref in self._mirrored.items() if not ref.points_at}

    async def update(self) -> None:
        """Move the workspace's refs to where the owner's are, and note what it was given."""
        ws = self.ws
        git = ws.git(self.inside)
        wanted = self.given
        last = ws.recall(GIVEN, self.inside)
        state = await self._state()
        if last == wanted and state and state == ws.recall(_CURRENT, self.inside):
            return
        current = await git.refs(*SHARED)
        if last == wanted and self._mirrored.items() <= current.items():
            ws.note(_CURRENT, state, self.inside)
            return
        owner = ws.owner(self.inside)
        busy = await _move_refs(git, owner, current=current, wanted=wanted, last=last)
        for name, ref in self.owners.items():
            if ref.points_at and ref.points_at != current.get(name, Ref("")).points_at:
                await git("symbolic-ref", name, ref.points_at)
        kept = {name: last[name] for name in busy & last.keys()}
        ws.note(GIVEN, wanted | kept, self.inside)

    async def note_as_current(self) -> None:
        """Record that the copies are up to date, as those of a new `.git` are."""
        self.ws.note(_CURRENT, await self._state(), self.inside)

    @property
    def _own_branches(self) -> tuple[str, str]:
        return HEADS + branch_of(self.ws.id), HEADS + name_beside(self.ws.id)

    @property
    def _mirrored(self) -> dict[str, Ref]:
        """The owner's refs, without the clone's own branch."""
        own = self._own_branches
        return {name: ref for name, ref in self.owners.items() if name not in own}

    async def _state(self) -> dict[str, str]:
        """Identify the refs of both sides, or return nothing if only git can."""
        stamp = await stamp_of_refs(self.ws.path / self.inside / ".git", but=self._own_branches)
        return {"copies": stamp, "owners": digest(repr(self._mirrored))} if stamp else {}


async def _move_refs(
    git: Git,
    owner: Git,
    *,
    current: Mapping[str, Ref],
    wanted: Mapping[str, str],
    last: Mapping[str, str],
) -> set[str]:
    """Move the workspace's `current` refs to those `wanted`, and return the checked-out branches.

    Those stay where they are, and so does a ref that is all that holds some work. `last` is what
    the workspace was given before.
    """
    busy = await checked_out_refs(git)
    differing = {
        name: ref.object
        for name, ref in current.items()
        if ref.object != wanted.get(name) and not ref.points_at and name not in busy
    }
    safe = await owner.present(tip for n, tip in differing.items() if n in wanted)
    gone = {n for n, tip in differing.items() if n not in wanted and tip == last.get(n)}
    moved = [
        name
        for name, tip in differing.items()
        if name in wanted and (tip in safe or tip == last.get(name))
    ]
    new = _fitting(wanted.keys() - current.keys() - busy, current.keys() - gone)
    for orders in (
        [f"delete {name}" for name in gone],
        [f"update {name} {wanted[name]}" for name in (*moved, *new)],
    ):
        if orders:
            await git("update-ref", "--no-deref", "--stdin", stdin=lines(orders))
    return busy


def tracking(
    settings: Mapping[str, str],
    refs: Mapping[str, Ref],
    remotes: Sequence[str],
    base_ref: str,
    followers: Iterable[str],
) -> dict[str, str]:
    """Return settings by which each branch follows what the owner's does, and the branches in
    `followers` follow the base.
    """
    follows = {}
    for key, merge in settings.items():
        if found := re.fullmatch(r"branch\.(.+)\.merge", key):
            remote = settings.get(f"branch.{found[1]}.remote", "")
            if remote in (".", *remotes):
                follows[found[1]] = (remote, merge)
    base = next((name for name in spellings(base_ref) if name in refs), "")
    base = base and (refs[base].points_at or base)
    upstream = None
    if base.startswith(HEADS):
        remote, merge = follows.get(base.removeprefix(HEADS), ("", ""))
        fetched = f"refs/remotes/{remote}/{merge.removeprefix(HEADS)}" in refs
        upstream = (remote, merge) if fetched else (".", base)
    for remote in remotes:
        prefix = f"refs/remotes/{remote}/"
        if base.startswith(prefix):
            upstream = (remote, HEADS + base.removeprefix(prefix))
    if upstream:
        follows |= dict.fromkeys(followers, upstream)
    return {
        f"branch.{name}.{key}": value
        for name, pair in follows.items()
        for key, value in zip(("remote", "merge"), pair, strict=True)
    }


def _fitting(names: Iterable[str], existing: set[str]) -> list[str]:
    """Return the names that can stand beside `existing`. git cannot have both `a` and `a/b`."""
    folders = {folder for name in existing for folder in folders_of(name)}
    return [name for name in names if name not in folders and existing.isdisjoint(folders_of(name))]
