"""How Codex reaches its model: the login, the provider and their variables."""

import contextlib
import os
import re
from pathlib import Path

import attrs
import trio

from shadowclone_hub.agents.codex.settings import (
    owners_config,
    owners_folder,
    provider_of,
    read_text,
    telemetry_certificates,
)
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.keys import secret_headers
from shadowclone_hub.agents.kind import Agent, Environ, LaunchRequest, StandIn
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.data import parse_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.model.secret_rule import is_secret, secrets_in, secrets_of
from shadowclone_hub.sandbox import Share, basic_environment

_OWN_VARIABLES = re.compile(r"(OPENAI|CODEX)_\w+")
_CLOUD_VARIABLES = {
    "bedrock": re.compile(r"AWS_\w+"),
    "gcp": re.compile(r"(GOOGLE|GCLOUD|CLOUDSDK)_\w+"),
}
_CLOUD_FOLDERS = {"bedrock": ".aws", "gcp": ".config/gcloud"}
# Codex sets these for its own commands, or they would move a clone's state or commands elsewhere.
_NEVER_PASSED = re.compile(
    r"CODEX_(SANDBOX\w*|(THREAD|SESSION|TOOL_CALL)_ID|SQLITE_HOME|EXEC_SERVER\w*|MANAGED_\w+)"
)
_LOGIN = Path("/run/login")
_KEY_VARIABLE = "CODEX_PROVIDER_TOKEN"
_DOTENV_LINE = re.compile(r"^\s*(?:export\s+)?(\w+)\s*=\s*([\"']?)(.*?)\2\s*(?:\s#.*)?$", re.M)
_SECONDS = 30
_RENEW_SERVICE = "Then run `shadowclone-hub service` from that shell, or restart `serve` or `link`."


@attrs.frozen(kw_only=True)
class Access:
    """All that one launch needs to reach its model."""

    config: Json = attrs.field(repr=False)
    variables: dict[str, str] = attrs.field(repr=False)
    keys: list[str] = attrs.field(repr=False)  # the model's, which no sandboxed command may get
    other_secrets: list[str] = attrs.field(factory=list, repr=False)
    file: Path | None  # the login
    shown: list[Share]
    remedy: str  # what the owner can do if Codex finds no login


def variables(_: Agent, environ: Environ) -> dict[str, str]:
    config: Json = {}
    with contextlib.suppress(OwnerError):  # a launch reports it
        config = owners_config(environ)
    return _its_own(config, environ)


def _its_own(config: Json, environ: Environ) -> dict[str, str]:
    name, provider = provider_of(config)
    named = _key_variables(provider)
    patterns = [_OWN_VARIABLES, *(names for c, names in _CLOUD_VARIABLES.items() if c in name)]
    return {
        variable: value
        for variable, value in environ.items()
        if variable in named or any(pattern.fullmatch(variable) for pattern in patterns)
        if not _NEVER_PASSED.fullmatch(variable)
    }


def _key_variables(provider: Json) -> list[str]:
    return texts([provider.get("env_key"), *table(provider, "env_http_headers").values()])


async def login(agent: Agent, environ: Environ) -> str:
    """From the files alone, since a Codex that reads a login may also refresh it."""
    finished = await run(
        Command([*agent.argv(environ), "--version"], basic_environment(environ)), seconds=_SECONDS
    )
    if not finished.ok:
        raise OwnerError(
            f"It does not run: {finished.complaint}. Fix that until `codex --version` works in a "
            f"shell. {_RENEW_SERVICE}"
        )
    return await trio.to_thread.run_sync(_describe, environ)


def _describe(environ: Environ) -> str:
    config = owners_config(environ)
    name, provider = provider_of(config)
    if key := provider.get("env_key"):
        if not (environ.get(str(key)) or _dotenv(environ).get(str(key))):
            raise OwnerError(f"Its provider {name} needs {key}. Export that. {_RENEW_SERVICE}")
    elif name == "openai" or provider.get("requires_openai_auth"):
        if not (environ.get("CODEX_ACCESS_TOKEN") or _secrets_in(_login_file(config, environ))):
            raise OwnerError(f"It has no login that a clone can use: {_remedy(config, environ)}.")
        return "logged in"
    return f"with the provider {name}"


async def grant_access(job: LaunchRequest, config: Json) -> Access:
    """Links the login into the clone's folder, so that a refreshed token is the owner's too."""
    if job.stand_in:
        return await trio.to_thread.run_sync(_decoy, job, config, job.stand_in)
    access = await trio.to_thread.run_sync(_owners, job, config)
    name, provider = provider_of(access.config)
    if helper := table(provider, "auth"):
        words = texts([helper.get("command"), *texts(helper.get("args"))])
        folder = Path(str(helper["cwd"]))
        refuse_tainted(job, [folder, *(folder / word for word in words)])
    if helper and job.command_sandbox.policy.confined:
        key = await _ask_helper(name, helper, job.environ)  # no program runs beside the login
        providers = {name: without(provider, "auth") | {"env_key": _KEY_VARIABLE}}
        return attrs.evolve(
            access,
            config=access.config | {"model_providers": providers},
            variables=access.variables | {_KEY_VARIABLE: key},
            keys=[*access.keys, key],
        )
    return access


