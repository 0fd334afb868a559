"""Which of the owner's variables a clone gets. All others stay behind."""

import os
import re
from collections.abc import Iterable, Mapping

from shadowclone_hub.agents.owner_settings import claude_variables, codex_variables
from shadowclone_hub.clones.store.registry import Agent, Repository, Wire
from shadowclone_hub.tools.masking import Masker

# Holds the id of the clone that a process belongs to.
MARK = "SHADOWCLONE_HUB_CLONE"
# The mark of a runner, which belongs to no other clone even if one started it.
RUNNER = "runner"

CA_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)
_BASIC = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|(?i:(https?|all|no)_proxy)|"
    + "|".join(CA_VARIABLES)
)


def basic_environment(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _BASIC.fullmatch(name)}


def named_variables(names: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in names if name in environ}


def vendor_variables(agent: Agent, environ: Mapping[str, str]) -> dict[str, str]:
    """What an agent needs for its login, model and provider."""
    match agent.wire:
        case Wire.CLAUDE:
            return claude_variables(environ)
        case Wire.CODEX:
            return codex_variables(environ)
        case Wire.ACP:
            return named_variables(agent.env, environ)


def agent_environment(
    agent: Agent, repository: Repository | None, environ: Mapping[str, str]
) -> dict[str, str]:
    named = named_variables(repository.env if repository else (), environ)
    return basic_environment(environ) | named | vendor_variables(agent, environ)


def masker_for(agent: Agent, repository: Repository) -> Masker:
    return Masker(agent_environment(agent, repository, os.environ))
