"""Builds the image with rootless Podman and no registry, with all state in one folder."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from tests.support.programs import PROGRAMS, ROOT, SYSTEM_PATH

CLUSTER_BIN = PROGRAMS / "cluster" / "bin"
IMAGE = "localhost/shadowclone-hub:1"
PAUSE = "localhost/pause:1"
BASE = "localhost/debian:latest"
FOLDER_VARIABLE = "DEPLOY_FOLDER"

_LEFT_OUT = ("doc", "info", "locale", "man")  # as in Debian's slim image
_DEBIANS_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
_OWN_AUTHORITIES = Path("/usr/local/share/ca-certificates")


class Podman:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.archive = self.folder / "images.tar"
        self.env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.folder / "run"),
            "TMPDIR": str(self.folder),
        }
        self.command = (
            *("podman", "--storage-driver=overlay", "--cgroup-manager=cgroupfs"),
            *("--events-backend=none", "--log-level=error", f"--runtime={CLUSTER_BIN / 'runc'}"),
        )
        (self.folder / "run").mkdir(mode=0o700, parents=True, exist_ok=True)

    def run(self, *arguments, check=True, **options):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, env=self.env, check=check, text=True, **options)

    def build(self):
        """Build the node's image, and the one that holds a pod's namespaces, and save both."""
        if self.run("image", "exists", BASE, check=False).returncode:
            self._import_debian()
        build = ("build", "--network=host", "--pull-never")
        file = ROOT / "deploy" / "Containerfile"
        self.run(*build, f"--build-arg=BASE={BASE}", "-t", IMAGE, "-f", file, ROOT)
        pause = f'FROM {BASE}\nENTRYPOINT ["sleep", "infinity"]\n'
        self.run(*build, "-t", PAUSE, "-", input=pause)
        self.archive.unlink(missing_ok=True)
        self.run("save", "--quiet", "--multi-image-archive", "-o", self.archive, IMAGE, PAUSE)

    def _import_debian(self):
        options = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in _LEFT_OUT]
        if _OWN_AUTHORITIES.exists():  # so that the build trusts what this machine trusts
            options.append('--customize-hook=mkdir -p "$1/usr/local/share"')
            options.append(f"--customize-hook=copy-in {_OWN_AUTHORITIES} /usr/local/share")
        tar = self.folder / "debian.tar"
        bootstrap = ("mmdebstrap", "--quiet", "--mode=unshare", "--variant=apt")
        subprocess.run([*bootstrap, *options, "trixie", tar], check=True)
        self.run("import", "--quiet", tar, BASE)
        tar.unlink()

    def remove_images(self):
        """Remove the files that belong to other ids, which only a user namespace can."""
        as_root = ("unshare", "--user", "--map-auto", "--map-root-user")
        subprocess.run([*as_root, "rm", "-rf", self.folder / ".local"], check=True)

    def close(self):
        """End the process in which rootless Podman keeps its namespaces."""
        file = self.folder / "run" / "libpod" / "tmp" / "pause.pid"
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(file.read_text()), signal.SIGKILL)
            file.unlink()


def fetch_containerd(folder):
    """Unpack containerd 2, which `hostUsers: false` needs, from Debian testing.

    This machine's apt fetches it from its usual mirror, with lists of its own in `folder`.
    """
    unpacked = folder / "containerd"
    if unpacked.exists():
        return
    targets = ("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
    mirrors = subprocess.check_output(targets, text=True).split()
    assert mirrors, "apt knows no mirror of Debian; run `sudo apt-get update`"
    state = folder / "apt"
    (state / "partial").mkdir(parents=True, exist_ok=True)
    sources = folder / "testing.list"
    sources.write_text(f"deb [signed-by={_DEBIANS_KEYS}] {mirrors[0]} testing main\n")
    places = {
        "Etc::SourceList": sources,
        "Etc::SourceParts": "-",
        "State::Lists": state,
        "Cache": state,
    }
    apt = ("apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items()))
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "download", "containerd/testing"], cwd=state, check=True)
    subprocess.run(["dpkg-deb", "--extract", *state.glob("*.deb"), unpacked], check=True)
