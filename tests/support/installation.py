"""A release, from this repository's history, in a virtual environment of its own.

It shares the tests' dependencies, so it needs no network.
"""

import io
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest

import shadowclone_hub
from tests.support.programs import ROOT

RELEASES = {"0.1.0": "7131f16", "0.2.0": "f10e2af"}
LAST_RELEASE = "0.2.0"
_PACKAGE = Path(shadowclone_hub.__file__).parent


class Installation:
    def __init__(self, folder, release=LAST_RELEASE):
        venv.create(folder, symlinks=True)
        self.command = (str(folder / "bin" / "python"), "-m", "shadowclone_hub")
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        shared = (path for path in sys.path if Path(path).name == "site-packages")
        (packages / "shared.pth").write_text("\n".join(shared))
        self._package = packages / "shadowclone_hub"
        with tarfile.open(fileobj=io.BytesIO(_released_package(RELEASES[release]))) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (path := self._package / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())

    def upgrade(self):
        """Replace its files with today's, under whatever still runs, as an installer does."""
        shutil.rmtree(self._package)
        half_written = shutil.ignore_patterns("*.pyc.*")  # by another Python, and soon renamed
        shutil.copytree(_PACKAGE, self._package, ignore=half_written)


def _released_package(commit):
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    done = subprocess.run([*git, "archive", f"{commit}:src/shadowclone_hub"], capture_output=True)
    if done.returncode:
        pytest.skip(f"that release is not in this checkout's history: {done.stderr.decode()}")
    return done.stdout
