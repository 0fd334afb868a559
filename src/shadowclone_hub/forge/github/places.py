"""Which repository on GitHub a remote, a checkout or a link stands for."""

import re
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github.api import Api
from shadowclone_hub.forge.github.models import FullName, RemoteRepository
from shadowclone_hub.forge.unattended import Environ, git

_FULL_NAME = r"(?P<full_name>\w[\w-]*/(?!\.\.?(?:\.git)?(?:/|$))[\w.-]+?)"
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git\+ssh)://(?:[^/]*@)?(?P<host>\w[\w.-]*)(?::\d+)?/"
    rf"|(?:[^/@]+@)?(?P<scp_host>\w[\w.-]*):/?){_FULL_NAME}(?:\.git)?/?",
    re.ASCII,
)
_LINK = re.compile(
    rf"https?://(?P<host>\w[\w.-]*)/{_FULL_NAME}/(?:pull|issues)/(?P<number>\d{{1,10}})", re.ASCII
)
_NO_SUCH_SETTING, _NO_SUCH_REMOTE = 1, 2


@attrs.frozen
class Place:
    """One repository on one GitHub."""

    host: str
    full_name: str = attrs.field(eq=str.lower)

    @classmethod
    def of_remote(cls, url: str) -> Self | None:
        """None if the URL has not the shape of a repository on GitHub."""
        if not (found := _REMOTE.fullmatch(url)):
            return None
        host = (found["host"] or found["scp_host"]).lower()
        return cls("github.com" if host.endswith(".github.com") else host, found["full_name"])

    @classmethod
    def of_link(cls, url: str) -> tuple[Self, int]:
        """With the number of the issue or pull request."""
        if not (found := _LINK.fullmatch(url)):
            raise OwnerError(f"{one_line(url)} is not the address of an issue or a pull request.")
        return cls(found["host"].lower(), found["full_name"]), int(found["number"])

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]

    @property
    def path(self) -> str:
        return f"repos/{self.full_name}"

    def beside(self, other: FullName) -> Self:
        return attrs.evolve(self, full_name=other.full_name)


async def origin_url(repository: Path, environ: Environ) -> str:
    """Where a push goes."""
    arguments = ("remote", "get-url", "--push", "origin")
    if url := await git(repository, environ, *arguments, no=_NO_SUCH_REMOTE):
        return url
    raise ProgramFailed(
        f"{repository} has no origin. The owner adds one there with `git remote add origin URL`."
    )


async def remotes(repository: Path, environ: Environ) -> dict[str, str]:
    """Where each fetches from."""
    listed = await git(repository, environ, "remote", "-v")
    return dict(re.findall(r"(?m)^([^\t\n]+)\t(.*) \(fetch\)", listed))


async def origin_and_upstream(repository: Path, api: Api, origin: Place) -> tuple[Place, Place]:
    """Under their present names. Upstream, which has the issues and takes the pull requests, is
    origin itself unless that is a fork, and the owner has not chosen it as gh's default."""
    found = await api.get(RemoteRepository, origin.path)
    setting = ("config", "--get", "remote.origin.gh-resolved")
    if found.parent and await git(repository, api.environ, *setting, no=_NO_SUCH_SETTING) != "base":
        return origin.beside(found), origin.beside(found.parent)
    return origin.beside(found), origin.beside(found)


async def remote_for(repository: Path, environ: Environ, place: Place) -> str:
    """The name of a remote that fetches from there, or else a URL of the same form as origin's."""
    for name, url in (await remotes(repository, environ)).items():
        if Place.of_remote(url) == place:
            return name
    url = re.sub(r"^(https?://)[^/]*@", r"\1", await origin_url(repository, environ))  # a login
    found = _REMOTE.fullmatch(url)
    return f"{url[: found.start('full_name')]}{place.full_name}.git" if found else "origin"
