"""What Codex may do without asking, from the clone's mode and the owner's own settings."""

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import attrs

from shadowclone_hub.agents.codex.settings import absolute, in_workspace, merged
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest, Mode
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.sandbox import Share, basic_environment

KEYS = (
    *("approval_policy", "approvals_reviewer"),
    *("sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions"),
)
_FULL_ACCESS = "danger-full-access"
_ROOTS = (":workspace_roots", ":project_roots")
_DENIED = ("deny", "none")
_PROFILE = "shadowclone"
_SECONDS = 60


@attrs.frozen
class Permissions:
    config: Json  # in place of the owner's `KEYS`
    left_out: list[str] = attrs.Factory(list)

    @property
    def thread_options(self) -> Json:
        """A thread that is resumed keeps what it had, unless it is told."""
        profile = self.config.get("default_permissions")
        return {
            "approvalPolicy": self.config["approval_policy"],
            "approvalsReviewer": self.config["approvals_reviewer"],
            **({"permissions": profile} if profile else {"sandbox": self.config["sandbox_mode"]}),
        }


async def permissions_for(job: LaunchRequest, config: Json) -> Permissions:
    # With "never", Codex would refuse `rm -rf` and whatever an ask rule names.
    asking = {"approval_policy": "on-request", "approvals_reviewer": "user"}
    denied = _filesystem(job, _profile(config), _DENIED)
    notes = []
    if "deny" in table(_profile(config), "network", "domains").values():
        notes.append("The hosts that Codex's permission profile denies: that holds only in `ask`.")
    if job.mode is Mode.SANDBOXED:
        if any(key in config for key in KEYS):
            notes.append("Codex's own sandbox and approval settings: the clone's sandbox decides.")
        return Permissions(asking | {"sandbox_mode": _FULL_ACCESS}, notes)
    if not job.kind.traits.writes:
        if job.mode is Mode.UNRESTRICTED and not denied and not await _has_a_sandbox(job):
            notes.append("A read-only sandbox: Codex's own does not start on this machine.")
            return Permissions(asking | _choose(_FULL_ACCESS), notes)
        profile: Json = {"extends": ":read-only", "filesystem": denied}
        return Permissions(asking | _choose(profile if denied else "read-only"))
    if job.mode is Mode.UNRESTRICTED:
        # Only Codex's own sandbox can deny a path. What leaves it is allowed when Codex asks.
        workspace = job.command_sandbox.policy.workspace
        filesystem = dict.fromkeys((str(workspace), str(workspace / ".git")), "write") | denied
        profile = {"extends": ":workspace", "filesystem": filesystem, "network": {"enabled": True}}
        return Permissions(asking | _choose(profile if denied else _FULL_ACCESS), notes)
    return _as_at_the_desk(job, config, asking)


async def _has_a_sandbox(job: LaunchRequest) -> bool:
    """In many containers it has none, and could then not even read."""
    argv = [*job.agent.argv(job.environ), "sandbox", "--permission-profile", ":read-only", "true"]
    with tempfile.TemporaryDirectory(dir=job.private) as empty:
        env = basic_environment(job.environ) | {
            "CODEX_HOME": empty,
            **job.command_sandbox.policy.tag,
        }
        return (await run(Command(argv, env, Path(empty)), seconds=_SECONDS)).ok


def _choose(sandbox: str | Json) -> Json:
    if isinstance(sandbox, str):
        return {"sandbox_mode": sandbox}
    return {"default_permissions": _PROFILE, "permissions": {_PROFILE: sandbox}}


