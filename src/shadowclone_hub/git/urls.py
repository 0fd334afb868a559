"""A repository's URL as people paste it, split from the password that it may hold."""

import re
from urllib.parse import unquote

import attrs

from shadowclone_hub.base.text import trimmed
from shadowclone_hub.model.refusal import Refusal, invalid

_LONGEST = 4000
_SCHEMES = ("https", "http", "ssh", "git", "file")
_LIKE_A_URL = re.compile(r".*://|[^/]*:", re.DOTALL)
_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_SCP = re.compile(rf"(?:\w[\w.-]*@)?{_HOST}:(?![-:])[^@]+")
# Forges take a token in place of a user's name, and no name is this long.
_SHORTEST_TOKEN = 20


@attrs.frozen
class Login:
    """What a URL held before its host."""

    user: str = attrs.field(repr=False)
    password: str = attrs.field(repr=False)


@attrs.frozen
class GitUrl:
    """Where a repository is. `text` holds no secret."""

    text: str
    login: Login | None = None

    @property
    def identity(self) -> str:
        """What all spellings of this URL have in common."""
        return self.text.rstrip("/").removesuffix(".git")

    @property
    def site(self) -> str:
        """Its scheme, host and port."""
        return "/".join(self.text.split("/")[:3])


def is_like_a_url(typed: str) -> bool:
    """Tell whether git would take this for a URL."""
    return _LIKE_A_URL.match(typed) is not None


def parse_git_url(typed: str) -> GitUrl:
    """Parse a URL, or raise a `Refusal` that repeats none of it."""
    text = trimmed(typed).strip("'\"")
    if len(text) > _LONGEST or not text.isprintable() or " " in text:
        raise _refusal("is too long, or holds a space or a control character")
    scheme, has_scheme, rest = text.partition("://")
    if not has_scheme:
        if not _SCP.fullmatch(text):
            raise _refusal("is neither a folder here nor a URL")
        return GitUrl(text)
    scheme = scheme.lower()
    authority, _, path = rest.partition("/")
    user_info, _, host = authority.rpartition("@")
    if scheme not in _SCHEMES:
        raise _refusal("has a scheme other than https, http, ssh, git and file")
    if re.search(r"[?#@]", path):
        raise _refusal("has ?, # or @ after its first /. In a password, write / as %2F")
    has_host = re.fullmatch(rf"{_HOST}(:[0-9]{{1,5}})?", host) or (scheme, host) == ("file", "")
    if not (has_host and path.strip("/")):
        raise _refusal("lacks a host or a path")
    user, has_password, password = user_info.partition(":")
    is_http = scheme.startswith("http")
    if not (has_password or (is_http and len(user) >= _SHORTEST_TOKEN)):
        return GitUrl(f"{scheme}://{user}{'@' if user else ''}{host.lower()}/{path}")
    login = Login(unquote(user), unquote(password))
    if not is_http:
        raise _refusal("has a password, which git uses only with https and http")
    if not f"{login.user}{login.password}".isprintable():
        raise _refusal("has a control character in its password")
    return GitUrl(f"{scheme}://{host.lower()}/{path}", login)


def _refusal(fault: str) -> Refusal:
    return invalid(
        f"That address {fault}. Give one like https://example.com/acme/app.git or "
        "git@example.com:acme/app.git."
    )
