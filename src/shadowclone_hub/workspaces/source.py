"""The owner's repository as a source of clones. Nothing here changes it but a fetch."""

import re
import shutil
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.tools.masking import Masker
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import Base
from shadowclone_hub.workspaces.git import Git, GitError, owners_git

# Within the 15 s that the hub gives a node's call.
_FETCH_SECONDS = 12
_HOSTED_URL = re.compile(r"(?:\w+://[^/]+/|[^/]+:(?!//)/?)(?:.*/)?([\w.~-]+/[\w.-]+?)(?:\.git)?/*")


@attrs.frozen
class Source:
    root: Path
    name: str


async def find_repository(path: Path) -> Source:
    """The repository that holds `path`, and its name by default."""
    git = owners_git(path)
    root = await _root(git)
    url = await git.ask("config", "remote.origin.url") or ""
    hosted = _HOSTED_URL.fullmatch(url)
    return Source(root, hosted[1] if hosted else root.name.removesuffix(".git"))


async def inspect_repository(path: Path | str, base: str | None = None) -> Base:
    """Where a clone would start, or a `Refusal` that says why none can."""
    git = owners_git(path)
    if await _root(git) != git.folder.resolve():
        message = f"{path} is no longer a repository. Register it again with `repo add`."
        raise Refusal(Code.INVALID, message)
    start = await _head(git) if base is None or base.upper() == "HEAD" else await _named(git, base)
    if await _lacks_files(git, start.commit):
        raise Refusal(
            Code.INVALID,
            f"{path} is a partial clone and lacks files of {start.ref}. Fetch them there: "
            f"git archive {start.commit} >/dev/null",
        )
    if shutil.which("git-lfs") is None and await uses_lfs(git, start.commit):
        message = f"{path} uses Git LFS, and git-lfs is not on PATH. Install git-lfs."
        raise Refusal(Code.INVALID, message)
    return start


async def uses_lfs(git: Git, commit: str) -> bool:
    pattern, files = r"^[^#].*[[:space:]]filter=lfs", ":(glob)**/.gitattributes"
    return await git.ask("grep", "-qE", pattern, commit, "--", files) is not None


async def git_path(git: Git, name: str) -> Path:
    """A file that all worktrees of the repository share."""
    return git.folder / await git("rev-parse", "--git-common-dir") / name


async def _root(git: Git) -> Path:
    try:
        bare = await git("rev-parse", "--is-bare-repository") == "true"
        return Path(await git("rev-parse", "--absolute-git-dir" if bare else "--show-toplevel"))
    except GitError as error:
        cause = str(error).rpartition("fatal: ")[2].rstrip(".")
        raise Refusal(
            Code.INVALID,
            f"{git.folder} is not a usable git repository ({cause}). "
            "Run `shadowclone-hub repo add PATH` with the folder of one.",
        ) from None


async def _lacks_files(git: Git, commit: str) -> bool:
    if await git.ask("config", "--get-regexp", r"^remote\..*\.promisor$") is None:
        return False
    return "\n?" in await git("rev-list", "--objects", "--no-walk", "--missing=print", commit)


async def _head(git: Git) -> Base:
    commit = await git.commit_of("HEAD")
    if commit is None:
        raise Refusal(
            Code.INVALID,
            f"{git.folder} has no commit yet. Make the first one there: git add -A && git commit",
        )
    return Base(ref=await git.ask("symbolic-ref", "-q", "--short", "HEAD") or "HEAD", commit=commit)


async def _named(git: Git, name: str) -> Base:
    # Not `stash`, `main@{1}` or `:/text`, which reach what no branch or tag shows.
    if await git.ask("check-ref-format", f"refs/heads/{name}") is not None:
        if name.startswith("origin/"):
            await _fetch(git, name.removeprefix("origin/"))
        short = re.sub(r"\Arefs/(heads|tags|remotes)/", "", name)
        spellings = [f"refs/{kind}/{short}" for kind in ("heads", "tags", "remotes")]
        for spelling in spellings + re.findall(r"\A[0-9a-fA-F]{4,64}\Z", name):
            if commit := await git.commit_of(spelling):
                return Base(ref=name, commit=commit)
    branches = await git("for-each-ref", "--format=%(refname:short)", "refs/heads")
    raise Refusal(
        Code.NOT_FOUND,
        f"No branch, tag or commit is named {one_line(name)}. "
        f"Branches: {choices(branches.split())}. For one on the remote, pass origin/NAME.",
    )


async def _fetch(git: Git, branch: str) -> None:
    if branch == "HEAD":
        default = await git.ask("symbolic-ref", "-q", "refs/remotes/origin/HEAD") or branch
        branch = default.removeprefix("refs/remotes/origin/")
    options = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
    refspec = f"+refs/heads/{branch}:refs/remotes/origin/{branch}"
    cause = f"It took over {_FETCH_SECONDS} s."
    with trio.move_on_after(_FETCH_SECONDS):
        try:
            await git("fetch", "-q", "--refmap=", *options, "origin", refspec)
            return
        except GitError as error:
            cause = Masker({})(str(error))
    raise Refusal(
        Code.NOT_FOUND if "find remote ref" in cause else Code.INVALID,
        f"origin/{one_line(branch)} was not fetched. {cause} Try again, or name a local branch.",
    )
