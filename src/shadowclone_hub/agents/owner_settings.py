"""The little that a clone takes from the owner's Claude Code and Codex: login, model, provider."""

import contextlib
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line

_CLAUDE_VARIABLES = re.compile(
    r"(ANTHROPIC|CLAUDE)_\w+|API_TIMEOUT_MS|MAX_THINKING_TOKENS"
    r"|DISABLE_(AUTOUPDATER|ERROR_REPORTING|PROMPT_CACHING|TELEMETRY)"
)
_CLOUD_VARIABLES = {
    "CLAUDE_CODE_USE_BEDROCK": re.compile(r"AWS_\w+"),
    "CLAUDE_CODE_USE_VERTEX": re.compile(r"CLOUD_ML_REGION|(VERTEX|GOOGLE|GCLOUD)_\w+"),
}
_CODEX_VARIABLES = re.compile(r"(OPENAI|CODEX)_\w+")
# Set by an agent for its own children, as when one runs `shadowclone-hub`.
_OF_A_PARENT = re.compile(
    r"CLAUDE_(CODE_(ENTRYPOINT|SSE_PORT|\w*SESSION\w*|\w*PLUGIN\w*)|ENV_FILE|PROJECT_DIR)"
    r"|CODEX_(SANDBOX\w*|THREAD_ID|SQLITE_HOME)"
)
_CLAUDE_KEYS = ("model", "effortLevel", "modelOverrides", "apiKeyHelper", "forceLoginMethod")
_CODEX_KEYS = re.compile(
    r"model(?!_instructions)\w*|service_tier|(openai|chatgpt)_base_url|analytics"
    r"|cli_auth_credentials_store|forced_(login_method|chatgpt_workspace_id)"
)


def claude_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or _home(environ) / ".claude")


def codex_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or _home(environ) / ".codex")


def claude_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    """With the owner's deny rules, which can only take away."""
    settings = _read(claude_folder(environ) / "settings.json", json.loads)
    denied = _table(settings, "permissions").get("deny")
    kept = {key: settings[key] for key in _CLAUDE_KEYS if key in settings}
    return kept | {"permissions": {"deny": denied if isinstance(denied, list) else []}}


def codex_config(environ: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """With the provider's secrets moved into variables, since commands can read the file."""
    config = _read(codex_folder(environ) / "config.toml", tomllib.loads)
    config |= _table(_table(config, "profiles"), str(config.get("profile")))
    name = str(config.get("model_provider"))
    provider = _table(_table(config, "model_providers"), name)
    named = map(str, (provider.get("env_key"), *_table(provider, "env_http_headers").values()))
    variables = {variable: environ[variable] for variable in named if variable in environ}
    if token := provider.pop("experimental_bearer_token", None):
        variables[provider.setdefault("env_key", "CODEX_PROVIDER_TOKEN")] = str(token)
    for number, (header, value) in enumerate(_table(provider, "http_headers").items()):
        variable = f"CODEX_PROVIDER_SECRET_{number}"
        provider["env_http_headers"] = {header: variable} | _table(provider, "env_http_headers")
        variables[variable] = str(value)
    provider.pop("http_headers", None)
    config["model_providers"] = {name: provider} if provider else {}
    return {key: value for key, value in config.items() if _CODEX_KEYS.fullmatch(key)}, variables


def claude_variables(environ: Mapping[str, str]) -> dict[str, str]:
    variables = dict(environ)
    with contextlib.suppress(OwnerError):  # a launch reports it
        settings = _read(claude_folder(environ) / "settings.json", json.loads)
        variables |= {name: str(value) for name, value in _table(settings, "env").items()}
        # Where a login with a Console account keeps its key.
        account = Path(environ.get("CLAUDE_CONFIG_DIR") or _home(environ)) / ".claude.json"
        if isinstance(key := _read(account, json.loads).get("primaryApiKey"), str):
            variables.setdefault("ANTHROPIC_API_KEY", key)
    clouds = [names for switch, names in _CLOUD_VARIABLES.items() if variables.get(switch)]
    return _matching(variables, _CLAUDE_VARIABLES, *clouds)


def codex_variables(environ: Mapping[str, str]) -> dict[str, str]:
    variables = _matching(environ, _CODEX_VARIABLES)
    with contextlib.suppress(OwnerError):
        variables |= codex_config(environ)[1]
    return variables


def _matching(variables: Mapping[str, str], *patterns: re.Pattern[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if any(pattern.fullmatch(name) for pattern in patterns) and not _OF_A_PARENT.fullmatch(name)
    }


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def _read(path: Path, parse: Callable[[str], object]) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = parse(text) if text.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise OwnerError(f"{path} cannot be read ({one_line(str(error))}). Mend it.") from None
    return settings if isinstance(settings, dict) else {}