def _as_at_the_desk(job: LaunchRequest, config: Json, asking: Json) -> Permissions:
    own = asking | {key: config[key] for key in KEYS if key in config}
    notes = []
    if own["approval_policy"] == "never":
        own |= asking
        notes.append('approval_policy = "never": in `ask`, Codex asks.')
    if own.get("default_permissions", own.get("sandbox_mode")) in (
        _FULL_ACCESS,
        f":{_FULL_ACCESS}",
    ):
        own = without(own, "default_permissions", "sandbox_mode")
        notes.append("Full access: in `ask`, Codex keeps its own sandbox.")
    if "default_permissions" in own:
        own = without(own, "sandbox_mode")
    else:
        own = {"sandbox_mode": "workspace-write"} | without(own, "permissions")
    if roots := texts(table(own, "sandbox_workspace_write").get("writable_roots")):
        moved = {"writable_roots": [in_workspace(job, root) for root in roots]}
        own = merged(own, {"sandbox_workspace_write": moved})
    for name in table(own, "permissions"):
        profile = table(own, "permissions", name)
        if "filesystem" in profile:
            profile = profile | {"filesystem": _filesystem(job, profile)}
        if listed := table(profile, "workspace_roots"):
            profile = profile | {"workspace_roots": {_moved(job, r): v for r, v in listed.items()}}
        own["permissions"] = own["permissions"] | {name: profile}
    return Permissions(own, notes)


def covers(job: LaunchRequest, config: Json) -> list[Share]:
    """Mounts that hold the owner's profile in the shop, where Codex's own sandbox is off."""
    profile, policy = _profile(config), job.command_sandbox.policy
    file, folder = job.private / "denied-file", job.private / "denied-folder"
    with contextlib.suppress(FileExistsError):
        file.touch(0, exist_ok=False)
    folder.mkdir(0o500, exist_ok=True)
    hidden = {
        path
        for path in _matches(job, _filesystem(job, profile, _DENIED))
        if not policy.start.is_relative_to(path)
    }
    read_only = {
        path
        for path in _matches(job, _filesystem(job, profile, ("read",)))
        if policy.workspace in path.parents and not policy.start.is_relative_to(path)
    }
    return [
        Share(path, (folder if path.is_dir() else file) if path in hidden else path)
        for path in sorted(hidden | read_only)
        if hidden.isdisjoint(path.parents)
    ]


def _matches(job: LaunchRequest, filesystem: Json) -> Iterator[Path]:
    """The paths that exist now, which is also all that Codex's own sandbox covers on Linux."""
    workspace = job.command_sandbox.policy.workspace
    for key, access in filesystem.items():
        base = glob.escape(str(job.command_sandbox.policy.start)) if key in _ROOTS else key
        for rest in access if isinstance(access, dict) else ".":
            if not base.startswith("/"):
                continue
            pattern = os.path.normpath(f"{base}/{rest}")
            for found in _expand(Path("/"), pattern.split("/")[1:]):
                real = found.resolve() if found.exists() else None
                # A clone's link must not choose what is mounted outside its workspace.
                if real and real.is_relative_to(workspace) == found.is_relative_to(workspace):
                    yield real


def _expand(folder: Path, parts: list[str]) -> Iterator[Path]:
    """pathlib's `**` follows no link, but before Python 3.13 a last one matches folders only."""
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in parts]
    return folder.glob("/".join([*parts, "*"] if parts[-1] == "**" else parts) or "*")


def _profile(config: Json) -> Json:
    """The owner's chosen profile, with those that it extends."""
    profile: Json = {}
    name, seen = str(config.get("default_permissions")), set()
    while name not in seen:
        seen.add(name)
        parent = table(config, "permissions", name)
        profile, name = merged(parent, profile), str(parent.get("extends"))
    return profile


def _filesystem(job: LaunchRequest, profile: Json, only: tuple[str, ...] | None = None) -> Json:
    """A profile's paths, for the workspace. What it denies in the checkout stays denied there."""
    entries: Json = {}
    for path, access in table(profile, "filesystem").items():
        if isinstance(access, dict):
            access = {rest: each for rest, each in access.items() if not only or each in only}
        elif only and isinstance(access, str) and access not in only:
            continue
        if access != {}:
            entries[_moved(job, path)] = access
        if access in _DENIED:
            entries[_from_home(job, path)] = access
    return entries if any(isinstance(each, str | dict) for each in entries.values()) else {}


def _moved(job: LaunchRequest, path: str) -> str:
    return in_workspace(job, _from_home(job, path))


def _from_home(job: LaunchRequest, path: str) -> str:
    return absolute(path, Path("/"), job.environ) if path.startswith("~") else path
