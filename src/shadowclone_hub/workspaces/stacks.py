"""The package managers and build tools that we know: their files, and where they download from."""

import re

import attrs


@attrs.frozen
class Stack:
    """One package manager or build tool."""

    name: str
    # Its manifests and lock files, as patterns for the end of a path. `*` also matches a slash.
    install_files: tuple[str, ...]
    registries: tuple[str, ...] = ()


_NODE = ("package.json", ".npmrc")
_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg")
_NPM_REGISTRY = ("registry.npmjs.org",)
_PYPI = ("pypi.org", "files.pythonhosted.org")
_MAVEN_CENTRAL = ("repo.maven.apache.org", "repo1.maven.org")

NPM = Stack("npm", (*_NODE, "package-lock.json", "npm-shrinkwrap.json"), _NPM_REGISTRY)
PNPM = Stack(
    "pnpm", (*_NODE, "pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs"), _NPM_REGISTRY
)
YARN = Stack(
    "Yarn",
    (*_NODE, "yarn.lock", ".yarnrc", ".yarnrc.yml"),
    (*_NPM_REGISTRY, "registry.yarnpkg.com", "repo.yarnpkg.com"),
)
BUN = Stack("Bun", (*_NODE, "bun.lock", "bun.lockb", "bunfig.toml"), _NPM_REGISTRY)
UV = Stack("uv", (*_PYTHON, "uv.lock", "uv.toml"), _PYPI)
POETRY = Stack("Poetry", (*_PYTHON, "poetry.lock", "poetry.toml"), _PYPI)
PIP = Stack("pip", (*_PYTHON, "*requirements*.txt", "constraints*.txt"), _PYPI)
GO = Stack(
    "Go", ("go.mod", "go.sum", "go.work", "go.work.sum"), ("proxy.golang.org", "sum.golang.org")
)
CARGO = Stack("Cargo", ("Cargo.toml", "Cargo.lock"), ("index.crates.io", "static.crates.io"))
MAVEN = Stack("Maven", ("pom.xml", "maven-wrapper.properties"), _MAVEN_CENTRAL)
GRADLE = Stack(
    "Gradle",
    ("*.gradle", "*.gradle.kts", "gradle.lockfile", "*.versions.toml", "gradle-wrapper.properties"),
    (*_MAVEN_CENTRAL, "plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"),
)
BUNDLER = Stack(
    "Bundler", ("Gemfile", "Gemfile.lock", "*.gemspec"), ("rubygems.org", "index.rubygems.org")
)
# A Makefile lists no dependencies, and no setup that we find runs it.
MAKE = Stack("make", ())

STACKS = (NPM, PNPM, YARN, BUN, UV, POETRY, PIP, GO, CARGO, MAVEN, GRADLE, BUNDLER, MAKE)
_PATTERNS = sorted({pattern for stack in STACKS for pattern in stack.install_files})
_ENDINGS = tuple(pattern.rpartition("*")[2] for pattern in _PATTERNS)
_INSTALL_FILE = re.compile(
    "(?s:.*/)?(?s:{})".format("|".join(re.escape(p).replace(r"\*", ".*") for p in _PATTERNS))
)


def is_install_file(path: str) -> bool:
    """Tell whether a path, at any depth, is a manifest or a lock file of one of the stacks."""
    return path.endswith(_ENDINGS) and bool(_INSTALL_FILE.fullmatch(path))  # the first is quick
