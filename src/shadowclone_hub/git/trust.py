"""Telling the owner's commits from those of a clone or a pull request.

A commit is *foreign* if a clone's branch or one of our *trust refs* reaches it, and none of the
owner's own refs does. So merging it makes it the owner's, and checking it out does not.
"""

import re
import time
from collections.abc import Mapping
from pathlib import Path

import attrs

from shadowclone_hub.git.ancestry import newest_before
from shadowclone_hub.git.command import Git, Ref, lines, repository_git, revisions
from shadowclone_hub.model.refusal import Code, Refusal

_TRUST_REFS = "refs/shadowclone-hub"
# A pull request's trust refs stay this long, so that a `start` can hold its commit first.
PULL_REF_SECONDS = 24 * 3600
PULLS = f"{_TRUST_REFS}/pulls"  # then the pull request's number
FORKS = f"{_TRUST_REFS}/forks"  # likewise, for one from a fork
PULL_BRANCHES = f"{_TRUST_REFS}/pull-branches"  # then that number, and the name of its branch
# Then the id of the clone that keeps the commit from gc.
_HELD = f"{_TRUST_REFS}/held"
_HELD_FOREIGN = f"{_TRUST_REFS}/held-foreign"
_HELD_FORK = f"{_TRUST_REFS}/held-fork"
_BASES = f"{_TRUST_REFS}/bases"  # then the id of the clone whose branch builds on it

_CLONES_BRANCH = re.compile(
    r"refs/(heads|remotes/[^/]+)/(shadowclone/.+|shadowclone-[a-z0-9]{8}(-[0-9]+)?)"
)
_PULL = re.compile(rf"({PULLS}|{FORKS}|refs/pull|refs/remotes/([^/]+/)?(pr|pull))/[0-9]+(/.*)?")
_PULL_REF = re.compile(rf"(?:{PULLS}|{FORKS}|{PULL_BRANCHES})/([0-9]+)/.+")
_DATED_REF = re.compile(rf"(?:{PULLS}|{FORKS})/[0-9]+/([0-9]+)-[0-9a-f]+")
_FOREIGN = ("refs/shadowclone/", f"{_HELD_FOREIGN}/", f"{_HELD_FORK}/")
_OWNERS = ("refs/heads/", "refs/remotes/", "refs/tags/", f"{_HELD}/", f"{_BASES}/")
_BRANCH_PREFIX = re.compile(r"\Arefs/(heads|remotes/[^/]+)/")
_FETCHED_PULL = re.compile(r"fetch.* \+?(refs/)?pull/[0-9]+/")
_MERELY_COPIED = ("branch: Created from", "branch: Reset to")
_FROM_A_FETCH = ("fetch", *(f"{move} FETCH_HEAD" for move in _MERELY_COPIED))
_FIRST_MOVES = ("branch: Created from", "clone:", "commit (initial)")


@attrs.frozen
class _Tips:
    """The commits that a repository's refs name, by whose they are."""

    owners: set[str]
    foreign: set[str]
    forks: set[str]
    trunks: set[str]


def is_clones_branch(ref: str) -> bool:
    """Tell whether a full ref name is a clone's branch, here or on a remote."""
    return _CLONES_BRANCH.fullmatch(ref) is not None


async def owners_commit(repository: Path, environ: Mapping[str, str], commit: str) -> str:
    """Return the newest ancestor of `commit`, or itself, that holds nothing foreign."""
    git = repository_git(repository, environ)
    tips = await _tips(git)
    for start in (commit, "HEAD"):  # a clone's history may share nothing with the owner's
        if found := await _newest_of_the_owner(git, tips, start):
            return found
    raise Refusal(
        Code.INVALID,
        f"{commit[:12]} builds on no commit of the owner's. Check out a branch of your own in "
        f"{repository}, and try again.",
    )


async def is_from_a_fork(repository: Path, environ: Mapping[str, str], commit: str) -> bool:
    """Tell whether a commit holds any from a fork's pull request that the owner has not merged."""
    git = repository_git(repository, environ)
    if not await git.refs(FORKS, _HELD_FORK):
        return False
    tips = await _tips(git)
    return bool(await _shared(git, commit, tips.forks, tips.owners))


async def checkout_is_foreign(repository: Path, environ: Mapping[str, str]) -> bool:
    """Tell whether the checkout is on foreign commits, or is merging some."""
    git = repository_git(repository, environ)
    tips = await _tips(git)
    for commit in filter(None, await git.resolve(["HEAD^{commit}", "MERGE_HEAD^{commit}"])):
        if await _shared(git, commit, tips.foreign, tips.owners):
            return True
    return False


