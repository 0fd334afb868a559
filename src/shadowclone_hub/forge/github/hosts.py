"""Which hosts are GitHubs. gh itself gives an Enterprise token to whatever host it is told."""

import re
from pathlib import Path

from shadowclone_hub.base.text import read_text_file
from shadowclone_hub.forge.unattended import Environ

_PUBLIC = "github.com"
_PUBLIC_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# In hosts.yml, each key at the top level is a host.
_TOP_KEY = re.compile(r"""^["']?([\w.-]+)["']?[ \t]*:(?:\s|$)""", re.MULTILINE)


def is_github(host: str, environ: Environ) -> bool:
    """Tell whether a host is github.com, or one that GH_HOST or gh's own logins name."""
    named = (_PUBLIC, environ.get("GH_HOST", ""), *_configured(environ))
    return host.lower() in {name.strip().lower() for name in named}


def may_be_github(host: str, environ: Environ) -> bool:
    """Tell whether a host is a GitHub, or is named like one that gh has no login for yet."""
    return "github" in host or is_github(host, environ)


def has_login(host: str, environ: Environ) -> bool:
    """Tell whether gh's configuration or a variable plainly holds a login for this host."""
    names = _PUBLIC_TOKENS if host == _PUBLIC else _ENTERPRISE_TOKENS
    variables = variables_for(host, environ)
    return any(map(variables.get, names)) or has_stored_login(host, environ)


def has_stored_login(host: str, environ: Environ) -> bool:
    """Tell whether the owner has run `gh auth login` for this host."""
    return host.lower() in {name.lower() for name in _configured(environ)}


def variables_for(host: str, environ: Environ) -> dict[str, str]:
    """Return the environment in which gh may ask this host.

    An older gh would give an Enterprise token to where github.com redirects it. If GH_HOST names
    an Enterprise server, the token is that server's alone.
    """
    named = environ.get("GH_HOST", "").strip().lower()
    is_its_token = host != _PUBLIC and named in ("", _PUBLIC, host.lower())
    return dict(environ) if is_its_token else without_enterprise_tokens(environ)


def without_enterprise_tokens(environ: Environ) -> dict[str, str]:
    """Return the environment without the tokens that gh gives to any host."""
    return {name: value for name, value in environ.items() if name not in _ENTERPRISE_TOKENS}


def _configured(environ: Environ) -> list[str]:
    """List the hosts that gh has a login for."""
    settings = environ.get("XDG_CONFIG_HOME") or f"{environ.get('HOME', '')}/.config"
    folder = environ.get("GH_CONFIG_DIR") or f"{settings}/gh"
    try:
        text = read_text_file(Path(folder, "hosts.yml"))
    except OSError:
        return []
    return _TOP_KEY.findall(text)
