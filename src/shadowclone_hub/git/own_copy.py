"""The bare copy that a node keeps of a repository which was added by its URL.

Origin's branches are only under `refs/remotes/origin`, so no fetch can touch a clone's branch. The
URL's password is in a file of its own, and never in git's settings or on a command line.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.files import digest
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import Git, GitError, lines, repository_git
from shadowclone_hub.git.fetching import fetch
from shadowclone_hub.git.repository import FETCH_SECONDS, HEADS, ON_ORIGIN, default_branch
from shadowclone_hub.git.urls import GitUrl
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal, invalid

_MARK = "shadowclone-hub.copy"
_BRANCHES = f"+{HEADS}*:{ON_ORIGIN}*"
_OF_ORIGIN = (ON_ORIGIN, "refs/tags/")
_LOGIN = "shadowclone-login"
# git's own `store` would erase the password after one refusal by the server.
_HELPER = f'!f() {{ [ "$1" != get ] || cat "$(git rev-parse --git-common-dir)/{_LOGIN}"; }}; f'
_FIRST_FETCH_SECONDS = 3600


def is_own_copy(settings: Mapping[str, str]) -> bool:
    """Tell whether these are the settings of such a copy."""
    return _MARK in settings


def login_secrets(path: Path) -> list[str]:
    """Return the password or the token of the copy at this path, if there is one."""
    try:
        user, password = re.findall(r"=(.*)", (path / _LOGIN).read_text())
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [password or user]


async def fetch_all(git: Git, seconds: float = FETCH_SECONDS) -> str | None:
    """Fetch all of origin's branches and tags, and return the cause if that fails."""
    cause = await fetch(git, "origin", _BRANCHES, seconds, "--prune")
    return cause or await fetch(git, "origin", "+refs/tags/*:refs/tags/*", seconds)


@attrs.frozen
class OwnCopy:
    """One such copy, which may not exist yet."""

    path: Path
    environ: Mapping[str, str] = attrs.field(repr=False)

    @classmethod
    def of(cls, url: GitUrl, folder: Path, environ: Mapping[str, str]) -> "OwnCopy":
        """Return the URL's copy among those in `folder`."""
        name = re.split(r"[/:]", url.identity)[-1].lstrip(".")[:100] or "repository"
        return cls(folder / digest(url.identity)[:16] / f"{name}.git", environ)

    @property
    def _git(self) -> Git:
        return repository_git(self.path, self.environ)

    async def make_current(self, url: GitUrl) -> str | None:
        """Make the copy, or fetch into it. If that fails and it is usable anyway, say why."""
        git = self._git
        await self._create()
        is_new = await git.commit_of("HEAD") is None
        await git("config", _MARK, "true")
        await git("config", "remote.origin.url", url.text)
        await git("config", "remote.origin.fetch", _BRANCHES)
        login_file = self.path / _LOGIN
        earlier_login = login_file.read_text() if login_file.exists() else None
        await self._keep_login(url)
        if cause := await fetch_all(git, _FIRST_FETCH_SECONDS if is_new else FETCH_SECONDS):
            cause = Masker({}, login_secrets(self.path))(cause)
            if earlier_login and "Authentication failed" in cause:
                write_private(login_file, earlier_login)
            if is_new:
                advice = "Check the URL, and that git reaches it here without asking anything."
                raise Refusal(Code.FAILED, f"{url.text} was not fetched. {cause} {advice}")
            return cause
        await self._follow_default_branch(url)
        return None

    async def give_up(self, *, has_clones: bool) -> bool:
        """Forget the password. Delete the copy unless it may hold work, and say whether it did."""
        if not (self.path / "HEAD").exists():
            return True
        (self.path / _LOGIN).unlink(missing_ok=True)
        if has_clones or await self.has_own_refs():
            return False
        await remove_folder(self.path.parent)
        return True

    async def knows_its_url(self) -> bool:
        """Tell whether it exists, and was not only made from a bundle."""
        return self.path.exists() and is_own_copy(await self._git.settings())

    async def has_own_refs(self) -> bool:
        """Tell whether it has a branch or another ref that did not come from origin."""
        return any(not ref.startswith(_OF_ORIGIN) for ref in await self._git.refs())

    async def write_bundle(self, file: Path) -> None:
        """Write all its refs, with their history, into one file.

        git silently leaves out a ref that moves meanwhile, so it is given refs that stand still.
        """
        refs = await self._git.refs()
        commands = [f"create {name} {ref.object}" for name, ref in refs.items()]
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            still = repository_git(folder, self.environ)
            await still("init", "-q", "--bare", "--template=")
            alternates = trio.Path(folder, "objects/info/alternates")
            await alternates.write_bytes(os.fsencode(self.path / "objects"))
            await still("update-ref", "--stdin", stdin=lines(commands))
            if head := await self._git.commit_of("HEAD"):
                await still("update-ref", "--no-deref", "HEAD", head)
            await still("bundle", "create", "-q", file, "--all")

    async def take_in(self, bundle: Path) -> None:
        """Make the copy if it is gone, and add the refs that it lacks. No ref of its own moves."""
        git = self._git
        await self._create()
        present = await git.refs()
        is_new = not await self.knows_its_url()
        commands = []
        for line in (await git("bundle", "unbundle", bundle)).splitlines():
            commit, _, ref = line.partition(" ")
            if ref == "HEAD" and is_new:
                await git("update-ref", "--no-deref", ref, commit)
            elif ref not in (*present, "HEAD") and (is_new or not ref.startswith(_OF_ORIGIN)):
                commands.append(f"create {ref} {commit}")
        await git("update-ref", "--stdin", stdin=lines(commands))

    async def _create(self) -> None:
        self.path.parent.parent.mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(parents=True, exist_ok=True)
        await self._git("init", "-q", "--bare", "--template=")

    async def _keep_login(self, url: GitUrl) -> None:
        """Have git use the URL's login, for that site alone. With none, an earlier one stays."""
        key = f"credential.{url.site}.helper"
        if url.login:
            login = f"username={url.login.user}\npassword={url.login.password}\n"
            write_private(self.path / _LOGIN, login)
            # The empty one turns the owner's helpers off, which would store the password.
            await self._git("config", "--replace-all", key, "")
            await self._git("config", "--add", key, _HELPER)
        elif not (self.path / _LOGIN).exists() and await self._git.ask(
            "config", "--local", "--get-regexp", r"^credential\."
        ):
            await self._git("config", "--remove-section", f"credential.{url.site}")

    async def _follow_default_branch(self, url: GitUrl) -> None:
        """Point HEAD at origin's default branch, or refuse what a copy cannot serve."""
        git = self._git
        with contextlib.suppress(GitError), trio.move_on_after(FETCH_SECONDS):
            await git("remote", "set-head", "origin", "--auto")  # origin's HEAD may name nothing
        branch = default_branch(await git.refs(ON_ORIGIN))
        if branch is None:
            raise invalid(f"{url.text} has no default branch. Push a first commit to it.")
        if await lfs.is_used(git, ON_ORIGIN + branch):
            raise invalid(
                f"{url.text} uses Git LFS, whose content a copy does not fetch. Clone it with git, "
                "and add that folder."
            )
        await git("symbolic-ref", f"{ON_ORIGIN}HEAD", ON_ORIGIN + branch)
        # Detached, since a local branch would go stale and then hide origin's.
        await git("update-ref", "--no-deref", "HEAD", ON_ORIGIN + branch)