async def hold(repository: Path, environ: Mapping[str, str], clone_id: str, commit: str) -> None:
    """Keep a commit from gc, and remember whose it is after the branch that showed it is gone."""
    git = repository_git(repository, environ)
    tips = await _tips(git)
    if await _shared(git, commit, tips.foreign, tips.owners):
        fork = bool(await _shared(git, commit, tips.forks, tips.owners))
        await hold_foreign(git, clone_id, commit, fork=fork)
    else:
        await git("update-ref", f"{_HELD}/{clone_id}/{commit}", commit)


async def hold_foreign(git: Git, clone_id: str, commit: str, *, fork: bool) -> None:
    """Keep a commit from gc, and remember that it is not the owner's."""
    await git("update-ref", f"{_HELD_FORK if fork else _HELD_FOREIGN}/{clone_id}/{commit}", commit)


async def keep_base_trusted(git: Git, clone_id: str, base: str) -> None:
    """Keep the owner's commits under `base` theirs, before a clone gets a branch.

    That branch reaches them too, and would make them foreign once no ref of the owner's did.
    """
    tips = await _tips(git)
    if base in tips.trunks or not await git.commit_of(base):
        return
    own = await _newest_of_the_owner(git, tips, base)
    if own and await git.history([own], tips.trunks):
        await git("update-ref", f"{_BASES}/{clone_id}", own)


async def release(repository: Path, environ: Mapping[str, str], clone_id: str) -> None:
    """Undo a clone's `hold`, and remove the other trust refs that nothing needs now."""
    git = repository_git(repository, environ)
    held = (f"{kind}/{clone_id}" for kind in (_HELD, _HELD_FOREIGN, _HELD_FORK))
    await _delete(git, await git.refs(*held))
    refs = await git.refs()
    await _delete(git, _spent_bases(refs) | await _spent_pull_refs(git, refs))


async def pull_heads(git: Git) -> set[str]:
    """Return the heads of the fetched pull requests, whose commits GitHub therefore has."""
    return {ref.object for ref in (await git.refs(PULLS, FORKS)).values()}


def dated_trust_ref(head: str) -> str:
    """Return the last part of a pull request's trust ref, with the time, which a ref lacks."""
    return f"{int(time.time())}-{head}"


async def _delete(git: Git, refs: Mapping[str, Ref]) -> None:
    if orders := [f"delete {name} {ref.object}" for name, ref in refs.items()]:
        await git("update-ref", "--stdin", stdin=lines(orders))


def _spent_bases(refs: Mapping[str, Ref]) -> dict[str, Ref]:
    """Return the trust refs for the bases of clones that have no branch or earlier tip left."""
    branches = [name for name in refs if is_clones_branch(name) or name.startswith(_FOREIGN)]
    return {
        name: ref
        for name, ref in refs.items()
        if name.startswith(f"{_BASES}/")
        and not any(name.removeprefix(f"{_BASES}/") in branch for branch in branches)
    }


async def _spent_pull_refs(git: Git, refs: Mapping[str, Ref]) -> dict[str, Ref]:
    """Return the trust refs of old pull requests whose commits are the owner's by now, or are
    reached by nothing else.
    """
    pulls: dict[str, dict[str, Ref]] = {}
    for name, ref in refs.items():
        if found := _PULL_REF.fullmatch(name):
            pulls.setdefault(found[1], {})[name] = ref
    old = {number: group for number, group in pulls.items() if not any(map(_is_recent, group))}
    if not old:
        return {}
    owners = (await _tips(git)).owners
    but_these = [f"--exclude={kind}/{n}/*" for kind in (PULLS, FORKS, PULL_BRANCHES) for n in old]
    others = revisions(await git.present(["MERGE_HEAD"]), owners)
    in_use = set((await git("rev-list", *but_these, "--all", "--stdin", stdin=others)).split())
    spent: dict[str, Ref] = {}
    for group in old.values():
        if in_use.isdisjoint(await git.history((ref.object for ref in group.values()), owners)):
            spent |= group
    return spent


def _is_recent(name: str) -> bool:
    dated = _DATED_REF.fullmatch(name)
    return dated is not None and time.time() - int(dated[1]) < PULL_REF_SECONDS


async def _newest_of_the_owner(git: Git, tips: _Tips, start: str) -> str | None:
    """Return the newest commit at or under `start` that holds nothing foreign, if any."""
    if start in tips.owners:
        return start
    commit = await git("rev-parse", "--verify", f"{start}^{{commit}}")
    foreign = await _shared(git, commit, tips.foreign, tips.owners)
    if not foreign:
        return commit
    clean = await newest_before(git, await git.history([commit], tips.owners), foreign)
    return await git("rev-list", "-1", *clean, "--") if clean else None


