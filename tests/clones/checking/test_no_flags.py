"""After `repo add` with no option, the first task is checked, with the real package managers."""

import json
import subprocess

import pytest

from tests.support import projects
from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.puppet import set_up_puppet

pytestmark = pytest.mark.programs

# No project has a .gitignore, and each test needs a dependency and the clone's work.
NODE = {
    "package.json": json.dumps(
        {"name": "app", "devDependencies": {"ms": "2.1.3"}, "scripts": {"test": "node test.js"}}
    ),
    "test.js": "require('ms'); require('fs').statSync('work.txt')\n",
}
PYTHON = {
    "src/app/__init__.py": "import six\n",
    "tests/test_app.py": "import app, os\ndef test_work(): os.stat('work.txt')\n",
}
PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]\n'
GO_TEST = """package app

import ("os"; "testing"; _ "example.test/first")

func TestWork(t *testing.T) {
    if _, err := os.Stat("work.txt"); err != nil { t.Fatal(err) }
}
"""
RUST = 'extern crate first;\n#[test]\nfn work() { std::fs::metadata("work.txt").unwrap(); }\n'


@pytest.fixture
def node(bare_node):
    owner = bare_node.owner
    owner.env |= projects.environ()
    owner.env["PATH"] = f"{owner.bin}:{owner.env['PATH']}"
    set_up_puppet(owner)
    return bare_node


@pytest.fixture
def registry(tmp_path):
    with projects.registry(tmp_path / "registry") as site:
        yield site


def add(node, files, lock=None):
    """Commit these files with what the command `lock` writes, and add the repository."""
    owner = node.owner
    node.repository = owner.repository(files=files)
    if lock:
        subprocess.run(lock, shell=True, check=True, cwd=node.repository, env=owner.env)
        owner.commit(node.repository, {})
    owner.set_up("repo", "add", node.repository)


def assert_first_task_is_checked(node):
    clone = node.finish("run: echo 1 > work.txt && git add -A && git commit -qm Work")
    assert clone["checked"] == "passed", clone["check"]["output"]
    assert clone["warnings"] == []
    changed = node.git("diff", "--name-only", f"main...{clone['branch']}")
    assert changed == "work.txt"


@pytest.mark.parametrize("lock", [None, "pnpm install --lockfile-only"], ids=["npm", "pnpm"])
def test_node(node, lock):
    add(node, NODE, lock)
    assert_first_task_is_checked(node)


def test_uv(node):
    more = '[dependency-groups]\ntest = ["pytest"]\n[tool.uv]\npackage = true\n'
    add(node, PYTHON | {"pyproject.toml": PYPROJECT + more}, "uv lock")
    assert_first_task_is_checked(node)


def test_pip(node):
    add(node, PYTHON | {"pyproject.toml": PYPROJECT, "requirements-dev.txt": "pytest\n"})
    assert_first_task_is_checked(node)


def test_go(node, registry):
    # As a company's own Go would be set up. Most of the time goes into compiling Go's library.
    settings = f"GOPROXY={registry.url}go GOSUMDB=off GOGC=800"
    flags = f'GOFLAGS="-vet=off {projects.QUICK_GO}"'
    write_program(node.owner, "go", f'{settings} {flags} exec {program("go")} "$@"')
    files = {"go.mod": "module app\n\ngo 1.21\n", "app_test.go": GO_TEST}
    add(node, files, "go get example.test/first@v1.0.0 && go clean -modcache")
    assert_first_task_is_checked(node)


def test_cargo(node, registry):
    files = projects.project("cargo", registry).files
    files = {path: files[path] for path in ("Cargo.toml", ".cargo/config.toml")}
    add(node, files | {"src/lib.rs": RUST}, "cargo generate-lockfile")
    assert_first_task_is_checked(node)


def test_a_found_setup_is_skipped_where_its_dependencies_are_brought(node):
    write_program(node.owner, "npm", 'test "$1" = test && exec node test.js')
    add(node, NODE | {".gitignore": "node_modules\n", ".worktreeinclude": "node_modules\n"})
    assert "--setup" in node.finish("run: touch work.txt", "failed")["reason"]
    (node.repository / "node_modules").mkdir()
    (node.repository / "node_modules/ms.js").touch()
    assert_first_task_is_checked(node)


def test_an_environment_that_is_brought_runs_the_clones_code(node):
    files = {
        "pyproject.toml": f'{PYPROJECT}[build-system]\nrequires = ["setuptools"]\n',
        "src/app/__init__.py": "",
        "tests/test_app.py": "import app.work\ndef test_work(): pass\n",
        ".gitignore": ".venv\n*.egg-info\n__pycache__\n",
        ".worktreeinclude": ".venv\n",
    }
    add(node, files, "uv add -q --dev pytest")
    clone = node.finish("run: .venv/bin/pytest --version && touch src/app/work.py")
    assert clone["checked"] == "passed", clone["check"]["output"]
