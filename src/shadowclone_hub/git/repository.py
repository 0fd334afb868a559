"""The owner's repository as a source of clones. Nothing here changes it but a fetch."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import attrs

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.git import lfs, trust
from shadowclone_hub.git.command import Git, GitError, Ref, owners_git
from shadowclone_hub.git.fetching import NO_SUCH_REF, fetch
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Base

# Well within the time that a whole call may take.
FETCH_SECONDS = 30
_HOSTED_URL = re.compile(r"(?:\w+://[^/]+/|[^/]+:(?!//)/?)(?:.*/)?([\w.~-]+/[\w.-]+?)(?:\.git)?/*")
HEADS = "refs/heads/"
ON_ORIGIN = "refs/remotes/origin/"
_USUAL_TRUNKS = ("main", "master")


@attrs.frozen
class FoundRepository:
    """A repository of the owner's, with the name that it gets unless they give another."""

    root: Path
    name: str
    folder: str = ""  # of the path that was asked about, below the root


async def find_repository(path: Path, environ: Mapping[str, str]) -> FoundRepository:
    """Find the repository that holds `path`."""
    git = owners_git(path, environ)
    root = await _root(git)
    settings = await git.settings()
    if hosted := _HOSTED_URL.fullmatch(settings.get("remote.origin.url", "")):
        name = hosted[1]
    else:
        # The worktrees of a bare repository are named for their branches, not for the project.
        named = root
        if settings.get("core.bare") == "true":
            named = (await git.common_folder()).resolve()
        name = (named.parent if named.name in (".git", ".bare") else named).name
    folder = (await git("rev-parse", "--show-prefix")).rstrip("/")
    return FoundRepository(root, name.removesuffix(".git"), folder)


async def inspect_repository(
    path: Path | str, base: str | None, environ: Mapping[str, str]
) -> Base:
    """Return a base, or else HEAD, as it is here, or raise a `Refusal` that says why no clone can
    start on it. Nothing is fetched.
    """
    git = owners_git(path, environ)
    await require_root(git)
    start = await look_up(git, base or "HEAD")
    await require_usable(git, await git.settings(), start, environ)
    return start


async def require_root(git: Git) -> None:
    """Refuse a registered folder that is no longer the top of a repository."""
    if await _root(git) != git.folder.resolve():
        message = f"{git.folder} is no longer a repository. Register it again with `repo add`."
        raise Refusal(Code.INVALID, message)


async def require_usable(
    git: Git, settings: Mapping[str, str], base: Base, environ: Mapping[str, str]
) -> None:
    """Refuse a base whose files cannot be checked out on this machine."""
    await require_files(git, settings, base.commit, base.ref)
    has_lfs = shutil.which("git-lfs", path=environ.get("PATH", os.defpath))
    if not has_lfs and await lfs.is_used(git, base.commit):
        message = f"{git.folder} uses Git LFS, and git-lfs is not on PATH. Install git-lfs."
        raise Refusal(Code.FAILED, message)


async def refs_of_branches(git: Git, branch: str | None) -> dict[str, Ref]:
    """Return a branch's refs here and on origin, or with None those that may be the default."""
    if branch:
        refs = await git.refs(HEADS + branch, ON_ORIGIN + branch)
        return {name: ref for name, ref in refs.items() if not ref.points_at}
    usual = [place + name for place in (HEADS, ON_ORIGIN) for name in _USUAL_TRUNKS]
    refs = await git.refs(f"{ON_ORIGIN}HEAD", *usual)
    if (head := refs.get(f"{ON_ORIGIN}HEAD")) and head.points_at:
        refs |= await refs_of_branches(git, head.points_at.removeprefix(ON_ORIGIN))
    return refs


def default_branch(refs: Mapping[str, Ref]) -> str | None:
    """Name the branch of origin's HEAD, else `main` or `master`, if `refs` has any of them."""
    head = refs.get(f"{ON_ORIGIN}HEAD", Ref("")).points_at.removeprefix(ON_ORIGIN)
    names = (head, *_USUAL_TRUNKS)
    return next((name for name in names if refs.keys() & {HEADS + name, ON_ORIGIN + name}), None)