async def _shared(git: Git, commit: str, tips: set[str], without: set[str]) -> set[str]:
    """Return the commits that both `commit` and `tips` reach, and `without` does not."""
    if not tips or commit in without:
        return set()
    reached = await git.history([commit], without)
    if not reached:
        return set()
    return reached.keys() & await git.history(tips, without)


async def _tips(git: Git) -> _Tips:
    """Sort the repository's refs into the owner's and foreign ones. Some count as neither."""
    refs = await git.refs()
    pulls = {name for name in refs if _PULL.fullmatch(name)}
    trunks = _trunks(refs)
    pulls |= await _pulls_checked_out(git, refs, trunks)
    foreign = pulls | {n for n in refs if is_clones_branch(n) or n.startswith(_FOREIGN)}
    foreign_tips = {refs[name].object for name in foreign & refs.keys()}
    pull_tips = {refs[name].object for name in pulls & refs.keys()}
    pull_branches = await _open_pull_branches(git, refs, trunks)
    heads = {name for name in refs if name.startswith("refs/heads/")}
    last_moves = await _last_moves(git, heads - trunks - foreign)
    owners = set()
    for name, ref in refs.items():
        if name in foreign or ref.points_at or not name.startswith(_OWNERS):
            continue
        if name not in trunks:
            if ref.object in pull_tips or _BRANCH_PREFIX.sub("", name) in pull_branches:
                continue  # a pull request's own branch, which may be behind it or ahead
            last_move = last_moves.get(name, "")
            if _FETCHED_PULL.match(last_move):
                foreign_tips.add(ref.object)
                continue
            if last_move.startswith(_MERELY_COPIED):
                continue  # its commit stays whose it was
        owners.add(ref.object)
    forks = {r.object for n, r in refs.items() if n.startswith((f"{FORKS}/", f"{_HELD_FORK}/"))}
    trunk_tips = {refs[name].object for name in trunks & refs.keys()}
    return _Tips(owners=owners, foreign=foreign_tips, forks=forks, trunks=trunk_tips & owners)


async def _last_moves(git: Git, branches: set[str]) -> dict[str, str]:
    """Return each branch's newest reflog entry, if a fetch or the branch's making wrote it."""
    options = ("--format=%gD %gs", "--grep-reflog=^branch: ", "--grep-reflog=^fetch")
    entries = await git.reflogs(branches, *options)
    rows = (entry.partition(" ") for entry in entries)
    return {at.removesuffix("@{0}"): move for at, _, move in rows if at.endswith("@{0}")}


async def _open_pull_branches(git: Git, refs: Mapping[str, Ref], trunks: set[str]) -> set[str]:
    """Return the names of the branches of fetched pull requests that no trunk has merged."""
    if not any(name.startswith(PULL_BRANCHES) for name in refs):
        return set()
    unmerged = [f"--no-merged={trunk}" for trunk in trunks & refs.keys()]
    names = await git.refs(*unmerged, PULL_BRANCHES)
    return {name.removeprefix(f"{PULL_BRANCHES}/").partition("/")[2] for name in names}


async def _pulls_checked_out(git: Git, refs: Mapping[str, Ref], trunks: set[str]) -> set[str]:
    """Return the branches that `gh pr checkout` made, which follow a pull request or a fork."""
    branches = set()
    for key, value in (await git.settings()).items():
        found = re.fullmatch(r"branch\.(.+)\.(merge|remote)", key)
        if found and (branch := f"refs/heads/{found[1]}") in refs:
            follows_a_fork = ":" in value and not await _began_here(git, branch, trunks)
            if follows_a_fork or value.startswith("refs/pull/"):
                branches.add(branch)
    return branches


async def _began_here(git: Git, branch: str, trunks: set[str]) -> bool:
    """Tell whether a branch that follows a URL is the owner's, as after `git push -u URL`."""
    moves = await git.paths("log", "-g", "--format=%gs", branch, "--")
    if any(move.startswith(_FROM_A_FETCH) for move in moves):
        return False
    # Once the oldest entries have expired, one of them may have been a fetch.
    is_whole = bool(moves) and moves[-1].startswith(_FIRST_MOVES)
    was_worked_on = any(move.startswith(("commit", "clone:")) for move in moves)
    return branch in trunks or (is_whole and was_worked_on)


def _trunks(refs: Mapping[str, Ref]) -> set[str]:
    """Return the branches that work is merged into, even by a fast-forward."""
    default = refs.get("refs/remotes/origin/HEAD", Ref("")).points_at
    names = {"main", "master", default.removeprefix("refs/remotes/origin/")}
    return {f"refs/{kind}/{name}" for kind in ("heads", "remotes/origin") for name in names}
