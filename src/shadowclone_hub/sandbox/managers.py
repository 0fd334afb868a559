"""Version managers: where each keeps its tools, and the settings that choose among them."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import tomli_w

from shadowclone_hub.base.text import read_text_file
from shadowclone_hub.sandbox import registry_formats as formats
from shadowclone_hub.sandbox.policy import Policy
from shadowclone_hub.sandbox.registry_urls import without_credentials
from shadowclone_hub.sandbox.toolchains import passes_symlink_in


@attrs.frozen
class VersionManager:
    """Where a version manager keeps its tools."""

    variable: str  # names its folder
    defaults: tuple[str, ...]  # else it is one of these, in the home or, with $DATA, in its data
    # What is shown of it. Versions are shown one by one, so that a clone can install others.
    parts: tuple[str, ...]

    def folders(self, policy: Policy) -> list[Path]:
        """List the places where its folder may be."""
        named = Path(policy.environ.get(self.variable, ""))
        if named.is_absolute():
            return [named]
        data = _xdg(policy, "DATA", ".local/share")
        return [policy.user_home / name.replace("$DATA", str(data)) for name in self.defaults]


_SCRIPTS = ("bin", "lib", "libexec", "plugins/*", "shims")
MANAGERS = (
    VersionManager(
        "MISE_DATA_DIR",
        ("$DATA/mise",),
        ("installs/.mise*", "installs/*/*", "plugins/*", "shims/*"),
    ),
    VersionManager(
        "PNPM_HOME",
        ("$DATA/pnpm",),
        ("bin", "global", "nodejs", "nodejs_current", ".tools/*/*", "store/*/links"),
    ),
    VersionManager(
        "ASDF_DATA_DIR", (".asdf",), (*_SCRIPTS, "asdf.sh", "version.txt", "installs/*/*")
    ),
    VersionManager("FNM_DIR", ("$DATA/fnm", ".fnm"), ("node-versions/v*", "aliases/*")),
    VersionManager(
        "NVM_DIR", (".nvm", ".config/nvm"), ("nvm.sh", "nvm-exec", "alias", "versions/*/*")
    ),
    VersionManager("PYENV_ROOT", (".pyenv",), (*_SCRIPTS, "pyenv.d", "version", "versions/*")),
    VersionManager("RUSTUP_HOME", (".rustup",), ("settings.toml", "toolchains/*")),
    VersionManager("SDKMAN_DIR", (".sdkman",), ("candidates/*/*",)),
    VersionManager("UV_PYTHON_INSTALL_DIR", ("$DATA/uv/python",), ("[!.]*",)),
    VersionManager("VOLTA_HOME", (".volta",), ("bin", "layout.*", "tools/image/*/*", "tools/user")),
)
_VERSION_FILES = (".tool-versions", ".asdfrc", ".nvmrc", ".node-version", ".python-version")
# Where a registry and its token may lie inside an installed version.
_REGISTRY_FILES = {
    "etc/npmrc": formats.npmrc,
    "installation/etc/npmrc": formats.npmrc,
    "pip.conf": formats.pip_conf,
    "conf/settings.xml": formats.maven_settings,
}
_MISE_SETTINGS = ("experimental", "idiomatic_version_file_enable_tools", "legacy_version_file")
_URL_WITH_A_LOGIN = re.compile(r"https?://(?=[^/]*[:@])\S*@\S*")
_PNPM_CONFIG = ".config/pnpm"
_PNPM_STORE = ".cache/pnpm/store"
_MISE_FILES = ("mise.toml", ".mise.toml")


def manager_folders(policy: Policy) -> set[Path]:
    """Return every version manager's folder.

    Even on PATH they are not shown whole, as they also hold what a clone must write.
    """
    return {folder for manager in MANAGERS for folder in manager.folders(policy)}


def managed_paths(policy: Policy) -> set[Path]:
    """Return the parts of the version managers' folders that a sandbox shows."""
    paths: set[Path] = set()
    for manager in MANAGERS:
        for folder in filter(_can_list, manager.folders(policy)):
            paths.update(path for part in manager.parts for path in folder.glob(part))
            paths.update(filter(_runs, folder.glob("*")))
    paths = {
        p for p in paths if os.access(p, os.F_OK) and not passes_symlink_in(policy.writable, p)
    }
    linked = {path.resolve() for path in paths if path.is_symlink() and path.is_dir()}
    paths |= {path for path in linked if not policy.user_home.resolve().is_relative_to(path)}
    return paths | {policy.user_home / name for name in _VERSION_FILES}


def stand_in_files(policy: Policy) -> dict[Path, str]:
    """Return the owner's settings without their secrets, to show in place of the real files."""
    versions = (path for path in managed_paths(policy) if not path.is_symlink())
    trims = {path / name: trim for path in versions for name, trim in _REGISTRY_FILES.items()}
    files = {
        path: _trimmed(path, trim)
        for path, trim in trims.items()
        if os.access(path, os.F_OK) and not path.is_symlink()
    }
    if config := _read_toml(_mise_config(policy)):
        settings = _table(config, "settings")
        tables = ("tools", "alias", "tool_alias")
        kept = {name: _without_logins(_table(config, name)) for name in tables}
        kept["settings"] = {name: settings[name] for name in _MISE_SETTINGS if name in settings}
        text = tomli_w.dumps({name: table for name, table in kept.items() if table})
        files[policy.user_home / ".config/mise/config.toml"] = text
    return {path: text for path, text in files.items() if not policy.grants(path)}


