"""Reads the owner's account, settings and variables, as Claude Code does in a local session."""

import json
import re
from pathlib import Path

import attrs

from shadowclone_hub.agents.configuration import common_git_folder, home, read_text, unreadable_file
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Environ, LaunchRequest
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.home import write_private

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
_SHARED = ".claude/settings.json"
_LOCAL = ".claude/settings.local.json"


@attrs.frozen(kw_only=True)
class ClaudeConfiguration:
    """The owner's configuration, as a local session in one folder of their checkout gets it."""

    folder: Path  # ~/.claude
    account: Json = attrs.field(repr=False)  # ~/.claude.json
    project: Json = attrs.field(factory=dict, repr=False)  # the account's entry for the checkout
    # The three settings files, of which a later one wins.
    user: Json = attrs.field(repr=False)
    shared: Json = attrs.field(factory=dict, repr=False)
    local: Json = attrs.field(factory=dict, repr=False)
    trusted: bool = False  # the owner has told Claude Code that they trust the checkout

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
        env = {}
        for name, value in (table(self.account, "env") | table(self.settings, "env")).items():
            text = value if isinstance(value, str) else json.dumps(value)
            if name and "=" not in name and "\0" not in name + text:
                env[name] = text
        return env

    def variables(self, environ: Environ) -> dict[str, str]:
        """Pick the variables of the node and of the settings that Claude Code itself reads."""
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


def read_users_configuration(environ: Environ) -> ClaudeConfiguration:
    """Read the account and the user's settings, without any project's."""
    account, user = map(read_json, _users_files(environ))
    return ClaudeConfiguration(folder=owners_folder(environ), account=account, user=user)


def read_configuration(request: LaunchRequest) -> ClaudeConfiguration:
    """Read the user's settings, and the project's from our trusted copy of them."""
    refuse_tainted(request, _users_files(request.environ))
    configuration = read_users_configuration(request.environ)
    below = Path(request.policy.folder)
    projects = table(configuration.account, "projects")
    main = main_checkout(request.checkout)
    folders = [main, *(request.checkout / level for level in request.levels)]
    entries = [table(projects, str(folder)) for folder in folders]

    def settings(name: Path | str) -> Json:
        return read_json(request.project / name, shown_as=request.checkout / name)

    # In a subfolder, the root's local settings apply too, but its shared ones do not.
    local = _merged(settings(_LOCAL), settings(below / _LOCAL))
    if main != request.checkout:
        # We have no trusted copy of that file, so only what takes rights away counts.
        rules = table(read_json(main / _LOCAL), "permissions")
        narrowing = {decision: texts(rules.get(decision)) for decision in ("ask", "deny")}
        local = _merged({"permissions": narrowing}, local)
    return attrs.evolve(
        configuration,
        project={key: value for entry in entries for key, value in entry.items()},
        shared=settings(below / _SHARED),
        local=local,
        trusted=any(entry.get("hasTrustDialogAccepted") is True for entry in entries),
    )


def clouds(variables: Environ) -> list[str]:
    """List the variables that are on and that each make a cloud the provider."""
    return [
        name for name in CLOUDS if variables.get(name, "").lower() in ("1", "true", "yes", "on")
    ]


def main_checkout(checkout: Path) -> Path:
    """Find the checkout with which Claude Code keeps this one's trust, memory and settings."""
    common = common_git_folder(checkout)
    if common is None:
        return checkout
    return common.parent if common.name == ".git" else common


def owners_folder(environ: Environ) -> Path:
    """Return the owner's folder for Claude Code, usually ~/.claude."""
    return Path(environ.get("CLAUDE_CONFIG_DIR") or home(environ) / ".claude")


def read_json(path: Path, shown_as: Path | None = None) -> Json:
    """Read a file of settings, or raise `OwnerError`. One that is missing is empty."""
    text = read_text(path, "strict", shown_as) or ""
    try:
        return table(json.loads(text)) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise unreadable_file(shown_as or path, error) from None


def write_json(file: Path, settings: Json) -> None:
    """Write a clone's file of settings, and the folders on the way to it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    write_private(file, json.dumps(settings))


def _users_files(environ: Environ) -> tuple[Path, Path]:
    """Return the paths of the account and of the user's settings."""
    folder = owners_folder(environ)
    beside = folder if environ.get("CLAUDE_CONFIG_DIR") else folder.parent
    return beside / ".claude.json", folder / "settings.json"


def _merged(first: Json, second: Json) -> Json:
    """Merge settings as Claude Code does: tables by key, and lists by joining them."""
    merged = first | second
    for key in first.keys() & second.keys():
        match first[key], second[key]:
            case dict(old), dict(new):
                merged[key] = _merged(old, new)
            case list(old), list(new):
                merged[key] = old + [each for each in new if each not in old]
    return merged
