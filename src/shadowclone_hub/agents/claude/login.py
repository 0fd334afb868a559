"""The owner's login: how a clone's agent gets it, and whether there is one."""

import contextlib
import hashlib
import json
import platform
import re
import shutil
from pathlib import Path

import attrs
import trio

from shadowclone_hub.agents.claude.configuration import (
    HELPERS,
    ClaudeConfiguration,
    clouds,
    owners_folder,
    read_json,
    read_users_configuration,
)
from shadowclone_hub.agents.claude.settings import trusted_command
from shadowclone_hub.agents.configuration import expanded, home
from shadowclone_hub.agents.kind import Agent, Environ, LaunchRequest, StandIn
from shadowclone_hub.agents.login import (
    LOGIN_IN_THE_SANDBOX,
    NO_PROXY_FOR_THE_STAND_IN,
    RENEW_SERVICE,
    run_helper,
    secret_headers,
)
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.data import Malformed, parse_json, parsing
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.model.secret_rule import secrets_in

CREDENTIALS = ".credentials.json"
_FOLDER_VARIABLE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_FILE_VARIABLES = (
    *("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AWS_CA_BUNDLE", "CLOUDSDK_CONFIG", "AZURE_FEDERATED_TOKEN_FILE"),
)
_CLOUD_FOLDERS = {
    "CLAUDE_CODE_USE_BEDROCK": "~/.aws",
    "CLAUDE_CODE_USE_MANTLE": "~/.aws",
    "CLAUDE_CODE_USE_VERTEX": "~/.config/gcloud",
}
_WORD = re.compile(r"[^\s'`;&|<>()=]+")
_NOT_IN_THE_KEYCHAIN = 44


@attrs.frozen(kw_only=True)
class ClaudeLogin:
    """All that one launch needs to reach its model."""

    variables: dict[str, str] = attrs.field(repr=False)  # all that Claude Code itself reads
    folder: Path  # on the host, with the credentials
    files: tuple[Path, ...] = ()  # a provider's credentials, and certificates
    expires: bool = False  # a helper gave the key
    renews: bool = False  # Claude Code holds a refresh token

    @property
    def secrets(self) -> list[str]:
        """The keys and tokens among its variables."""
        lines = self.variables.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
        headers = {name: value for name, _, value in (line.partition(":") for line in lines)}
        values = [value for name, value in self.variables.items() if secrets_in(name, value)]
        return values + secret_headers(headers)


async def login_for(request: LaunchRequest, configuration: ClaudeConfiguration) -> ClaudeLogin:
    """Find the login for one launch: the owner's, or a decoy for the built-in model."""
    variables = configuration.variables(request.environ)
    if request.stand_in:
        login = _decoy(request.private / "decoy", request.stand_in, variables)
    else:
        login = await _owners(request, configuration, variables)
    moved = {_FOLDER_VARIABLE: str(LOGIN_IN_THE_SANDBOX)} if request.confined else {}
    return attrs.evolve(login, variables=login.variables | moved)


async def _owners(
    request: LaunchRequest, configuration: ClaudeConfiguration, variables: dict[str, str]
) -> ClaudeLogin:
    helped = await _from_helpers(request, configuration, variables)
    variables = helped | variables
    # A relative path would lead into the workspace.
    start = request.checkout / request.policy.folder
    files = {
        name: str(start / expanded(variables[name], request.environ))
        for name in _FILE_VARIABLES
        if variables.get(name)
    }
    variables |= files
    named = [*files.values()]
    named += [_CLOUD_FOLDERS[name] for name in clouds(variables) if name in _CLOUD_FOLDERS]
    # Empty means the default place, which on macOS is the keychain.
    variables.setdefault(_FOLDER_VARIABLE, request.environ.get("CLAUDE_CONFIG_DIR", ""))
    folder = _login_folder(request.environ)
    return ClaudeLogin(
        variables=variables,
        folder=_past_symlink(folder) if request.confined else folder,
        files=tuple(expanded(name, request.environ) for name in named),
        expires=bool(helped),
        renews=_renews(variables, folder),
    )


