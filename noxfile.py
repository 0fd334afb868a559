# /// script
# dependencies = ["nox>=2026.10.20", "uv"]
# ///
"""`nox` runs every check, and `nox -l` lists them."""

import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox
from nox.command import CommandFailed

nox.options.default_venv_backend = "uv"
nox.options.download_python = "never"

ROOT = Path(__file__).parent.resolve()

OLDEST_PYTHON = "3.11"
THIS_PYTHON = "{}.{}".format(*sys.version_info)
PYTHONS = sorted({OLDEST_PYTHON, "3.13", THIS_PYTHON})

CONDA_FOLDER = ROOT / ".programs" / "conda"
CONDA_PACKAGES = ("nodejs=22", "ntfy=2.21.0")
# Apart, so that no agent's PATH gets this git, or the Node.js that pnpm brings.
TOOLCHAINS_FOLDER = ROOT / ".programs" / "toolchains"
TOOLCHAINS = (
    "fnm=1.38.1",
    "git=2.56.0",
    "go-nocgo=1.26.3",
    "mise=2026.4.3",
    "pnpm=10.33.0",
    "rust=1.96.0",
    "uv=0.12.21",
)
NODE_BIN = CONDA_FOLDER / "bin"
WITH_NODE = {"PATH": f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}"}
NPM_FOLDER = ROOT / ".programs" / "npm"
NPM_PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@google/gemini-cli@0.72.0",
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/sdk@1.32.3",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
)
# The board's checks, and the official host bridge that drives it in tests.
BOARD_FOLDER = ROOT / ".programs" / "board"
BOARD_PACKAGES = (
    "@biomejs/biome@2.6.11",
    "@modelcontextprotocol/client@2.6.0",
    "@modelcontextprotocol/core@2.6.0",
    "@modelcontextprotocol/ext-apps@2.2.0",
    "esbuild@0.28.2",
    "typescript@7.1.2",
    "zod@4.6.7",
)
# A real dev server to preview. Its tests copy the whole folder into a workspace.
PREVIEWS_FOLDER = ROOT / ".programs" / "previews"
PREVIEWS_PACKAGES = ("vite@8.4.6",)
# Tools that notice where a workspace lies, and how it reaches the network.
EXPRESS_FOLDER = ROOT / ".programs" / "express"
EXPRESS_PACKAGES = ("express@5.3.0",)
MAVEN_FOLDER = ROOT / ".programs" / "maven"
MAVEN_PACKAGES = ("maven=3.9.16", "openjdk=21")
# What reads the files in deploy/.
MANIFESTS_FOLDER = ROOT / ".programs" / "manifests"
MANIFESTS_PACKAGES = ("docker-compose=5.5.1", "kustomize=5.8.1")
CLUSTER_FOLDER = ROOT / ".programs" / "cluster"
CLUSTER_PACKAGES = (
    *(f"kubernetes-{part}=1.34.3" for part in ("client", "node", "server")),
    *("etcd=3.4.16", "runc=1.4.1"),
)
# The only install scripts that run. Each puts its package's binary in place.
NPM_SCRIPTS = ("@anthropic-ai/claude-code/install.cjs", "opencode-ai/postinstall.mjs")

# The parts that lean on libraries whose versions differ between Pythons, and a clone's life.
ON_EVERY_PYTHON = (
    *("tests/auth", "tests/base", "tests/stored", "tests/model", "tests/web", "tests/mcp"),
    *("tests/test_api.py", "tests/test_serve.py", "tests/clones/life/test_lifecycle.py"),
    # The fleet's other tests run the same sockets again, or only our own rules.
    *(f"tests/fleet/test_{name}.py" for name in ("forwarder", "link_socket", "streams")),
    *(f"tests/fleet/test_{name}.py" for name in ("protocol", "responder", "timing")),
)
BENCHMARKS = (
    "speed",
    "speed_data",
    "speed_terminal",
    "speed_operations",
    "fleet",
    "clones",
    "idle",
    "transfer",
    "workspaces",
    "turns",
    "growth",
    "second_start",
    "previews",
)
PYTEST_FOUND_NO_TESTS = 5


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and formatting."""
    session.install("--group", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source's types."""
    session.install("-e", ".", "--group", "lint")
    session.run("mypy")


@nox.session
def layers(session: nox.Session) -> None:
    """Check that each part imports only what it may."""
    session.install("-e", ".", "--group", "lint")
    session.run("lint-imports")


@nox.session(venv_backend="none")
def programs(session: nox.Session) -> None:
    """Install the real agents and servers that tests drive into .programs/."""
    _provide(session, CONDA_FOLDER, CONDA_PACKAGES, _install_from_conda_forge)  # it has npm
    others = (
        (TOOLCHAINS_FOLDER, TOOLCHAINS, _install_from_conda_forge),
        (MANIFESTS_FOLDER, MANIFESTS_PACKAGES, _install_from_conda_forge),
        (MAVEN_FOLDER, MAVEN_PACKAGES, _install_from_conda_forge),
        (EXPRESS_FOLDER, EXPRESS_PACKAGES, _install_from_npm),
        (NPM_FOLDER, NPM_PACKAGES, _install_from_npm),
        (BOARD_FOLDER, BOARD_PACKAGES, _install_from_npm),
        (PREVIEWS_FOLDER, PREVIEWS_PACKAGES, _install_from_npm),
    )
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda each: _provide(session, *each), others))


