"""The owner's choice of package registries, which a clone gets without their credentials.

A package manager that lacked it would ask the public registry for a private name, and run whatever
a stranger has published there. So a clone's home gets a cut-down copy of each settings file, unless
the file itself is granted. A setup may add to that copy, as with `npm config set`.
"""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import attrs

from shadowclone_hub.base.files import put
from shadowclone_hub.base.text import read_text_file
from shadowclone_hub.sandbox import registry_formats as formats
from shadowclone_hub.sandbox.bubblewrap import Mount
from shadowclone_hub.sandbox.home import read_in_home, write_in_home
from shadowclone_hub.sandbox.managers import pnpm_settings
from shadowclone_hub.sandbox.policy import Policy

_HOST = re.compile(r"://([\w.:-]+)")
_TURNED_AWAY = re.compile(
    r"(?i)\b(40[13]|E40[134])\b|unauthori|authenticat|credential|certificate|t find package"
)


@attrs.frozen
class _Kind:
    """One kind of settings file."""

    tools: str  # a pattern for the programs that read it
    folder: str  # in the home
    names: str  # a glob
    trim: formats.Trim
    variable: str = ""  # names another file in its place
    logins: tuple[str, ...] = ()  # where else its tools keep credentials, from that folder


_MOVED_BY = {".config": "XDG_CONFIG_HOME", ".cargo": "CARGO_HOME", ".gradle": "GRADLE_USER_HOME"}
_NETRC = ("~/.netrc",)
_KINDS = (
    _Kind("p?np[mx]|yarn|bun", "", ".npmrc", formats.npmrc, "NPM_CONFIG_USERCONFIG"),
    _Kind("pnpm", ".config", "pnpm/rc", formats.npmrc),
    _Kind("pnpm", ".config", "pnpm/auth.ini", formats.npmrc),
    _Kind("pnpm", ".config", "pnpm/config.yaml", formats.pnpm_yaml),
    _Kind("yarn", "", ".yarnrc", formats.yarnrc),
    _Kind("yarn", "", ".yarnrc.yml", formats.yarnrc_yml),
    _Kind("bun", "", ".bunfig.toml", formats.bunfig),
    _Kind("pip3?", ".pip", "pip.conf", formats.pip_conf, logins=_NETRC),
    _Kind("pip3?", ".config", "pip/pip.conf", formats.pip_conf, "PIP_CONFIG_FILE", _NETRC),
    _Kind("uvx?", ".config", "uv/uv.toml", formats.uv_toml, "UV_CONFIG_FILE", _NETRC),
    _Kind("cargo", ".cargo", "config", formats.cargo_config, logins=("credentials",)),
    _Kind("cargo", ".cargo", "config.toml", formats.cargo_config, logins=("credentials.toml",)),
    _Kind("go", ".config", "go/env", formats.go_env, "GOENV", _NETRC),
    _Kind("mvnw?", ".m2", "settings.xml", formats.maven_settings, "", ("settings-security.xml",)),
    _Kind("gradlew?", ".gradle", "gradle.properties", formats.gradle_properties),
    _Kind("gradlew?", ".gradle", "init.gradle*", formats.gradle_script, "", ("gradle.properties",)),
    _Kind("gradlew?", ".gradle", "init.d/*", formats.gradle_script, "", ("gradle.properties",)),
)
# Variables that name one of those files or its folder. A sandbox has the file in the usual place.
FILE_VARIABLES = (
    *filter(None, (kind.variable for kind in _KINDS)),
    *("npm_config_userconfig", "GRADLE_USER_HOME"),
)
REGISTRY_VARIABLE = re.compile(
    r"(?i:p?npm_config_(@.+:)?registry)|YARN_(REGISTRY|NPM_REGISTRY_SERVER)|COREPACK_NPM_REGISTRY"
    r"|(PIP|UV)_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS)|PIP_TRUSTED_HOST|UV_(DEFAULT_)?INDEX"
    rf"|CARGO_REGISTRIES_\w+_INDEX|CARGO_REGISTRY_DEFAULT|{formats.GO_KEYS}"
)


