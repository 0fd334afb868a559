"""Reads the owner's settings, as Codex does at the desk."""

import os
import stat
import tomllib
from collections.abc import Iterator
from pathlib import Path

import attrs

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Environ, LaunchRequest
from shadowclone_hub.agents.shapes import table, tables, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.agents.worktrees import common_git_folder
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, read_text_file

# Codex ignores these in a project's settings. The login's place is ours to find in the owner's.
_NOT_FOR_A_PROJECT = (
    *("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url"),
    *("apps_mcp_product_sku", "experimental_realtime_ws_base_url", "notify", "otel"),
    *("profile", "profiles", "projects", "cli_auth_credentials_store"),
)
_OWNERS_FILES = ("config.toml", "auth.json", ".env", "AGENTS.md", "AGENTS.override.md", "memories")
FILE_KEYS = ("model_instructions_file", "model_catalog_json", "experimental_compact_prompt_file")


@attrs.frozen
class CodexSettings:
    folder: Path  # the owner's CODEX_HOME
    config: Json = attrs.field(repr=False)  # all layers as one, with absolute paths
    layers: list[Path]  # the folders that they came from, weakest first
    trust: str | None  # what the owner told Codex about the checkout


def owners_folder(environ: Environ) -> Path:
    return Path(environ.get("CODEX_HOME") or f"{environ.get('HOME', '')}/.codex")


def owners_config(environ: Environ) -> Json:
    folder = owners_folder(environ)
    config = read_toml(folder / "config.toml")
    # Older versions choose a profile this way.
    profile = table(config.pop("profiles", None), str(config.pop("profile", None)))
    return with_absolute_paths(merged(config, profile), folder, environ)


def read_settings(job: LaunchRequest) -> CodexSettings:
    folder = owners_folder(job.environ)
    refuse_tainted(job, (folder / name for name in _OWNERS_FILES))
    config = owners_config(job.environ)
    layers, common = [folder], common_git_folder(job.checkout)
    trust = _trust(config, common.parent) if common else None
    for step in job.levels:
        trust = _trust(config, job.checkout / step) or trust
        layer = job.project / step / ".codex"
        if trust == "trusted" and layer.is_dir():
            project = without(read_toml(layer / "config.toml"), *_NOT_FOR_A_PROJECT)
            at_the_desk = job.checkout / step / ".codex"
            config = merged(config, with_absolute_paths(project, at_the_desk, job.environ))
            layers.append(layer)
    return CodexSettings(folder, config, layers, trust)


def below_checkout(job: LaunchRequest, path: str | Path) -> Path | None:
    """The rest of a path that lies in the owner's checkout."""
    if not Path(path).is_absolute():
        return None
    for whole in (Path(path), Path(os.path.realpath(path))):
        if whole.is_relative_to(job.checkout):
            return whole.relative_to(job.checkout)
    return None


def in_workspace(job: LaunchRequest, path: str) -> str:
    """What a path of the owner's means to the clone."""
    rest = below_checkout(job, path)
    return path if rest is None else str(job.command_sandbox.policy.workspace / rest)


def provider_of(config: Json) -> tuple[str, Json]:
    name = str(config.get("model_provider", "openai"))
    return name, table(config, "model_providers", name)


def with_absolute_paths(config: Json, folder: Path, environ: Environ) -> Json:
    """Codex reads a relative path from the folder of the file that names it."""
    for holder, key in _paths_in(config):
        holder[key] = absolute(holder[key], folder, environ)
    sandbox = table(config, "sandbox_workspace_write")
    if roots := texts(sandbox.get("writable_roots")):
        sandbox["writable_roots"] = [absolute(root, folder, environ) for root in roots]
    return config


def absolute(path: str, folder: Path, environ: Environ) -> str:
    if path == "~" or path.startswith("~/"):
        path = environ.get("HOME", "") + path[1:]
    return os.path.normpath(folder / path)


def telemetry_certificates(config: Json) -> list[Json]:
    exporters = (each for kind in tables(config.get("otel")) for each in tables(kind))
    return [table(exporter, "tls") for exporter in exporters]


def _paths_in(config: Json) -> Iterator[tuple[Json, str]]:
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
    for path in table(config, "projects"):
        if os.path.realpath(path) == os.path.realpath(folder):
            return str(table(config, "projects", path).get("trust_level") or "") or None
    return None


def read_text(path: Path) -> str | None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return None  # a link may lead to a pipe or a device, which has no end
        return read_text_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise OwnerError(f"{path} cannot be read ({error.strerror}). Fix that.") from None


def read_toml(path: Path) -> Json:
    try:
        return tomllib.loads(read_text(path) or "")
    except ValueError as error:
        raise OwnerError(f"{path} cannot be read ({one_line(str(error))}). Fix it.") from None


def merged(weaker: Json, stronger: Json) -> Json:
    return weaker | {
        key: merged(table(weaker, key), value) if isinstance(value, dict) else value
        for key, value in stronger.items()
    }