def _provide(
    session: nox.Session,
    folder: Path,
    packages: Sequence[str],
    installer: Callable[[nox.Session, Path, Sequence[str]], None],
) -> None:
    receipt, wanted = folder / "installed.txt", " ".join(packages)
    if receipt.exists() and receipt.read_text() == wanted:
        return
    shutil.rmtree(folder, ignore_errors=True)
    try:
        installer(session, folder, packages)
    except CommandFailed as failure:
        shutil.rmtree(folder, ignore_errors=True)
        session.warn(f"Not installed, so their tests will skip: {wanted} ({failure.reason})")
    else:
        receipt.write_text(wanted)


def _install_from_conda_forge(session: nox.Session, folder: Path, packages: Sequence[str]) -> None:
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if conda is None:
        raise CommandFailed("they need micromamba, mamba or conda on PATH")
    session.run(
        *(conda, "create", "--yes", "--prefix", folder),
        *("--override-channels", "--channel", "conda-forge", *packages),
        silent=True,
    )


def _install_from_npm(session: nox.Session, folder: Path, packages: Sequence[str]) -> None:
    if not (NODE_BIN / "npm").exists():
        raise CommandFailed("they need conda-forge's Node.js")
    session.run(
        *(NODE_BIN / "npm", "install", "--prefix", folder, *packages),
        *("--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"),
        env=WITH_NODE,
        silent=True,
    )
    for script in (folder / "node_modules" / name for name in NPM_SCRIPTS):
        if script.exists():
            session.run(NODE_BIN / "node", script, env=WITH_NODE, silent=True)


@nox.session(venv_backend="none", requires=["programs"])
def board(session: nox.Session) -> None:
    """Lint and type-check the board's page."""
    tools = BOARD_FOLDER / "node_modules" / ".bin"
    if not tools.exists() and not os.environ.get("CI"):
        session.skip("Biome and TypeScript are not installed")
    session.run(tools / "biome", "ci", "--error-on-warnings", env=WITH_NODE)
    for page in ("tsconfig.json", "tsconfig.app.json"):  # one for each host
        session.run(tools / "tsc", "-p", f"tests/board/{page}", env=WITH_NODE)


@nox.session(python=PYTHONS)
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after -- go to pytest."""
    # The oldest Python also tests each dependency's lower bound.
    resolution = "lowest-direct" if session.python == OLDEST_PYTHON else "highest"
    session.install("-e", ".", "--resolution", resolution)
    session.install("--group", "test")
    is_main = session.python == THIS_PYTHON
    # Real programs take most of the time, and once is enough for them.
    selection = [] if is_main else ["-m", "not programs and not slow"]
    usual = ["-m", "not thorough"] if is_main and not session.posargs else []
    paths = () if is_main or session.posargs else ON_EVERY_PYTHON
    # One more than there are cores, since many tests wait for other processes. The other
    # Python's few tests need none, and each would first compile and import everything.
    workers = str((os.cpu_count() or 1) + 1 if is_main else 0)
    session.run(
        *("pytest", "-n", workers, "--dist", "worksteal", "-ra"),
        *(*selection, *usual, *paths, *session.posargs),
        success_codes=[0, PYTEST_FOUND_NO_TESTS] if selection and session.posargs else [0],
    )


@nox.session
def install(session: nox.Session) -> None:
    """Do the main job and serve the board, installed from the wheel and from a git URL."""
    session.install("-e", ".", "--group", "test")
    with tempfile.TemporaryDirectory() as outside:
        session.run("uv", "build", "--quiet", "--out-dir", outside)  # the wheel, from the sdist
        [wheel] = Path(outside).glob("*.whl")
        _require_whole_package(session, wheel)
        for number, source in enumerate((wheel, f"git+{ROOT.as_uri()}")):
            # Apart from the tests' own packages, so that a missing dependency shows.
            tools = Path(outside, str(number))
            session.run(
                *("uv", "tool", "install", "--quiet", "--python", sys.executable, source),
                env={"UV_TOOL_DIR": str(tools), "UV_TOOL_BIN_DIR": str(tools / "bin")},
            )
            command = str(tools / "bin" / "shadowclone-hub")
            session.run(command, "--help", external=True, silent=True)
            session.run("pytest", "-ra", "tests/test_main_job.py", env={"INSTALLED_HUB": command})


def _require_whole_package(session: nox.Session, wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    listing = ("git", "-C", "src", "ls-files", "--cached", "--others", "--exclude-standard")
    files = set(str(session.run(*listing, external=True, silent=True)).splitlines())
    if packed != files:
        session.error(f"The wheel and src/ differ in {', '.join(sorted(packed ^ files))}")


@nox.session(default=False)
def docs(session: nox.Session) -> None:
    """Write the reference's commands, tools and settings from the code."""
    session.install("-e", ".")
    session.run("python", "-m", "manual")


@nox.session(default=False)
def demo(session: nox.Session) -> None:
    """Try a hub with made-up projects and a scripted agent. It needs no account."""
    session.install("-e", ".")
    # By default, nox kills a command half a second after Ctrl-C, before this one has cleaned up.
    session.run("python", "-m", "demo", *session.posargs, interrupt_timeout=30)


@nox.session(default=False, requires=["programs"])
def cluster(session: nox.Session) -> None:
    """Build the image, and run clones in it under Podman and on a Kubernetes of its own."""
    _provide(session, CLUSTER_FOLDER, CLUSTER_PACKAGES, _install_from_conda_forge)
    session.install("-e", ".", "--group", "test")
    session.run("python", "-m", "tests.deploy", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Run the benchmarks, or those named after --."""
    if unknown := sorted(set(session.posargs) - set(BENCHMARKS)):
        session.error(f"No benchmark is named {unknown[0]}. Choose from {', '.join(BENCHMARKS)}")
    session.install("-e", ".", "--group", "test", "--group", "bench")
    for name in session.posargs or BENCHMARKS:
        session.run("python", "-m", f"benchmarks.{name}")