async def fetch_pull(
    repository: Path,
    environ: Mapping[str, str],
    remote: str,
    number: int,
    *,
    fork: bool,
    branch: str | None = None,
) -> str:
    """Fetch a pull request and return its head, with trust refs that say it is not the owner's.

    Neither is its `branch`, if this repository has that.
    """
    git = owners_git(repository, environ)
    trust_refs = f"{trust.FORKS if fork else trust.PULLS}/{number:d}"
    refspec = f"+refs/pull/{number}/head:{trust_refs}/latest"
    if cause := await fetch(git, remote, refspec, FETCH_SECONDS, "--no-filter"):
        raise not_fetched(f"Pull request {number}", cause, "Try again.")
    head = await git("rev-parse", "--verify", f"{trust_refs}/latest^{{commit}}")
    # So that it stays foreign after a forced push.
    await git("update-ref", f"{trust_refs}/{trust.dated_trust_ref(head)}", head)
    if branch and not fork:
        await git("update-ref", f"{trust.PULL_BRANCHES}/{number:d}/{branch}", head)
    return head


def is_partial(settings: Mapping[str, str]) -> bool:
    """Tell whether these are the settings of a partial clone, which may lack files."""
    return any(re.fullmatch(r"remote\..*\.promisor|extensions\.partialclone", k) for k in settings)


async def require_files(git: Git, settings: Mapping[str, str], commit: str, name: str) -> None:
    """Refuse a commit whose files a partial clone lacks."""
    options = ("--objects", "--no-walk", "--missing=print")
    if is_partial(settings) and "\n?" in await git("rev-list", *options, commit):
        raise Refusal(
            Code.INVALID,
            f"{git.folder} is a partial clone and lacks files of {name}. Fetch them there: "
            f"git archive {commit} >/dev/null",
        )


def spellings(name: str) -> list[str]:
    """Return the refs that a base's name may mean, in the order in which they count."""
    short = re.sub(r"\Arefs/(heads|tags|remotes)/", "", name)
    return [f"refs/{kind}/{short}" for kind in ("heads", "tags", "remotes")]


async def _root(git: Git) -> Path:
    """Return the top folder of the repository, or refuse a folder that is in none."""
    try:
        bare = await git("rev-parse", "--is-bare-repository") == "true"
        return Path(await git("rev-parse", "--absolute-git-dir" if bare else "--show-toplevel"))
    except GitError as error:
        if "fatal: " not in error.said:
            raise
        cause = one_line(error.said.rpartition("fatal: ")[2], 1000).rstrip(".")
        raise Refusal(
            Code.INVALID,
            f"{git.folder} is not a usable git repository ({cause}). "
            "Run `shadowclone-hub repo add PATH` with the folder of one.",
        ) from None


async def _head(git: Git) -> Base:
    """Return the checkout's HEAD as a base."""
    commit = await git.commit_of("HEAD")
    if commit is None:
        raise Refusal(
            Code.INVALID,
            f"{git.folder} has no commit yet. Make the first one there: git add -A && git commit",
        )
    branch = await git.ask("symbolic-ref", "-q", "HEAD") or "HEAD"
    return Base(ref=branch.removeprefix("refs/heads/"), commit=commit)


async def is_plain_name(git: Git, name: str) -> bool:
    """Rule out `main@{1}` and `:/text`, which reach what no branch or tag shows."""
    return "\0" not in name and await git.ask("check-ref-format", HEADS + name) is not None


async def look_up(git: Git, name: str) -> Base:
    """Return the base that HEAD, a branch, a tag or a commit id names, or raise `Refusal`."""
    if name.upper() == "HEAD":
        return await _head(git)
    if await is_plain_name(git, name):
        names = spellings(name) + re.findall(r"\A[0-9a-fA-F]{4,64}\Z", name)
        for commit in filter(None, await git.resolve([f"{each}^{{commit}}" for each in names])):
            return Base(ref=name, commit=commit)
    branches = (ref.removeprefix("refs/heads/") for ref in await git.refs("refs/heads"))
    raise Refusal(
        Code.NOT_FOUND,
        f"No branch, tag or commit is named {one_line(name)}. "
        f"Branches: {choices(branches)}. For one on the remote, pass origin/NAME.",
    )


def not_fetched(what: str, cause: str, advice: str) -> Refusal:
    """Return the refusal for a fetch that failed."""
    code = Code.NOT_FOUND if NO_SUCH_REF in cause else Code.FAILED
    return Refusal(code, f"{what} was not fetched. {cause} {advice}")
