"""A container that keeps the sandbox from starting is told which option it lacks.

bubblewrap stands in for the engine: it covers /proc or filters calls as engines do, and the kernel
then really refuses our sandbox. `under_podman.py` and `on_kubernetes.py` use the engines.
"""

import errno
import platform
import struct
from pathlib import Path

import pytest

from tests.support.programs import program

pytestmark = pytest.mark.programs

MASKED_PROC = ("--ro-bind", "/proc/sys", "/proc/sys")
MARKS = {
    "podman": ("/run/.containerenv", ""),
    "docker": ("/.dockerenv", ""),
    "kubernetes": ("/etc/hosts", "# Kubernetes-managed hosts file.\n"),
}
UNSHARE, MOUNT = {"x86_64": (272, 165), "aarch64": (97, 40)}.get(platform.machine(), (0, 0))


def put_in_container(owner, engine, *options):
    path, text = MARKS[engine]
    (owner.folder / "mark").write_text(text)
    folders = [each for each in Path("/").iterdir() if each.is_dir() and each.name != "run"]
    shown = [word for folder in folders for word in ("--dev-bind", folder, folder)]
    mark = ("--ro-bind", owner.folder / "mark", path)
    user = ("--unshare-user", "--uid", "1000", "--gid", "1000")
    owner.command = (program("bwrap"), *user, *shown, *mark, *options, *owner.command)


def refuse_calls(owner, *numbers):
    """Have the container's descriptor 9 hold a seccomp filter that refuses these calls."""
    steps = [(0x20, 0, 0, 0)]
    for number in numbers:
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    file = owner.folder / "filter"
    file.write_bytes(b"".join(struct.pack("HBBI", *step) for step in steps))
    owner.command = ("sh", "-c", 'exec "$@" 9<"$0"', file, *owner.command)


@pytest.mark.parametrize(
    ("engine", "option"),
    [
        ("podman", "--security-opt 'unmask=/proc/*'"),
        ("docker", "--security-opt systempaths=unconfined"),
        ("kubernetes", "procMount: Unmasked"),
    ],
)
def test_repo_add_names_the_engines_option_and_keeps_the_sandbox(owner, engine, option):
    repository = owner.repository()
    owner.set_up("agent", "add", "other", "--", "true")
    outside = owner.command
    put_in_container(owner, engine, *MASKED_PROC)

    said = owner.run("repo", "add", repository).stderr

    assert option in said
    assert "user namespaces" not in said
    owner.command = outside
    [added] = owner.json_here("repo", "list")
    assert added["mode"] == "sandboxed"


def test_doctor_names_only_what_is_lacking_before_any_repository_is_added(owner):
    put_in_container(owner, "docker", "--seccomp", "9")
    refuse_calls(owner, UNSHARE, MOUNT)

    findings = {each["check"]: each for each in owner.json("doctor", exits=None)}

    assert "seccomp=unconfined" in findings["container"]["detail"]
    assert "systempaths" not in findings["container"]["detail"]
