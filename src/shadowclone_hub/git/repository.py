"""The owner's repository as a source of clones. Nothing here changes it but a fetch."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.git import lfs, trust
from shadowclone_hub.git.command import Git, GitError, owners_git
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Base

# Well within the time that a whole call may take.
FETCH_SECONDS = 30
_HOSTED_URL = re.compile(r"(?:\w+://[^/]+/|[^/]+:(?!//)/?)(?:.*/)?([\w.~-]+/[\w.-]+?)(?:\.git)?/*")
_FETCH_NOTHING_ELSE = (
    *("--refmap=", "--no-tags", "--no-prune"),
    *("--no-write-fetch-head", "--no-recurse-submodules"),
)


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
    """Return where a clone would start, or raise a `Refusal` that says why none can."""
    git = owners_git(path, environ)
    if await _root(git) != git.folder.resolve():
        message = f"{path} is no longer a repository. Register it again with `repo add`."
        raise Refusal(Code.INVALID, message)
    if base is None or base.upper() == "HEAD":
        start = await _head(git)
    else:
        start = await _named(git, base)
    await require_files(git, await git.settings(), start.commit, start.ref)
    has_lfs = shutil.which("git-lfs", path=environ.get("PATH", os.defpath))
    if not has_lfs and await lfs.is_used(git, start.commit):
        message = f"{path} uses Git LFS, and git-lfs is not on PATH. Install git-lfs."
        raise Refusal(Code.FAILED, message)
    return start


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
    await _fetch(git, remote, refspec, f"Pull request {number}", "Try again.", "--no-filter")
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


async def _named(git: Git, name: str) -> Base:
    """Return the base that a branch, tag or commit id names. `origin/NAME` is fetched first."""
    # Not `stash`, `main@{1}` or `:/text`, which reach what no branch or tag shows.
    if "\0" not in name and await git.ask("check-ref-format", f"refs/heads/{name}") is not None:
        if name.startswith("origin/"):
            await _fetch_branch(git, name.removeprefix("origin/"))
        names = spellings(name) + re.findall(r"\A[0-9a-fA-F]{4,64}\Z", name)
        for commit in filter(None, await git.resolve([f"{each}^{{commit}}" for each in names])):
            return Base(ref=name, commit=commit)
    branches = (ref.removeprefix("refs/heads/") for ref in await git.refs("refs/heads"))
    raise Refusal(
        Code.NOT_FOUND,
        f"No branch, tag or commit is named {one_line(name)}. "
        f"Branches: {choices(branches)}. For one on the remote, pass origin/NAME.",
    )


async def _fetch_branch(git: Git, branch: str) -> None:
    if branch == "HEAD":
        default = await git.ask("symbolic-ref", "-q", "refs/remotes/origin/HEAD") or branch
        branch = default.removeprefix("refs/remotes/origin/")
    refspec = f"+refs/heads/{branch}:refs/remotes/origin/{branch}"
    advice = "Try again, or name a local branch."
    await _fetch(git, "origin", refspec, f"origin/{one_line(branch)}", advice)


async def _fetch(git: Git, remote: str, refspec: str, what: str, advice: str, *more: str) -> None:
    """Fetch one refspec in limited time, or refuse with the cause and `advice`."""
    cause = f"It took over {FETCH_SECONDS} s."
    with trio.move_on_after(FETCH_SECONDS):
        try:
            await git("fetch", "-q", *_FETCH_NOTHING_ELSE, *more, "--", remote, refspec)
            return
        except GitError as error:
            cause = Masker({})(str(error))
    code = Code.NOT_FOUND if "find remote ref" in cause else Code.FAILED
    raise Refusal(code, f"{what} was not fetched. {cause} {advice}")
