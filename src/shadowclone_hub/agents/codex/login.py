"""How Codex reaches its model: the login, the provider and their variables."""

import contextlib
import io
import os
import re
from collections.abc import Callable
from pathlib import Path

import attrs
import trio
from dotenv.parser import parse_stream

from shadowclone_hub.agents.codex.configuration import (
    owners_config,
    owners_folder,
    provider_of,
    telemetry_certificates,
)
from shadowclone_hub.agents.configuration import read_text
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Agent, Environ, LaunchRequest, StandIn
from shadowclone_hub.agents.login import (
    LOGIN_IN_THE_SANDBOX,
    NO_PROXY_FOR_THE_STAND_IN,
    RENEW_SERVICE,
    run_helper,
    secret_headers,
)
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.data import Malformed, parse_json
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
_KEY_VARIABLE = "CODEX_PROVIDER_TOKEN"
_SECONDS = 30


@attrs.frozen(kw_only=True)
class CodexLogin:
    """All that one launch needs to reach its model."""

    config: Json = attrs.field(repr=False)
    variables: dict[str, str] = attrs.field(repr=False)
    keys: list[str] = attrs.field(repr=False)  # the model's, which no sandboxed command may get
    other_secrets: list[str] = attrs.field(factory=list, repr=False)
    file: Path | None  # the login
    shown: list[Share]
    remedy: str  # what the owner can do if Codex finds no login
    is_renewed: Callable[[], bool] | None = None


def needed_variables(environ: Environ) -> dict[str, str]:
    """Pick the node's variables that Codex and its provider read."""
    config: Json = {}
    with contextlib.suppress(OwnerError):  # a launch reports it
        config = owners_config(environ)
    return _its_own(config, environ)


def _its_own(config: Json, environ: Environ) -> dict[str, str]:
    """Pick the variables that Codex reads with these settings."""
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
    """List the names of the variables in which a provider looks for its key."""
    return texts([provider.get("env_key"), *table(provider, "env_http_headers").values()])


async def describe_login(agent: Agent, environ: Environ) -> str:
    """Say how Codex is logged in, or raise `OwnerError`.

    The login is judged from the files alone, since a Codex that reads one may also refresh it.
    """
    finished = await run(
        Command([*agent.argv(environ), "--version"], basic_environment(environ)), seconds=_SECONDS
    )
    if not finished.ok:
        raise OwnerError(
            f"It does not run: {finished.complaint}. Fix that until `codex --version` works in a "
            f"shell. {RENEW_SERVICE}"
        )
    return await trio.to_thread.run_sync(_describe, environ)


def _describe(environ: Environ) -> str:
    config = owners_config(environ)
    name, provider = provider_of(config)
    if key := provider.get("env_key"):
        if not (environ.get(str(key)) or _dotenv(environ).get(str(key))):
            raise OwnerError(f"Its provider {name} needs {key}. Export that. {RENEW_SERVICE}")
    elif name == "openai" or provider.get("requires_openai_auth"):
        if not (environ.get("CODEX_ACCESS_TOKEN") or _secrets_in(_login_file(config, environ))):
            raise OwnerError(f"It has no login that a clone can use: {_remedy(config, environ)}.")
        return "logged in"
    return f"with the provider {name}"


async def login_for(request: LaunchRequest, config: Json) -> CodexLogin:
    """Find the login for one launch: the owner's, or a decoy for the built-in model."""
    if request.stand_in:
        return await trio.to_thread.run_sync(_decoy, request, config, request.stand_in)
    login = await trio.to_thread.run_sync(_owners, request, config)
    name, provider = provider_of(login.config)
    if helper := table(provider, "auth"):
        words = texts([helper.get("command"), *texts(helper.get("args"))])
        folder = Path(str(helper["cwd"]))
        refuse_tainted(request, [folder, *(folder / word for word in words)])
    if helper and request.confined:
        key = await _ask_helper(request, name, helper)  # no program runs beside the login
        providers = {name: without(provider, "auth") | {"env_key": _KEY_VARIABLE}}
        return attrs.evolve(
            login,
            config=login.config | {"model_providers": providers},
            variables=login.variables | {_KEY_VARIABLE: key},
            keys=[*login.keys, key],
        )
    return login