def _without_logins(value: Any) -> Any:
    """Take from a value of mise's settings the logins in URLs, and the installers' variables."""
    if isinstance(value, dict):
        names = (name for name in value if name != "install_env")
        return {_without_logins(name): _without_logins(value[name]) for name in names}
    if isinstance(value, list):
        return list(map(_without_logins, value))
    if isinstance(value, str):
        return _URL_WITH_A_LOGIN.sub(lambda url: without_credentials(url[0]), value)
    return value


def _trimmed(path: Path, trim: formats.Trim) -> str:
    try:
        return trim(read_text_file(path))
    except (OSError, ValueError):
        return ""


def pnpm_settings(policy: Policy) -> dict[str, str]:
    """Return the files that keep pnpm's store in a new home.

    Without them pnpm puts it into the workspace, as that is another mount than the home.
    """
    store = policy.user_home / _PNPM_STORE
    return {
        f"{_PNPM_CONFIG}/rc": f"store-dir={store}\n",
        f"{_PNPM_CONFIG}/config.yaml": f"storeDir: {store}\n",
    }


def pnpm_variables(policy: Policy) -> dict[str, str]:
    """Return variables for pnpm's store, if a granted path covers the files of `pnpm_settings`.

    They are not always set, since npm warns about them.
    """
    files = [policy.user_home / name for name in pnpm_settings(policy)]
    if not any(map(policy.grants, files)):
        return {}
    names = ("npm_config_store_dir", "pnpm_config_store_dir")
    return dict.fromkeys(names, str(policy.user_home / _PNPM_STORE))


def moved_folders(policy: Policy) -> dict[str, str]:
    """Return variables that name the folders which XDG_DATA_HOME and its like have moved."""
    moved: dict[str, Path] = {}
    if policy.environ.get("XDG_DATA_HOME"):
        moved |= {m.variable: m.folders(policy)[0] for m in MANAGERS if "$DATA" in m.defaults[0]}
    if policy.environ.get("XDG_CONFIG_HOME"):
        moved["MISE_CONFIG_DIR"] = _xdg(policy, "CONFIG", ".config") / "mise"
    return {name: str(folder) for name, folder in moved.items() if os.access(folder, os.F_OK)}


def mise_trust(policy: Policy) -> dict[str, str]:
    """Return the variable by which mise trusts in the workspace what it does in the checkout."""
    if policy.checkout is None:
        return {}
    checkout = policy.checkout.resolve()
    given = policy.environ.get("MISE_TRUSTED_CONFIG_PATHS", "")
    trusted = []
    for path in _trusted_by_mise(policy, given):
        if checkout.is_relative_to(path):
            trusted.append(policy.workspace)
        elif path.is_relative_to(checkout):
            trusted.append(policy.workspace / path.relative_to(checkout))
    paths = os.pathsep.join(filter(None, [*map(str, trusted), given]))
    return {"MISE_TRUSTED_CONFIG_PATHS": paths} if trusted else {}


def _trusted_by_mise(policy: Policy, given: str) -> Iterator[Path]:
    """Yield the folders that the owner has told mise to trust."""
    state = policy.environ.get("MISE_STATE_DIR") or _xdg(policy, "STATE", ".local/state") / "mise"
    for symlink in Path(state).glob("trusted-configs/*") if _can_list(Path(state)) else ():
        path = symlink.resolve()
        # Trust in a folder above the checkout is for that folder's own file.
        if (
            symlink.is_symlink()
            and policy.checkout
            and path.is_relative_to(policy.checkout.resolve())
        ):
            yield path.parent if path.name in _MISE_FILES else path
    listed = _table(_read_toml(_mise_config(policy)), "settings").get("trusted_config_paths")
    for entry in (*given.split(os.pathsep), *(listed if isinstance(listed, list) else ())):
        if entry and isinstance(entry, str):
            yield (policy.user_home / entry.removeprefix("~/")).resolve()


def _mise_config(policy: Policy) -> Path:
    folder = policy.environ.get("MISE_CONFIG_DIR") or _xdg(policy, "CONFIG", ".config") / "mise"
    return Path(policy.environ.get("MISE_GLOBAL_CONFIG_FILE") or Path(folder, "config.toml"))


def _xdg(policy: Policy, kind: str, default: str) -> Path:
    """Return the owner's XDG folder of this kind."""
    return policy.user_home / (policy.environ.get(f"XDG_{kind}_HOME") or default)


def _can_list(folder: Path) -> bool:
    """After `su`, a variable may still name a folder in the other user's home."""
    return os.access(folder, os.R_OK | os.X_OK)


def _runs(path: Path) -> bool:
    """Say whether a path is an executable file."""
    return os.access(path, os.X_OK) and path.is_file()


def _read_toml(path: Path) -> dict[str, Any]:
    """Read a settings file. A broken one counts as none: mise itself tells the owner about it."""
    try:
        return tomllib.loads(read_text_file(path, "strict"))
    except (OSError, ValueError):
        return {}


def _table(config: dict[str, Any], name: str) -> dict[str, Any]:
    table = config.get(name)
    return table if isinstance(table, dict) else {}
