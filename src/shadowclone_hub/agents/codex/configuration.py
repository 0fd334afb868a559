"""Reads the owner's configuration, as Codex does in a local session."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path

import attrs

from shadowclone_hub.agents.configuration import (
    absolute,
    common_git_folder,
    home,
    read_text,
    unreadable_file,
)
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Environ, LaunchRequest
from shadowclone_hub.agents.shapes import table, tables, texts, without
from shadowclone_hub.agents.taint import refuse_tainted

# Codex ignores these in a project's settings. The login's place is ours to find in the owner's.
_NOT_FOR_A_PROJECT = (
    *("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url"),
    *("apps_mcp_product_sku", "experimental_realtime_ws_base_url", "notify", "otel"),
    *("profile", "profiles", "projects", "cli_auth_credentials_store"),
)
_OWNERS_FILES = ("config.toml", "auth.json", ".env", "AGENTS.md", "AGENTS.override.md", "memories")
FILE_KEYS = ("model_instructions_file", "model_catalog_json", "experimental_compact_prompt_file")


@attrs.frozen
class CodexConfiguration:
    """The owner's configuration, as a local session in one folder of their checkout gets it."""

    folder: Path  # the owner's CODEX_HOME
    config: Json = attrs.field(repr=False)  # all layers as one, with absolute paths
    layers: list[Path]  # the folders that they came from, weakest first
    trust: str | None  # what the owner told Codex about the checkout


def owners_folder(environ: Environ) -> Path:
    """Return the owner's folder for Codex, usually ~/.codex."""
    return Path(environ.get("CODEX_HOME") or home(environ) / ".codex")


def owners_config(environ: Environ) -> Json:
    """Read the owner's config.toml, with its chosen profile and without any project's."""
    folder = owners_folder(environ)
    config = read_toml(folder / "config.toml")
    # Older versions choose a profile this way.
    profile = table(config.pop("profiles", None), str(config.pop("profile", None)))
    return with_absolute_paths(merged(config, profile), folder, environ)


def read_configuration(request: LaunchRequest) -> CodexConfiguration:
    """Read the owner's settings, and the project's from our trusted copy of them."""
    folder = owners_folder(request.environ)
    refuse_tainted(request, (folder / name for name in _OWNERS_FILES))
    config = owners_config(request.environ)
    layers = [folder]
    common = common_git_folder(request.checkout)
    trust = _trust(config, common.parent) if common else None
    for step in request.levels:
        trust = _trust(config, request.checkout / step) or trust
        layer = request.project / step / ".codex"
        if trust == "trusted" and layer.is_dir():
            project = without(read_toml(layer / "config.toml"), *_NOT_FOR_A_PROJECT)
            in_checkout = request.checkout / step / ".codex"
            config = merged(config, with_absolute_paths(project, in_checkout, request.environ))
            layers.append(layer)
    return CodexConfiguration(folder, config, layers, trust)


def below_checkout(request: LaunchRequest, path: str | Path) -> Path | None:
    """Return the rest of a path that lies in the owner's checkout, and None for any other."""
    if not Path(path).is_absolute():
        return None
    for whole in (Path(path), Path(os.path.realpath(path))):
        if whole.is_relative_to(request.checkout):
            return whole.relative_to(request.checkout)
    return None


def in_workspace(request: LaunchRequest, path: str) -> str:
    """Translate a path in the owner's checkout to the same place in the workspace."""
    rest = below_checkout(request, path)
    return path if rest is None else str(request.policy.workspace / rest)


def provider_of(config: Json) -> tuple[str, Json]:
    """Return the name and the settings of the model's provider."""
    name = str(config.get("model_provider", "openai"))
    return name, table(config, "model_providers", name)


def with_absolute_paths(config: Json, folder: Path, environ: Environ) -> Json:
    """Make a file's paths absolute, in place. Codex reads them from that file's `folder`."""
    for holder, key in _paths_in(config):
        holder[key] = absolute(holder[key], folder, environ)
    sandbox = table(config, "sandbox_workspace_write")
    if roots := texts(sandbox.get("writable_roots")):
        sandbox["writable_roots"] = [absolute(root, folder, environ) for root in roots]
    return config


def telemetry_certificates(config: Json) -> list[Json]:
    """List the TLS settings of each exporter, whose values are files."""
    exporters = (each for kind in tables(config.get("otel")) for each in tables(kind))
    return [table(exporter, "tls") for exporter in exporters]


def _paths_in(config: Json) -> Iterator[tuple[Json, str]]:
    """Yield the table and the key of each setting that is a path."""
    places = [(config, key) for key in FILE_KEYS]
    places += [(role, "config_file") for role in tables(config.get("agents"))]
    places += [(skill, "path") for skill in tables(table(config, "skills").get("config"))]
    places += [(tls, key) for tls in telemetry_certificates(config) for key in tls]
    for provider in tables(config.get("model_providers")):
        if helper := table(provider, "auth"):
            helper.setdefault("cwd", ".")
            places.append((helper, "cwd"))
    return ((holder, key) for holder, key in places if isinstance(holder.get(key), str))


def _trust(config: Json, folder: Path) -> str | None:
    """Return the level of trust that the owner gave exactly this folder, if any."""
    for path in table(config, "projects"):
        if os.path.realpath(path) == os.path.realpath(folder):
            return str(table(config, "projects", path).get("trust_level") or "") or None
    return None


def read_toml(path: Path) -> Json:
    """Read a file of settings, or raise `OwnerError`. One that is missing is empty."""
    try:
        return tomllib.loads(read_text(path) or "")
    except (ValueError, RecursionError) as error:
        raise unreadable_file(path, error) from None


def merged(weaker: Json, stronger: Json) -> Json:
    """Merge settings as Codex does: tables by key, and all else by replacing it."""
    return weaker | {
        key: merged(table(weaker, key), value) if isinstance(value, dict) else value
        for key, value in stronger.items()
    }
