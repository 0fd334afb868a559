"""Reads what the owner's Claude Code has at the desk: its account, settings and variables."""

import contextlib
import json
import re
import stat
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Agent, Environ, LaunchRequest
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.agents.worktrees import common_git_folder
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, read_text_file

# Settings that name a program, which gives the agent a credential.
HELPERS = (
    *("apiKeyHelper", "awsCredentialExport", "awsAuthRefresh", "gcpAuthRefresh"),
    *("otelHeadersHelper", "proxyAuthHelper"),
)
# The variables of each cloud that can be the provider, by the one that switches to it.
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": re.compile(r"AWS_\w+"),
    "CLAUDE_CODE_USE_MANTLE": re.compile(r"AWS_\w+"),
    "CLAUDE_CODE_USE_VERTEX": re.compile(r"CLOUD_ML_REGION|(VERTEX|GOOGLE|GCLOUD|CLOUDSDK)_\w+"),
    "CLAUDE_CODE_USE_FOUNDRY": re.compile(r"AZURE_\w+"),
}
_ITS_OWN = re.compile(
    r"(ANTHROPIC|CLAUDE|OTEL)_\w+|API_TIMEOUT_MS|BASH_(DEFAULT|MAX)_\w+|MCP_(TOOL_)?TIMEOUT"
    r"|MAX_(THINKING|MCP_OUTPUT)_TOKENS|ENABLE_(TOOL_SEARCH|PROMPT_CACHING\w*)|DO_NOT_TRACK"
    r"|DISABLE_(AUTOUPDATER|ERROR_REPORTING|PROMPT_CACHING\w*|TELEMETRY|(AUTO_)?COMPACT"
    r"|INTERLEAVED_THINKING)"
)
# Set by an agent for its own children, as when one runs `shadowclone-hub`.
_OF_A_PARENT = re.compile(
    r"CLAUDE_(CODE_(ENTRYPOINT|EXECPATH|SSE_PORT|\w*SESSION\w*|\w*PLUGIN\w*|MESSAGING_\w+)"
    r"|ENV_FILE|PROJECT_DIR|PID|EFFORT)"
)
_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"


@attrs.frozen(kw_only=True)
class OwnersConfiguration:
    """The owner's set-up, as a session in one folder of their checkout gets it."""

    folder: Path  # ~/.claude
    account: Json = attrs.field(repr=False)  # ~/.claude.json
    project: Json = attrs.field(factory=dict, repr=False)  # the account's entry for the checkout
    # The three settings files, of which a later one wins.
    user: Json = attrs.field(repr=False)
    shared: Json = attrs.field(factory=dict, repr=False)
    local: Json = attrs.field(factory=dict, repr=False)
    trusted: bool = False  # the owner has told Claude Code that they trust the checkout

    @classmethod
    def of_user(cls, environ: Environ) -> Self:
        account, user = map(read_json, _users_files(environ))
        return cls(folder=config_folder(environ), account=account, user=user)

    @classmethod
    def of_job(cls, job: LaunchRequest) -> Self:
        refuse_tainted(job, _users_files(job.environ))
        configuration, below = cls.of_user(job.environ), Path(job.command_sandbox.policy.folder)
        projects, main = table(configuration.account, "projects"), main_checkout(job.checkout)
        folders = [main, *(job.checkout / level for level in job.levels)]
        entries = [table(projects, str(folder)) for folder in folders]

        def settings(name: Path | str) -> Json:
            return read_json(job.project / name, shown_as=job.checkout / name)

        # In a subfolder, the root's local settings apply too, but its shared ones do not.
        local = _merged(settings(_LOCAL), settings(below / _LOCAL))
        if main != job.checkout:
            # We have no trusted copy of that file, so only what takes rights away counts.
            rules = table(read_json(main / _LOCAL), "permissions")
            local = _merged(
                {"permissions": {k: texts(rules.get(k)) for k in ("ask", "deny")}}, local
            )
        return attrs.evolve(
            configuration,
            project={key: value for entry in entries for key, value in entry.items()},
            shared=settings(below / _SHARED),
            local=local,
            trusted=any(entry.get("hasTrustDialogAccepted") is True for entry in entries),
        )

    @property
    def settings(self) -> Json:
        """All three files as one. Only a trusted checkout may set a variable or name a program."""
        project = _merged(self.shared, self.local)
        if not self.trusted:
            project = without(project, "env", *HELPERS)
        return _merged(self.user, project)

    @property
    def env(self) -> dict[str, str]:
        """The variables that its settings set."""
        pairs = (table(self.account, "env") | table(self.settings, "env")).items()
        texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in pairs}
        return {n: v for n, v in texts.items() if n and "=" not in n and "\0" not in n + v}

    def variables(self, environ: Environ) -> dict[str, str]:
        """Those of the node and the settings that Claude Code itself reads."""
        variables = {**environ, **self.env}
        # Where a login with a Console account keeps its key.
        key = self.account.get("primaryApiKey")
        if isinstance(key, str) and not self.settings.get("apiKeyHelper"):
            variables.setdefault("ANTHROPIC_API_KEY", key)
        patterns = [_ITS_OWN, *(CLOUDS[switch] for switch in clouds(variables))]
        return {
            name: value
            for name, value in variables.items()
            if any(p.fullmatch(name) for p in patterns) and not _OF_A_PARENT.fullmatch(name)
        }


def variables(_: Agent, environ: Environ) -> dict[str, str]:
    configuration = OwnersConfiguration(folder=config_folder(environ), account={}, user={})
    with contextlib.suppress(OwnerError):  # a launch reports it
        configuration = OwnersConfiguration.of_user(environ)
    helpers = " ".join(str(configuration.user.get(helper, "")) for helper in HELPERS)
    named = {name: environ[name] for name in re.findall(r"\$\{?(\w+)", helpers) if name in environ}
    return named | configuration.variables(environ)


def clouds(variables: Environ) -> list[str]:
    return [
        name for name in CLOUDS if variables.get(name, "").lower() in ("1", "true", "yes", "on")
    ]


def main_checkout(checkout: Path) -> Path:
    """Claude Code keeps a worktree's trust, memory and local settings with the main checkout."""
    if (common := common_git_folder(checkout)) is None:
        return checkout
    return common.parent if common.name == ".git" else common


def home(environ: Environ) -> Path:
    return Path(environ.get("HOME") or "/nonexistent")


def config_folder(environ: Environ) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or home(environ) / ".claude")


def expanded(path: str, environ: Environ) -> Path:
    return home(environ) / path[2:] if path == "~" or path.startswith("~/") else Path(path)


def read_json(path: Path, shown_as: Path | None = None) -> Json:
    try:
        # A link may lead to a pipe or a device, which has no end.
        text = read_text_file(path, "strict") if stat.S_ISREG(path.stat().st_mode) else ""
        value = json.loads(text) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        why = one_line(str(error))
        raise OwnerError(f"{shown_as or path} cannot be read ({why}). Fix it.") from None
    return value if isinstance(value, dict) else {}


def _users_files(environ: Environ) -> tuple[Path, Path]:
    """The account and the settings."""
    folder = config_folder(environ)
    beside = folder if environ.get("CLAUDE_CONFIG_DIR") else folder.parent
    return beside / ".claude.json", folder / "settings.json"


def _merged(first: Json, second: Json) -> Json:
    """As Claude Code merges settings: tables by key, and lists by joining them."""
    merged = first | second
    for key in first.keys() & second.keys():
        match first[key], second[key]:
            case dict(old), dict(new):
                merged[key] = _merged(old, new)
            case list(old), list(new):
                merged[key] = old + [each for each in new if each not in old]
    return merged
