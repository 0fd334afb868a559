"""Which of the owner's variables a clone's processes get. All others stay behind."""

import contextlib
import os
import pwd
import re
from pathlib import Path

from shadowclone_hub.sandbox.inside.client import PREFIX
from shadowclone_hub.sandbox.managers import MANAGERS, mise_trust, moved_folders, pnpm_variables
from shadowclone_hub.sandbox.own_code import without_checkout, workspace_paths
from shadowclone_hub.sandbox.policy import Policy, Variables
from shadowclone_hub.sandbox.proxy_settings import PROXY_VARIABLE
from shadowclone_hub.sandbox.registries import FILE_VARIABLES, REGISTRY_VARIABLE
from shadowclone_hub.sandbox.registry_urls import without_credentials
from shadowclone_hub.sandbox.toolchains import search_folders

CA_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
)
# Folders that tools write. In a sandbox they count only inside the home.
_WRITTEN = ("CARGO_HOME", "GOPATH", "GOMODCACHE", "GOCACHE", "GOBIN")
_MISE_FILES = ("MISE_CONFIG_DIR", "MISE_GLOBAL_CONFIG_FILE", "MISE_STATE_DIR")
_TOOLCHAINS = (
    *(manager.variable for manager in MANAGERS),
    *("ASDF_DIR", "GOROOT", "GOTOOLCHAIN", "JAVA_HOME", "RUSTUP_TOOLCHAIN"),
    *("MISE_TRUSTED_CONFIG_PATHS", "UV_NATIVE_TLS", r"(PYENV|RBENV|ASDF_\w+|MISE_\w+)_VERSION"),
)
# By these a program loads code, which a relative or empty entry would find in the workspace.
_LOADING = re.compile(r"LD_\w+|GCONV_PATH|NODE_(OPTIONS|PATH)|BUN_\w+|OPENSSL_\w+")
_BASIC = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|"
    + "|".join((*CA_VARIABLES, *_WRITTEN, *_MISE_FILES, *FILE_VARIABLES, *_TOOLCHAINS))
)
_SANDBOX = {
    "TMPDIR": "/tmp",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "UV_LINK_MODE": "copy",  # the home and the workspace are different mounts
}


def basic_environment(environ: Variables) -> dict[str, str]:
    """Pick the variables that every process of a clone gets."""
    env = {n: v for n, v in environ.items() if _BASIC.fullmatch(n) or PROXY_VARIABLE.fullmatch(n)}
    registries = filter(REGISTRY_VARIABLE.fullmatch, environ)
    return env | {name: without_credentials(environ[name]) for name in registries}


def base_environment(policy: Policy) -> dict[str, str]:
    """Return `basic_environment`, fitted to the sandbox if there is one."""
    env = moved_folders(policy) | basic_environment(policy.environ)
    if not policy.confined:
        return env
    for name in _WRITTEN:
        if not Path(env.get(name, "")).is_relative_to(policy.user_home):
            env.pop(name, None)
    for name in (*_MISE_FILES, *FILE_VARIABLES):
        env.pop(name, None)
    # A folder that a command could make would let it put programs in the agent's way.
    folders = [f for f in search_folders(env.get("PATH", os.defpath)) if os.access(f, os.X_OK)]
    env |= {"PATH": os.pathsep.join(map(str, folders)), "HOME": str(policy.user_home), **_SANDBOX}
    if os.geteuid() == 0:
        env["TAR_OPTIONS"] = "--no-same-owner"  # this root cannot give files away
    return env | pnpm_variables(policy) | _java_variables(policy)


def _java_variables(policy: Policy) -> dict[str, str]:
    """Java takes its home from the user's account and not from HOME, and could not write there."""
    with contextlib.suppress(KeyError):  # a container's user may have no account
        if Path(pwd.getpwuid(os.getuid()).pw_dir) == policy.user_home:
            return {}  # Java announces the variable at each start
    return {"JAVA_TOOL_OPTIONS": f'-Duser.home="{policy.user_home}"'}


def work_environment(policy: Policy) -> dict[str, str]:
    """Return the variables for the agent's commands, the setup and the check."""
    env = base_environment(policy) | mise_trust(policy) | {**policy.variables, **policy.tag}
    if not policy.confined and (settings := policy.environ.get("XDG_CONFIG_HOME")):
        env["XDG_CONFIG_HOME"] = settings  # where pip, uv, Go and pnpm find their registries
    return env | {"PATH": without_checkout(policy, env.get("PATH", os.defpath))}


def project_variables(policy: Policy) -> dict[str, str]:
    """Return what the setup and the check get on top, so that they find the workspace's code."""
    return workspace_paths(policy, work_environment(policy)["PATH"])


def agent_environment(policy: Policy) -> dict[str, str]:
    """Return the variables for the process that has the login: none that can load code."""
    return {n: v for n, v in work_environment(policy).items() if not _LOADING.fullmatch(n)}


def passed_on(variables: Variables) -> dict[str, str]:
    """Rename variables so that the client gives them to the program that it runs."""
    return {PREFIX + name: value for name, value in variables.items()}
