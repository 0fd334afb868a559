"""Choosing the commit that a clone starts on, with origin's news fetched first."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.git import own_copy, repository
from shadowclone_hub.git.command import Git, Ref, owners_git
from shadowclone_hub.git.fetching import NO_SUCH_REF, fetch_branch
from shadowclone_hub.git.repository import HEADS, ON_ORIGIN
from shadowclone_hub.model.results import Base

DEFAULT_FETCH_SECONDS = 10
_MOST_NAMED_COMMITS = 3


@attrs.frozen
class ChosenBase:
    """A base that nobody named, with what the owner should know of it."""

    base: Base
    not_fetched: str | None = None
    differs: str | None = None  # names the commits that only its twin, here or on origin, has


@attrs.frozen
class Bases:
    """The bases that one repository offers."""

    path: Path
    environ: Mapping[str, str] = attrs.field(repr=False)
    locks: Path  # the folder through which fetches are shared

    @property
    def _git(self) -> Git:
        return owners_git(self.path, self.environ)

    async def named(self, name: str) -> Base:
        """Return the base that a caller named, or raise `Refusal`. `origin/NAME` is fetched."""
        git = self._git
        await repository.require_root(git)
        settings = await git.settings()
        if own_copy.is_own_copy(settings):
            name = await self._in_own_copy(name)
        if name.startswith("origin/") and await repository.is_plain_name(git, name):
            branch = await self._branch_of(name)
            if cause := await fetch_branch(git, branch, self.locks, repository.FETCH_SECONDS):
                advice = "Try again, or name a local branch."
                raise repository.not_fetched(f"origin/{one_line(branch)}", cause, advice)
        base = await repository.look_up(git, name)
        await repository.require_usable(git, settings, base, self.environ)
        return base

    async def default(
        self, name: str | None, *, prefers_origin: bool, fetches: bool = True
    ) -> ChosenBase:
        """Return the newest state of `name`, or of the default branch, or raise `Refusal`.

        A fetch that fails is no reason to refuse.
        """
        git = self._git
        await repository.require_root(git)
        settings = await git.settings()
        branch = await self._branch_of(name) if name else None
        refs = await repository.refs_of_branches(git, branch)
        branch = branch or repository.default_branch(refs)
        if branch and (refs.keys() & {HEADS + branch, ON_ORIGIN + branch}):
            from_origin = prefers_origin or _names_origin(name or "")
            fetches = fetches and "remote.origin.url" in settings
            choice = await self._newest(branch, refs, from_origin=from_origin, fetches=fetches)
        else:
            choice = ChosenBase(await self.named(name or "HEAD"))
        await repository.require_usable(git, settings, choice.base, self.environ)
        return choice

    async def _in_own_copy(self, name: str) -> str:
        """Spell a base for a URL's copy, which has origin's branches only as origin's."""
        git = self._git
        if name.upper() == "HEAD":
            return f"origin/{await self._branch_of('origin/HEAD')}"
        if _names_origin(name) or not await repository.is_plain_name(git, name):
            return name
        branch = name.removeprefix(HEADS)
        if await git.commit_of(name):
            return name
        if not await git.commit_of(ON_ORIGIN + branch) and (cause := await own_copy.fetch_all(git)):
            raise repository.not_fetched(one_line(name), cause, "Try again.")
        return f"origin/{branch}" if await git.commit_of(ON_ORIGIN + branch) else name

    async def _branch_of(self, name: str) -> str:
        """Return the branch that a name means, here and on origin. HEAD alone means none."""
        if not _names_origin(name):
            return name.removeprefix(HEADS)
        branch = name.removeprefix("refs/remotes/").removeprefix("origin/")
        if branch == "HEAD":
            branch = await self._git.ask("symbolic-ref", "-q", f"{ON_ORIGIN}HEAD") or branch
        return branch.removeprefix(ON_ORIGIN)

    async def _newest(
        self, branch: str, refs: Mapping[str, Ref], *, from_origin: bool, fetches: bool
    ) -> ChosenBase:
        """Fetch a branch, and choose between the local one and origin's."""
        git = self._git
        cause = None
        if fetches:
            cause = await fetch_branch(git, branch, self.locks, DEFAULT_FETCH_SECONDS)
            refs = await repository.refs_of_branches(git, branch)
        names = {branch: HEADS + branch, f"origin/{branch}": ON_ORIGIN + branch}
        found = [Base(ref=ref, commit=refs[at].object) for ref, at in names.items() if at in refs]
        if not found:  # it was deleted meanwhile
            return ChosenBase(await self.named(branch))
        choice = await _one_of(git, found[0], found[-1], from_origin=from_origin)
        was_never_pushed = cause and NO_SUCH_REF in cause and ON_ORIGIN + branch not in refs
        if cause is None or was_never_pushed:
            return choice
        text = f"origin/{branch} was not fetched, so it may lack the newest commits. {cause}"
        return attrs.evolve(choice, not_fetched=one_line(text, 400))


def _names_origin(name: str) -> bool:
    return name.startswith(("origin/", ON_ORIGIN))


async def _one_of(git: Git, local: Base, origins: Base, *, from_origin: bool) -> ChosenBase:
    """Take origin's branch if that is asked for or the local one is only behind."""
    if local.commit == origins.commit:
        return ChosenBase(origins if from_origin else local)
    if await git.holds(origins.commit, local.commit):
        return ChosenBase(origins)
    taken, other = (origins, local) if from_origin else (local, origins)
    span = (other.commit, f"^{taken.commit}", "--")
    count = int(await git("rev-list", "--count", *span))
    if not count:
        return ChosenBase(taken)
    newest = await git.paths("log", "--format=%h %s", f"-{_MOST_NAMED_COMMITS}", *span)
    listed = "; ".join(one_line(commit, 70) for commit in newest)
    more = " and more" if count > len(newest) else ""
    text = (
        f"It started on {taken.ref}, without {counted(count, 'commit')} of {other.ref}: "
        f"{listed}{more}. A `send` with `base` {other.ref} merges that in."
    )
    return ChosenBase(taken, differs=text)