@attrs.frozen
class RegistryFile:
    """A settings file of the owner's."""

    kind: _Kind
    path: Path
    place: Path  # where its tools look for it in a sandbox
    text: str = attrs.field(repr=False)
    trimmed: str
    logins: tuple[Path, ...]


def registry_files(policy: Policy) -> Iterator[RegistryFile]:
    """Yield the owner's settings files. One that cannot be read is its tool's to complain of."""
    home = policy.user_home
    environ = policy.environ
    for kind in _KINDS:
        folder = home / (environ.get(_MOVED_BY.get(kind.folder, "")) or kind.folder)
        is_passed_on = kind.folder == ".cargo" and folder.is_relative_to(home)
        inside = folder if is_passed_on else home / kind.folder
        places = {}
        with contextlib.suppress(OSError):
            places = {path: inside / path.relative_to(folder) for path in folder.glob(kind.names)}
        if named := environ.get(kind.variable) or environ.get(kind.variable.lower()):
            places = {home / named: inside / kind.names}
        logins = tuple(
            home / name[2:] if name.startswith("~/") else folder / name for name in kind.logins
        )
        for path, place in sorted(places.items()):
            with contextlib.suppress(OSError, ValueError):
                if path.is_file():
                    text = read_text_file(path)
                    yield RegistryFile(kind, path, place, text, kind.trim(text), logins)


def registry_copies(policy: Policy) -> dict[str, str]:
    """Return the cut-down copies that a clone's home gets, by their paths in it."""
    return {
        str(file.place.relative_to(policy.user_home)): file.trimmed
        for file in registry_files(policy)
        if file.trimmed and not policy.grants(file.path) and not policy.grants(file.place)
    }


def registry_symlinks(policy: Policy) -> list[Mount]:
    """Lead from its usual place to each granted file that the owner keeps somewhere else."""
    return [
        Mount(file.place, file.path, symlink=True)
        for file in registry_files(policy)
        if policy.grants(file.path) and not policy.grants(file.place)
    ]


def copy_registries(policy: Policy, home: Path) -> None:
    """Write the copies into a lasting home. One that a command changed stays until ours changes."""
    note = policy.storage / "registries.json"
    before = json.loads(note.read_bytes()) if note.exists() else {}
    wanted = registry_copies(policy)
    for name in wanted.keys() | before.keys():
        ours = pnpm_settings(policy).get(name, "")
        is_outdated = name in before and before[name] != wanted.get(name)
        if is_outdated or read_in_home(home, name) in ("", ours):
            write_in_home(home, name, ours + wanted.get(name, ""))
    if wanted != before:
        put(note, json.dumps(wanted).encode())


def missing_registry_files(policy: Policy, script: str, output: str) -> list[str]:
    """Return a phrase for each hidden file that may let a failed command into its registry."""
    if not policy.confined:
        return []
    phrases: dict[str, None] = {}
    for file in registry_files(policy):
        if _is_suspect(file, script, output):
            for path in (file.path, *file.logins):
                if os.access(path, os.R_OK) and not policy.grants(path):
                    option = f"--readable {shlex.quote(str(path))}"
                    phrases[f"the registry's settings and login in {path} ({option})"] = None
    return list(phrases)


def is_used_by(file: RegistryFile, words: str) -> bool:
    """Say whether a command or its output names a tool that reads this file."""
    return re.search(rf"\b({file.kind.tools})\b", words) is not None


def _is_suspect(file: RegistryFile, script: str, output: str) -> bool:
    if any(host in output for host in _HOST.findall(file.trimmed)) or str(file.place) in output:
        return True
    return is_used_by(file, f"{script} {output}") and _TURNED_AWAY.search(output) is not None
