"""What Codex may do without asking, from the clone's mode and the owner's own settings."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from shadowclone_hub.agents.codex.configuration import in_workspace, merged
from shadowclone_hub.agents.codex.own_sandbox import own_sandbox_works
from shadowclone_hub.agents.configuration import absolute
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest, Mode
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.sandbox import Share

KEYS = (
    *("approval_policy", "approvals_reviewer"),
    *("sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions"),
)
_FULL_ACCESS = "danger-full-access"
_ROOTS = (":workspace_roots", ":project_roots")
_DENIED = ("deny", "none")
_PROFILE = "shadowclone"


@attrs.frozen
class CodexPermissions:
    """The sandbox and approval settings of one launch."""

    config: Json  # in place of the owner's `KEYS`
    left_out: list[str] = attrs.Factory(list)

    @property
    def thread_options(self) -> Json:
        """The same as a thread's parameters, without which a resumed one keeps what it had."""
        options = {
            "approvalPolicy": self.config["approval_policy"],
            "approvalsReviewer": self.config["approvals_reviewer"],
        }
        if profile := self.config.get("default_permissions"):
            return options | {"permissions": profile}
        return options | {"sandbox": self.config["sandbox_mode"]}


async def permissions_for(request: LaunchRequest, config: Json) -> CodexPermissions:
    """Choose Codex's sandbox and approvals for a clone's mode and kind."""
    # With "never", Codex would refuse `rm -rf` and whatever an ask rule names.
    asking = {"approval_policy": "on-request", "approvals_reviewer": "user"}
    denied = _filesystem(request, _profile(config), _DENIED)
    left_out = []
    if "deny" in table(_profile(config), "network", "domains").values():
        left_out.append(
            "The hosts that Codex's permission profile denies are denied only in `ask`."
        )
    if request.mode is Mode.SANDBOXED:
        if any(key in config for key in KEYS):
            left_out.append(
                "The clone's sandbox replaces Codex's own sandbox and approval settings."
            )
        return CodexPermissions(asking | {"sandbox_mode": _FULL_ACCESS}, left_out)
    if not request.kind.traits.builds:
        may_do_without = request.mode is Mode.UNRESTRICTED and not denied
        if may_do_without and not await own_sandbox_works(request):
            left_out.append("Codex's read-only sandbox is off: it does not start on this machine.")
            return CodexPermissions(asking | _choose(_FULL_ACCESS), left_out)
        profile: Json = {"extends": ":read-only", "filesystem": denied}
        return CodexPermissions(asking | _choose(profile if denied else "read-only"))
    if request.mode is Mode.UNRESTRICTED:
        # Only Codex's own sandbox can deny a path. What leaves it is allowed when Codex asks.
        workspace = request.policy.workspace
        filesystem = dict.fromkeys((str(workspace), str(workspace / ".git")), "write") | denied
        profile = {"extends": ":workspace", "filesystem": filesystem, "network": {"enabled": True}}
        return CodexPermissions(asking | _choose(profile if denied else _FULL_ACCESS), left_out)
    return _as_the_owner_set(request, config, asking)


def _choose(sandbox: str | Json) -> Json:
    """Make the settings that choose one of Codex's sandbox modes, or a profile of ours."""
    if isinstance(sandbox, str):
        return {"sandbox_mode": sandbox}
    return {"default_permissions": _PROFILE, "permissions": {_PROFILE: sandbox}}


def _as_the_owner_set(request: LaunchRequest, config: Json, asking: Json) -> CodexPermissions:
    """Keep the owner's settings for `ask`, apart from those that would never ask."""
    own = asking | {key: config[key] for key in KEYS if key in config}
    left_out = []
    if own["approval_policy"] == "never":
        own |= asking
        left_out.append('approval_policy = "never" is left out: in `ask`, Codex asks.')
    chosen = own.get("default_permissions", own.get("sandbox_mode"))
    if chosen in (_FULL_ACCESS, f":{_FULL_ACCESS}"):
        own = without(own, "default_permissions", "sandbox_mode")
        left_out.append("Full access is left out: in `ask`, Codex keeps its own sandbox.")
    if "default_permissions" in own:
        own = without(own, "sandbox_mode")
    else:
        own = {"sandbox_mode": "workspace-write"} | without(own, "permissions")
    if roots := texts(table(own, "sandbox_workspace_write").get("writable_roots")):
        moved = {"writable_roots": [in_workspace(request, root) for root in roots]}
        own = merged(own, {"sandbox_workspace_write": moved})
    for name in table(own, "permissions"):
        profile = table(own, "permissions", name)
        if "filesystem" in profile:
            profile = profile | {"filesystem": _filesystem(request, profile)}
        if listed := table(profile, "workspace_roots"):
            profile = profile | {
                "workspace_roots": {_moved(request, r): v for r, v in listed.items()}
            }
        own["permissions"] = own["permissions"] | {name: profile}
    return CodexPermissions(own, left_out)


