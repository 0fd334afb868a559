"""Which repository on GitHub a remote, a checkout or a link stands for."""

import re
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github.api import Api
from shadowclone_hub.forge.github.hosts import is_github, may_be_github
from shadowclone_hub.forge.github.models import FullName, RemoteRepository
from shadowclone_hub.forge.origin import origin_url, remotes
from shadowclone_hub.forge.ssh_aliases import real_host
from shadowclone_hub.forge.unattended import Environ, setting

_FULL_NAME = r"(?P<full_name>\w[\w-]*/(?!\.\.?(?:\.git)?(?:/|$))[\w.-]+?)"
_REMOTE = re.compile(
    r"(?:(?P<scheme>https?|ssh|git\+ssh|ssh\+git)://"
    r"(?:(?P<user>[^/]*)@)?(?P<host>\w[\w.-]*)(?::(?P<port>\d+))?/"
    rf"|(?:(?P<scp_user>[^/@]+)@)?(?P<scp_host>\w[\w.-]*):/?){_FULL_NAME}(?:\.git)?/?",
    re.ASCII,
)
_LINK = re.compile(
    rf"https?://(?P<host>\w[\w.-]*)/{_FULL_NAME}/(?:pull|issues)/(?P<number>\d{{1,10}})", re.ASCII
)


@attrs.frozen
class Place:
    """One repository on one GitHub."""

    host: str
    full_name: str = attrs.field(eq=str.lower)

    @classmethod
    def of_remote(cls, url: str) -> Self | None:
        """Parse a remote's URL, or return None if it has not the shape of one on GitHub."""
        found = _REMOTE.fullmatch(url)
        if not found:
            return None
        return cls(_site_of(found["host"] or found["scp_host"]), found["full_name"])

    @classmethod
    def of_link(cls, url: str) -> tuple[Self, int]:
        """Parse the address of an issue or a pull request into its repository and number."""
        found = _LINK.fullmatch(url)
        if not found:
            raise OwnerError(f"{one_line(url)} is not the address of an issue or a pull request.")
        return cls(found["host"].lower(), found["full_name"]), int(found["number"])

    @property
    def owner(self) -> str:
        """The user or organisation that has the repository."""
        return self.full_name.partition("/")[0]

    @property
    def path(self) -> str:
        """The repository's path in the REST API."""
        return f"repos/{self.full_name}"

    def beside(self, other: FullName) -> Self:
        """Return another repository on the same GitHub."""
        return attrs.evolve(self, full_name=other.full_name)


async def place_reached(repository: Path, environ: Environ, url: str) -> Place | None:
    """Return the place of a URL that git gave, whose host may be an ssh alias of a GitHub.

    git has applied `insteadOf` by then.
    """
    place = Place.of_remote(url)
    found = _REMOTE.fullmatch(url)
    if not (place and found) or found["scheme"] in ("http", "https"):
        return place
    if is_github(place.host, environ):
        return place
    alias = found["host"] or found["scp_host"]
    user = found["user"] or found["scp_user"]
    host = _site_of(await real_host(repository, environ, alias, user, found["port"]))
    return attrs.evolve(place, host=host) if may_be_github(host, environ) else place


async def place_of_origin(repository: Path, environ: Environ) -> Place | None:
    """Return the place that a push to origin reaches."""
    return await place_reached(repository, environ, await origin_url(repository, environ))


def _site_of(host: str) -> str:
    """Return the name under which gh knows a host, such as github.com for ssh.github.com."""
    return "github.com" if host.lower().endswith(".github.com") else host.lower()


async def origin_and_upstream(repository: Path, api: Api, origin: Place) -> tuple[Place, Place]:
    """Return origin and its upstream, under their present names.

    Upstream has the issues and takes the pull requests. It is origin itself, unless that is a fork
    which the owner has not chosen as gh's default.
    """
    found = await api.get(RemoteRepository, origin.path)
    origin = origin.beside(found)
    if found.parent and not await _is_default_of_gh(repository, api.environ):
        return origin, origin.beside(found.parent)
    return origin, origin


async def _is_default_of_gh(repository: Path, environ: Environ) -> bool:
    """Tell whether the owner chose origin with `gh repo set-default`."""
    return await setting(repository, environ, "remote.origin.gh-resolved") == "base"


async def remote_for(repository: Path, environ: Environ, place: Place) -> str:
    """Return the name of a remote that fetches from `place`, or else a URL like origin's."""
    for name, url in (await remotes(repository, environ)).items():
        if await place_reached(repository, environ, url) == place:
            return name
    url = await origin_url(repository, environ)
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url)  # without its login
    found = _REMOTE.fullmatch(url)
    return f"{url[: found.start('full_name')]}{place.full_name}.git" if found else "origin"