def _owners(job: LaunchRequest, config: Json) -> Access:
    environ, folder = job.environ, owners_folder(job.environ)
    name, provider = provider_of(config)
    file, dotenv = _login_file(config, environ), _dotenv(environ)
    links = {"auth.json": file, ".env": folder / ".env" if dotenv else None}
    links[".credentials.json"] = folder / ".credentials.json" if job.mcp else None
    targets = {link: Path(os.path.realpath(path)) for link, path in links.items() if path}
    shown = []
    if job.command_sandbox.policy.confined:
        # Codex saves a refreshed token by a rename beside the file, so the folder must show.
        shown = [Share(_LOGIN / n, t.parent, writable=n != ".env") for n, t in targets.items()]
        targets = {name: _LOGIN / name / target.name for name, target in targets.items()}
    _link(job.private, targets)
    passed = _its_own(config, environ)
    # Certificates and cloud credentials are named by variables.
    files = [Path(value) for value in passed.values() if value.startswith("/")]
    files += [Path(str(f)) for tls in telemetry_certificates(config) for f in tls.values()]
    shown += [Share(path) for path in files if os.path.isfile(path)]  # noqa: PTH113 (any value)
    home = job.command_sandbox.policy.user_home
    shown += [Share(home / place) for cloud, place in _CLOUD_FOLDERS.items() if cloud in name]
    named = _key_variables(provider)
    its_own = [*passed.items(), *_its_own(config, dotenv).items()]
    keys = [
        *(value for key, value in its_own if key in named or secrets_in(key, value)),
        *texts([provider.get("experimental_bearer_token")]),
        *secret_headers(table(provider, "http_headers")),
        *_secrets_in(file),
    ]
    providers = {"model_providers": {name: provider} if provider else {}}
    return Access(
        # In the keyring, Codex would save a refreshed login under the clone's folder.
        config=config | providers | {"cli_auth_credentials_store": "file"},
        variables=passed,
        keys=keys,
        other_secrets=[*secrets_of(dotenv)],
        file=targets.get("auth.json"),
        shown=shown,
        remedy=_remedy(config, environ),
    )


def _decoy(job: LaunchRequest, config: Json, stand_in: StandIn) -> Access:
    _link(job.private, {})
    file = job.private / "auth.json"
    write_private(file, f'{{"OPENAI_API_KEY": "{stand_in.key}"}}')
    provider = {
        "name": "Built-in",
        "base_url": f"{stand_in.url}/v1",
        "wire_api": "responses",
        "env_key": _KEY_VARIABLE,
        "request_max_retries": 0,
        "stream_max_retries": 0,
    }
    return Access(
        config=without(config, "otel", "forced_login_method", "forced_chatgpt_workspace_id")
        | {"model_provider": "built-in", "model_providers": {"built-in": provider}}
        | {"cli_auth_credentials_store": "file", "analytics": {"enabled": False}},
        variables={_KEY_VARIABLE: stand_in.key}
        | dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        keys=[],
        file=file,
        shown=[],
        remedy="run `codex login`",
    )


def _link(private: Path, targets: dict[str, Path]) -> None:
    for name in ("auth.json", ".env", ".credentials.json"):
        (private / name).unlink(missing_ok=True)
        if name in targets:
            (private / name).symlink_to(targets[name])


def _login_file(config: Json, environ: Environ) -> Path | None:
    """With the store "auto", Codex deletes the file once the keyring holds the login."""
    in_a_file = config.get("cli_auth_credentials_store", "file") in ("file", "auto")
    return owners_folder(environ) / "auth.json" if in_a_file else None


def _remedy(config: Json, environ: Environ) -> str:
    name, provider = provider_of(config)
    if key := provider.get("env_key"):
        return f"put a key that works in {key}, and restart `serve`, `link` or the service"
    if name != "openai" and not provider.get("requires_openai_auth"):
        return f"renew the credentials of its provider {name}"
    if config.get("cli_auth_credentials_store", "file") == "file":
        return "run `codex login`"
    return (
        f'set cli_auth_credentials_store = "file" in {owners_folder(environ) / "config.toml"} and '
        "run `codex login` again, because a login in the keyring serves only Codex's own folder"
    )


def _secrets_in(file: Path | None) -> list[str]:
    try:
        saved = table(parse_json((file and read_text(file)) or "{}"))
    except ValueError:
        return []  # Codex, too, takes that for no login
    fields = [field for part in (saved, *map(table, saved.values())) for field in part.items()]
    return texts([value for name, value in fields if value and is_secret(name)])


def _dotenv(environ: Environ) -> dict[str, str]:
    """Codex adds these to its own environment."""
    text = read_text(owners_folder(environ) / ".env") or ""
    return {name: value for name, _, value in _DOTENV_LINE.findall(text)}


async def _ask_helper(provider: str, helper: Json, environ: Environ) -> str:
    what = f"The key command of Codex's provider {provider}"
    argv = [str(helper.get("command")), *texts(helper.get("args"))]
    try:
        finished = await run(Command(argv, environ, Path(str(helper["cwd"]))), seconds=_SECONDS)
    except OSError as error:
        raise OwnerError(f"{what} does not start ({error.strerror}). Fix {argv[0]}.") from None
    # Its stdout may hold a key, so a failure is told from stderr alone.
    if not finished.ok or not finished.text.strip():
        complaint = attrs.evolve(finished, stdout=b"").complaint
        raise OwnerError(f"{what} gave no key ({complaint}). Check that {argv[0]} works by hand.")
    return finished.text.strip()