def covers(request: LaunchRequest, config: Json) -> list[Share]:
    """Make the mounts that hide or protect what the owner's profile denies.

    They are for the command sandbox, where Codex's own sandbox is off.
    """
    profile = _profile(config)
    policy = request.policy
    file = request.private / "denied-file"
    folder = request.private / "denied-folder"
    with contextlib.suppress(FileExistsError):
        file.touch(0, exist_ok=False)
    folder.mkdir(0o500, exist_ok=True)
    hidden = {
        path
        for path in _matches(request, _filesystem(request, profile, _DENIED))
        if not policy.start.is_relative_to(path)
    }
    read_only = {
        path
        for path in _matches(request, _filesystem(request, profile, ("read",)))
        if policy.workspace in path.parents and not policy.start.is_relative_to(path)
    }
    shares = []
    for path in sorted(hidden | read_only):
        if hidden.isdisjoint(path.parents):
            empty = folder if path.is_dir() else file
            shares.append(Share(path, empty if path in hidden else path))
    return shares


def _matches(request: LaunchRequest, filesystem: Json) -> Iterator[Path]:
    """Yield the paths that a profile's patterns match now, as Codex's sandbox does on Linux."""
    workspace = request.policy.workspace
    for key, access in filesystem.items():
        base = glob.escape(str(request.policy.start)) if key in _ROOTS else key
        if not base.startswith("/"):
            continue
        for rest in access if isinstance(access, dict) else ["."]:
            pattern = os.path.normpath(f"{base}/{rest}")
            for found in _expand(Path("/"), pattern.split("/")[1:]):
                real = found.resolve() if found.exists() else None
                # A clone's symlink must not choose what is mounted outside its workspace.
                if real and real.is_relative_to(workspace) == found.is_relative_to(workspace):
                    yield real


def _expand(folder: Path, parts: list[str]) -> Iterator[Path]:
    """Find the paths below a folder that match the parts of a pattern.

    pathlib's `**` follows no symlink, but before Python 3.13 a last one matches folders only.
    """
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in parts]
    return folder.glob("/".join([*parts, "*"] if parts[-1] == "**" else parts) or "*")


def _profile(config: Json) -> Json:
    """Merge the owner's chosen profile with those that it extends."""
    profile: Json = {}
    name = str(config.get("default_permissions"))
    seen = set()
    while name not in seen:
        seen.add(name)
        parent = table(config, "permissions", name)
        profile = merged(parent, profile)
        name = str(parent.get("extends"))
    return profile


def _filesystem(request: LaunchRequest, profile: Json, only: tuple[str, ...] | None = None) -> Json:
    """Translate a profile's paths for the workspace, or `only` those with that access.

    What it denies in the checkout stays denied there.
    """
    entries: Json = {}
    for path, access in table(profile, "filesystem").items():
        if isinstance(access, dict):
            access = {rest: each for rest, each in access.items() if not only or each in only}
        elif only and isinstance(access, str) and access not in only:
            continue
        if access != {}:
            entries[_moved(request, path)] = access
        if access in _DENIED:
            entries[_from_home(request, path)] = access
    return entries if any(isinstance(each, str | dict) for each in entries.values()) else {}


def _moved(request: LaunchRequest, path: str) -> str:
    """Translate a profile's path for the workspace."""
    return in_workspace(request, _from_home(request, path))


def _from_home(request: LaunchRequest, path: str) -> str:
    return absolute(path, Path("/"), request.environ) if path.startswith("~") else path
