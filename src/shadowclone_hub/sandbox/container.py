"""Which options of the container that we run in keep bubblewrap from starting.

Each obstacle is read from the kernel, so the advice names only what is lacking.
"""

import ctypes
import os
import re
import sys
from enum import Enum, auto
from pathlib import Path


class _Engine(Enum):
    KUBERNETES = auto()
    PODMAN = auto()
    DOCKER = auto()


class _Obstacle(Enum):
    MASKED_PROC = auto()  # the kernel mounts no new /proc while parts of the old one are covered
    SECCOMP = auto()
    APPARMOR = auto()
    SELINUX = auto()
    CAPABILITIES = auto()  # bubblewrap refuses an ordinary user who has any


_RUN_OPTIONS = {
    _Obstacle.SECCOMP: "`--security-opt seccomp=unconfined`",
    _Obstacle.APPARMOR: "`--security-opt apparmor=unconfined`",
    _Obstacle.SELINUX: "`--security-opt label=disable`",
    _Obstacle.CAPABILITIES: "`--cap-drop ALL` and no `--cap-add`",
}
_OPTIONS = {
    _Engine.PODMAN: _RUN_OPTIONS | {_Obstacle.MASKED_PROC: "`--security-opt 'unmask=/proc/*'`"},
    _Engine.DOCKER: _RUN_OPTIONS
    | {_Obstacle.MASKED_PROC: "`--security-opt systempaths=unconfined`"},
    _Engine.KUBERNETES: {
        _Obstacle.MASKED_PROC: "`procMount: Unmasked` with `hostUsers: false`",
        _Obstacle.SECCOMP: "`seccompProfile: {type: Unconfined}`",
        _Obstacle.APPARMOR: "`appArmorProfile: {type: Unconfined}`",
        _Obstacle.SELINUX: "`seLinuxOptions: {type: container_engine_t}`",
        _Obstacle.CAPABILITIES: "`capabilities: {drop: [ALL]}`",
    },
}
# Every Linux may have a mount on this empty folder, and it hides nothing.
_HARMLESS_MOUNT = "/proc/sys/fs/binfmt_misc"


def container_advice() -> str | None:
    """Name the options that this container lacks, or return None if it is none or lacks none."""
    engine = _engine() if sys.platform == "linux" else None
    if engine is None:
        return None
    options = [_OPTIONS[engine][obstacle] for obstacle in _obstacles()]
    if not options:
        return None
    step = "In the pod's manifest, set" if engine is _Engine.KUBERNETES else "Make it again, with"
    return f"This container lacks what the sandbox needs. {step} {' and '.join(options)}."


def _engine() -> _Engine | None:
    # First, since a pod may also have its engine's mark.
    if _text("/etc/hosts").startswith("# Kubernetes-managed"):
        return _Engine.KUBERNETES
    # With --read-only, Podman leaves that file out.
    if Path("/run/.containerenv").exists() or os.environ.get("container") == "podman":  # noqa: SIM112
        return _Engine.PODMAN
    return _Engine.DOCKER if Path("/.dockerenv").exists() else None


def _obstacles() -> list[_Obstacle]:
    label = _text("/proc/self/attr/apparmor/current") + _text("/proc/self/attr/current")
    found = {
        _Obstacle.MASKED_PROC: _is_proc_masked(),
        # With no flags the call does nothing, so only a filter refuses it.
        _Obstacle.SECCOMP: ctypes.CDLL(None).unshare(0) != 0,
        _Obstacle.APPARMOR: "(enforce)" in label,
        _Obstacle.SELINUX: ":container_t:" in label,
        _Obstacle.CAPABILITIES: os.getuid() != 0 and _has_capabilities(),
    }
    return [obstacle for obstacle, is_there in found.items() if is_there]


def _is_proc_masked() -> bool:
    targets = (line.split()[4] for line in _text("/proc/self/mountinfo").splitlines())
    return any(target.startswith("/proc/") and target != _HARMLESS_MOUNT for target in targets)


def _has_capabilities() -> bool:
    return re.search(r"^CapPrm:\s*0*[1-9a-f]", _text("/proc/self/status"), re.M) is not None


def _text(path: str) -> str:
    """Return a file's text, or nothing if this kernel or container does not have it."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
