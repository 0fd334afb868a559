"""Finds the real programs. Agents come only from `.programs`, never from the developer's PATH."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / ".programs"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
NPM_BIN = PROGRAMS / "npm" / "node_modules" / ".bin"
CONDA_BIN = PROGRAMS / "conda" / "bin"

_PINNED = {
    **dict.fromkeys(("claude", "codex", "gemini", "opencode", "conformance"), NPM_BIN),
    **dict.fromkeys(
        ("cargo", "fnm", "git-with-reftable", "go", "mise", "pnpm", "uv"),
        PROGRAMS / "toolchains" / "bin",
    ),
    **dict.fromkeys(("docker-compose", "kustomize"), PROGRAMS / "manifests" / "bin"),
    "mvn": PROGRAMS / "maven" / "bin",
    "esbuild": PROGRAMS / "board" / "node_modules" / ".bin",
    **dict.fromkeys(("node", "npm", "ntfy"), CONDA_BIN),
}


def program(name):
    """The path of a program, or a skip that says how to get it."""
    if name in _PINNED:
        path = _PINNED[name].resolve() / name.removesuffix("-with-reftable")
        if not path.exists():
            pytest.skip(f"{name} is not installed; run `nox -s programs`")
        return path
    found = shutil.which(name, path=SYSTEM_PATH) or shutil.which(name)
    if found is None:
        pytest.skip(f"{name} is not installed; get it from your system's packages")
    return Path(found)