def _owners(request: LaunchRequest, config: Json) -> CodexLogin:
    """Put symlinks to the owner's login in the clone's folder, so that both share a refresh."""
    environ = request.environ
    folder = owners_folder(environ)
    name, provider = provider_of(config)
    file = _login_file(config, environ)
    dotenv = _dotenv(environ)
    wanted = {
        "auth.json": file,
        ".env": folder / ".env" if dotenv else None,
        ".credentials.json": folder / ".credentials.json" if request.mcp else None,
    }
    targets = {symlink: Path(os.path.realpath(path)) for symlink, path in wanted.items() if path}
    shown = []
    if request.confined:
        for symlink, target in targets.items():
            # Codex saves a refreshed token by a rename beside the file, so the folder must show.
            place = LOGIN_IN_THE_SANDBOX / symlink
            shown.append(Share(place, target.parent, writable=symlink != ".env"))
            targets[symlink] = place / target.name
    _set_symlinks(request.private, targets)
    passed = _its_own(config, environ)
    # Certificates and cloud credentials are named by variables.
    files = [Path(value) for value in passed.values() if value.startswith("/")]
    files += [Path(str(f)) for tls in telemetry_certificates(config) for f in tls.values()]
    shown += [Share(path) for path in files if os.path.isfile(path)]  # noqa: PTH113 (any value)
    home = request.policy.user_home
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
    return CodexLogin(
        # In the keyring, Codex would save a refreshed login under the clone's folder.
        config=config | providers | {"cli_auth_credentials_store": "file"},
        variables=passed,
        keys=keys,
        other_secrets=[*secrets_of(dotenv)],
        file=targets.get("auth.json"),
        shown=shown,
        remedy=_remedy(config, environ),
        is_renewed=_watch_renewal(file),
    )


def _watch_renewal(file: Path | None) -> Callable[[], bool] | None:
    """Return a test of whether the file has another refresh token than now, if it has one now.

    Such a token works once, and Codex takes no lock, so all but one of those who share it lose.
    """

    def refresh_token() -> object:
        return table(_saved_in(file), "tokens").get("refresh_token")

    first = refresh_token()
    return (lambda: refresh_token() not in (first, None)) if first else None


def _decoy(request: LaunchRequest, config: Json, stand_in: StandIn) -> CodexLogin:
    _set_symlinks(request.private, {})
    file = request.private / "auth.json"
    write_private(file, f'{{"OPENAI_API_KEY": "{stand_in.key}"}}')
    provider = {
        "name": "Built-in",
        "base_url": f"{stand_in.url}/v1",
        "wire_api": "responses",
        "env_key": _KEY_VARIABLE,
        "request_max_retries": 0,
        "stream_max_retries": 0,
    }
    ours = {
        "model_provider": "built-in",
        "model_providers": {"built-in": provider},
        "cli_auth_credentials_store": "file",
        "analytics": {"enabled": False},
    }
    return CodexLogin(
        config=without(config, "otel", "forced_login_method", "forced_chatgpt_workspace_id") | ours,
        variables={_KEY_VARIABLE: stand_in.key} | NO_PROXY_FOR_THE_STAND_IN,
        keys=[],
        file=file,
        shown=[],
        remedy="run `codex login`",
    )


def _set_symlinks(private: Path, targets: dict[str, Path]) -> None:
    """Give the clone's folder exactly these symlinks to files of the login."""
    for name in ("auth.json", ".env", ".credentials.json"):
        (private / name).unlink(missing_ok=True)
        if name in targets:
            (private / name).symlink_to(targets[name])


def _login_file(config: Json, environ: Environ) -> Path | None:
    """Return the file in which Codex may keep its login, and None if it uses the keyring.

    With the store "auto", Codex deletes the file once the keyring holds the login.
    """
    in_a_file = config.get("cli_auth_credentials_store", "file") in ("file", "auto")
    return owners_folder(environ) / "auth.json" if in_a_file else None


def _remedy(config: Json, environ: Environ) -> str:
    """Say what the owner can do when Codex has no login that works."""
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


def _saved_in(file: Path | None) -> Json:
    text = read_text(file) if file else None
    try:
        return table(parse_json(text or "{}"))
    except Malformed:
        return {}  # Codex, too, takes that for no login


def _secrets_in(file: Path | None) -> list[str]:
    """List the keys and tokens in a login's file."""
    saved = _saved_in(file)
    fields = [field for part in (saved, *map(table, saved.values())) for field in part.items()]
    return texts([value for name, value in fields if value and is_secret(name)])


def _dotenv(environ: Environ) -> dict[str, str]:
    """Read the .env in the owner's folder, which Codex adds to its own environment."""
    text = read_text(owners_folder(environ) / ".env") or ""
    # `dotenv_values` would log each line that it cannot parse.
    bindings = parse_stream(io.StringIO(text))
    return {each.key: each.value for each in bindings if each.key and each.value is not None}


async def _ask_helper(request: LaunchRequest, provider: str, helper: Json) -> str:
    """Run a provider's key command as the owner, and return the key."""
    argv = [str(helper.get("command")), *texts(helper.get("args"))]
    command = Command(argv, {**request.environ, **request.policy.tag}, Path(str(helper["cwd"])))
    what = f"The key command of Codex's provider {provider}"
    return await run_helper(command, what, f"Check that {argv[0]} works by hand.")
