"""`nox -s cluster`: builds the image, and tests it under Podman and then on Kubernetes."""

import argparse
import contextlib
import getpass
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.deploy.cluster import IDS_NEEDED, NAMESPACES
from tests.deploy.image import CLUSTER_BIN, FOLDER_VARIABLE, Podman, fetch_containerd
from tests.support.programs import SYSTEM_PATH

PACKAGES = {
    "/usr/lib/cni/bridge": "containernetworking-plugins",
    "bwrap": "bubblewrap",
    "caddy": "caddy",
    "getsubids": "uidmap",
    "ip": "iproute2",
    "jq": "jq",
    "mmdebstrap": "mmdebstrap",
    "podman": "podman",
    "socat": "socat",
}
PYTEST = (sys.executable, "-m", "pytest", "-ra", "--timeout=900", "-p", "no:cacheprovider")


def require_a_fit_machine():
    if missing := [
        name for each, name in PACKAGES.items() if not shutil.which(each, path=SYSTEM_PATH)
    ]:
        sys.exit(f"Programs are missing. Run: sudo apt install {' '.join(missing)}")
    if not CLUSTER_BIN.exists():
        sys.exit("Kubernetes is not installed. `nox -s cluster` does that, with micromamba.")
    user = getpass.getuser()
    for file in map(Path, ("/etc/subuid", "/etc/subgid")):
        ranges = [line.split(":") for line in file.read_text().split()]
        first = next((int(count) for name, _, count in ranges if name == user), 0)
        if os.getuid() == 0 or first < IDS_NEEDED:
            sys.exit(f"Run this as an ordinary user whose range in {file} has {IDS_NEEDED} ids.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the layers here")
    keep = parser.parse_args().keep
    require_a_fit_machine()
    with contextlib.ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="deploy")))
        podman = Podman(folder.resolve())
        if not keep:
            stack.callback(podman.remove_images)
        stack.callback(podman.close)
        fetch_containerd(podman.folder)
        podman.build()
        # With CI set, a skip fails.
        env = os.environ | {FOLDER_VARIABLE: str(podman.folder), "CI": "true"}
        pytest = (*PYTEST, f"--basetemp={podman.folder / 'tests'}")
        runs = (
            (*pytest, "tests/deploy/under_podman.py"),
            (*NAMESPACES, *pytest, "tests/deploy/on_kubernetes.py"),
        )
        statuses = [subprocess.run(command, env=env).returncode for command in runs]
        return any(statuses)


if __name__ == "__main__":
    sys.exit(main())