def _decoy(folder: Path, stand_in: StandIn, variables: Environ) -> ClaudeLogin:
    folder.mkdir(mode=0o700, exist_ok=True)
    decoy = {"claudeAiOauth": {"accessToken": stand_in.key, "scopes": ["user:inference"]}}
    write_private(folder / CREDENTIALS, json.dumps(decoy))
    kept = {name: value for name, value in variables.items() if name.endswith("_MODEL")}
    ours = {
        _FOLDER_VARIABLE: str(folder),
        "ANTHROPIC_BASE_URL": stand_in.url,
        "ANTHROPIC_API_KEY": stand_in.key,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    return ClaudeLogin(folder=folder, variables=kept | NO_PROXY_FOR_THE_STAND_IN | ours)


def needed_variables(environ: Environ) -> dict[str, str]:
    """Pick the node's variables that Claude Code reads, and those that its helpers name."""
    configuration = ClaudeConfiguration(folder=owners_folder(environ), account={}, user={})
    with contextlib.suppress(OwnerError):  # a launch reports it
        configuration = read_users_configuration(environ)
    helpers = " ".join(str(configuration.user.get(helper, "")) for helper in HELPERS)
    named = {name: environ[name] for name in re.findall(r"\$\{?(\w+)", helpers) if name in environ}
    return named | configuration.variables(environ)


async def describe_login(agent: Agent, environ: Environ) -> str:
    """Say how Claude Code is logged in, or raise `OwnerError`.

    It reads only files, since `claude auth status` can spend the refresh token and lose the next.
    """
    configuration = await trio.to_thread.run_sync(read_users_configuration, environ)
    variables = configuration.variables(environ)
    if switches := clouds(variables):
        return f"with the provider {switches[0].rpartition('_')[2].title()}"
    if key := next((name for name in _KEYS if variables.get(name)), None):
        return f"logged in (with {key})"
    if configuration.user.get("apiKeyHelper"):
        return "with apiKeyHelper, which only a clone runs"
    stored = table(read_json(_login_folder(environ) / CREDENTIALS), "claudeAiOauth")
    if stored.get("accessToken") or stored.get("refreshToken"):
        return "logged in (with a Claude account)"
    if platform.system() == "Darwin" and await _in_keychain(environ):
        return "logged in (through the keychain)"
    raise OwnerError(
        f"It has no login. Run `{Path(agent.command[0]).name} auth login`. For a key instead, "
        f"export ANTHROPIC_API_KEY. {RENEW_SERVICE}"
    )


def _renews(variables: Environ, folder: Path) -> bool:
    """Whether the login is an account's, with a refresh token. A keychain's is taken to be."""
    if clouds(variables) or any(map(variables.get, _KEYS)):
        return False
    with contextlib.suppress(OwnerError):  # Claude Code takes a damaged file for no login
        stored = table(read_json(folder / CREDENTIALS), "claudeAiOauth")
        return bool(stored.get("refreshToken")) if stored else platform.system() == "Darwin"
    return False


def _login_folder(environ: Environ) -> Path:
    if _FOLDER_VARIABLE in environ:
        return Path(environ[_FOLDER_VARIABLE] or home(environ) / ".claude")
    return owners_folder(environ)


def _past_symlink(folder: Path) -> Path:
    """Find the folder that really holds the credentials.

    The sandbox shows one folder, in which a refreshed login has to be written.
    """
    real = (folder / CREDENTIALS).resolve()
    if real.name != CREDENTIALS:
        raise OwnerError(
            f"{folder / CREDENTIALS} is a symlink to a file of another name, which the sandbox "
            f"cannot show. Name that file {CREDENTIALS}, in a folder of its own, and link it again."
        )
    return real.parent


async def _in_keychain(environ: Environ) -> bool:
    """Whether macOS's keychain has a login.

    It asks for the item's attributes and not its secret, so macOS shows no dialog.
    """
    folder = environ.get(_FOLDER_VARIABLE, environ.get("CLAUDE_CONFIG_DIR"))
    suffix = f"-{hashlib.sha256(folder.encode()).hexdigest()[:8]}" if folder else ""
    security = shutil.which("security", path=environ.get("PATH", "")) or "/usr/bin/security"
    for service in (f"Claude Code-credentials{suffix}", f"Claude Code{suffix}"):
        command = Command([security, "find-generic-password", "-s", service], environ)
        finished = await run(command, seconds=10)
        if finished.answer("Reading the keychain", _NOT_IN_THE_KEYCHAIN) is not None:
            return True
    return False


async def _from_helpers(
    request: LaunchRequest, configuration: ClaudeConfiguration, variables: Environ
) -> dict[str, str]:
    """Run the settings' helper, and return the variables that carry its key.

    A helper needs the owner's files and variables, which the agent lacks.
    """
    headers = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")  # Claude Code puts its key in both
    if not clouds(variables):
        if not configuration.settings.get("apiKeyHelper") or all(map(variables.get, headers)):
            return {}
        return dict.fromkeys(headers, await _helper_output("apiKeyHelper", request, configuration))
    if not (request.confined and configuration.settings.get("awsCredentialExport")):
        return {}
    output = await _helper_output("awsCredentialExport", request, configuration)
    try:
        given = parse_json(output)
        with parsing():
            given = given.get("Credentials", given)
            return {
                "AWS_ACCESS_KEY_ID": given["AccessKeyId"].strip(),
                "AWS_SECRET_ACCESS_KEY": given["SecretAccessKey"].strip(),
                "AWS_SESSION_TOKEN": given.get("SessionToken", "").strip(),
            }
    except Malformed:
        raise OwnerError("Claude Code's awsCredentialExport gave no credentials. Fix it.") from None


async def _helper_output(
    name: str, request: LaunchRequest, configuration: ClaudeConfiguration
) -> str:
    """Run one helper as the owner, and return what it prints."""
    script = trusted_command(configuration.settings[name], request)
    words = _WORD.findall(re.sub(r"\$HOME\b|\$\{HOME\}", "~", script).replace('"', ""))
    paths = (expanded(word, request.environ) for word in words)
    refuse_tainted(request, filter(Path.is_absolute, paths))
    start = request.project / request.policy.folder
    environ = {**request.environ, **configuration.env, **request.policy.tag}
    command = Command(["/bin/sh", "-c", script], environ, start if start.is_dir() else Path("/"))
    remedy = "Fix it. A project's script has to be in its .claude folder."
    return await run_helper(command, f"Claude Code's {name}", remedy)
