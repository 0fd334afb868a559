"""The owner's login: how a clone's agent gets it, and whether there is one."""

import hashlib
import json
import platform
import re
import shutil
from pathlib import Path
from typing import Self

import attrs
import trio

from shadowclone_hub.agents.claude.configuration import (
    OwnersConfiguration,
    clouds,
    config_folder,
    expanded,
    home,
    read_json,
)
from shadowclone_hub.agents.claude.settings import trusted_command
from shadowclone_hub.agents.keys import secret_headers
from shadowclone_hub.agents.kind import Agent, Environ, LaunchRequest, StandIn
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.model.secret_rule import secrets_in

CREDENTIALS = ".credentials.json"
_FOLDER_VARIABLE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
# Where the agent's box shows the login's folder. Claude Code replaces the file in it.
IN_THE_AGENT_SANDBOX = Path("/run/login")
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
_HELPER_SECONDS = 60
_MOST_HELPER_BYTES = 64 * 1024
_NOT_IN_THE_KEYCHAIN = 44


@attrs.frozen(kw_only=True)
class Login:
    variables: dict[str, str] = attrs.field(repr=False)  # all that Claude Code itself reads
    folder: Path  # on the host, with the credentials
    files: tuple[Path, ...] = ()  # a provider's credentials, and certificates
    expires: bool = False  # a helper gave the key

    @property
    def secrets(self) -> list[str]:
        lines = self.variables.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
        headers = {name: value for name, _, value in (line.partition(":") for line in lines)}
        values = [value for name, value in self.variables.items() if looks_secret(name, value)]
        return values + secret_headers(headers)

    @classmethod
    async def of(cls, job: LaunchRequest, configuration: OwnersConfiguration) -> Self:
        variables, confined = (
            configuration.variables(job.environ),
            job.command_sandbox.policy.confined,
        )
        if job.stand_in:
            login = cls._decoy(job.private / "decoy", job.stand_in, variables)
        else:
            helped = await _from_helpers(job, configuration, variables)
            variables = helped | variables
            # A relative path would lead into the workspace.
            local_sessions = job.checkout / job.command_sandbox.policy.folder
            files = {
                name: str(local_sessions / expanded(variables[name], job.environ))
                for name in _FILE_VARIABLES
                if variables.get(name)
            }
            variables |= files
            named = [*files.values()]
            named += [_CLOUD_FOLDERS[name] for name in clouds(variables) if name in _CLOUD_FOLDERS]
            # Empty means the default place, which on macOS is the keychain.
            variables.setdefault(_FOLDER_VARIABLE, job.environ.get("CLAUDE_CONFIG_DIR", ""))
            folder = _login_folder(job.environ)
            login = cls(
                variables=variables,
                folder=_past_link(folder) if confined else folder,
                files=tuple(expanded(name, job.environ) for name in named),
                expires=bool(helped),
            )
        moved = {_FOLDER_VARIABLE: str(IN_THE_AGENT_SANDBOX)} if confined else {}
        return attrs.evolve(login, variables=login.variables | moved)

    @classmethod
    def _decoy(cls, folder: Path, stand_in: StandIn, variables: Environ) -> Self:
        folder.mkdir(mode=0o700, exist_ok=True)
        decoy = {"claudeAiOauth": {"accessToken": stand_in.key, "scopes": ["user:inference"]}}
        write_private(folder / CREDENTIALS, json.dumps(decoy))
        kept = {name: value for name, value in variables.items() if name.endswith("_MODEL")}
        return cls(
            folder=folder,
            variables=kept
            | dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
            | {
                _FOLDER_VARIABLE: str(folder),
                "ANTHROPIC_BASE_URL": stand_in.url,
                "ANTHROPIC_API_KEY": stand_in.key,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_MAX_RETRIES": "0",
            },
        )


async def describe(agent: Agent, environ: Environ) -> str:
    """From the files alone. `claude auth status` can spend the refresh token and lose the next."""
    configuration = await trio.to_thread.run_sync(OwnersConfiguration.of_user, environ)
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
        "export ANTHROPIC_API_KEY, then run `shadowclone-hub service` from that shell, or restart "
        "`serve` or `link`."
    )


def looks_secret(name: str, value: str) -> bool:
    return bool(secrets_in(name, value))


def _login_folder(environ: Environ) -> Path:
    if _FOLDER_VARIABLE in environ:
        return Path(environ[_FOLDER_VARIABLE] or home(environ) / ".claude")
    return config_folder(environ)


def _past_link(folder: Path) -> Path:
    """The sandbox shows one folder, in which a refreshed login has to be written."""
    real = (folder / CREDENTIALS).resolve()
    if real.name != CREDENTIALS:
        raise OwnerError(
            f"{folder / CREDENTIALS} is a link to a file of another name, which the sandbox cannot "
            f"show. Name that file {CREDENTIALS}, in a folder of its own, and link it again."
        )
    return real.parent


async def _in_keychain(environ: Environ) -> bool:
    """Asks for the item's attributes and not its secret, so macOS shows no dialog."""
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
    job: LaunchRequest, configuration: OwnersConfiguration, variables: Environ
) -> dict[str, str]:
    """A helper needs the owner's files and variables, which the agent lacks, so we run it."""
    headers = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")  # at the desk, its key goes in both
    if not clouds(variables):
        if not configuration.settings.get("apiKeyHelper") or all(map(variables.get, headers)):
            return {}
        return dict.fromkeys(headers, await _helper_output("apiKeyHelper", job, configuration))
    if not (
        job.command_sandbox.policy.confined and configuration.settings.get("awsCredentialExport")
    ):
        return {}
    output = await _helper_output("awsCredentialExport", job, configuration)
    try:
        given = json.loads(output)
        given = given.get("Credentials", given)
        return {
            "AWS_ACCESS_KEY_ID": given["AccessKeyId"].strip(),
            "AWS_SECRET_ACCESS_KEY": given["SecretAccessKey"].strip(),
            "AWS_SESSION_TOKEN": given.get("SessionToken", "").strip(),
        }
    except MALFORMED:
        raise OwnerError("Claude Code's awsCredentialExport gave no credentials. Fix it.") from None


async def _helper_output(name: str, job: LaunchRequest, configuration: OwnersConfiguration) -> str:
    script = trusted_command(configuration.settings[name], job)
    words = _WORD.findall(re.sub(r"\$HOME\b|\$\{HOME\}", "~", script).replace('"', ""))
    refuse_tainted(job, filter(Path.is_absolute, (expanded(word, job.environ) for word in words)))
    start = job.project / job.command_sandbox.policy.folder
    environ = {**job.environ, **configuration.env, **job.command_sandbox.policy.tag}
    command = Command(["/bin/sh", "-c", script], environ, start if start.is_dir() else Path("/"))
    finished = await run(command, seconds=_HELPER_SECONDS, most_bytes=_MOST_HELPER_BYTES)
    output = finished.text.strip()
    if finished.ok and output and "\0" not in output:
        return output
    # Never its stdout, which may hold the key.
    complaint = attrs.evolve(finished, stdout=b"").complaint
    why = "it printed no key" if finished.ok and not finished.stderr else complaint
    raise OwnerError(
        f"Claude Code's {name} failed: {why}. Fix it. A project's script has to be in "
        "its .claude folder."
    )
