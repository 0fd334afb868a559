"""The commands that a first `repo add` finds. Here the tools are only names on PATH."""

import json

import pytest

from tests.support.in_process import run_here, write_program

TOOLS = ("npm", "pnpm", "yarn", "bun", "uv", "poetry", "python3", "go", "cargo", "mvn", "gradle")
NPM_INSTALL = "npm install --no-package-lock"
PIP = ".venv/bin/python -m pip install"
PYTHON = 'PATH="$PWD/.venv/bin:$PATH" .venv/bin/python'
VENV = "python3 -m venv .venv"
PYTEST = {"tests/test_app.py": "def test_nothing(): pass\n"}
PYPROJECT = '[project]\nname = "app"\nversion = "1"\n'
BUILT = f'{PYPROJECT}[build-system]\nrequires = ["hatchling"]\n'


def package(scripts=None, **fields):
    return {"package.json": json.dumps({"name": "app", "scripts": scripts or {}, **fields})}


JEST = package({"test": "jest"})


@pytest.fixture
def owner(owner):
    for tool in (*TOOLS, "java", "bundle", "make", "corepack"):
        write_program(owner, tool, "exit 0")
    return owner


def added(owner, *arguments):
    run_here(owner, "repo", "add", *arguments)
    [repository] = owner.json_here("repo", "list")
    return repository


STACKS = {
    "npm": (JEST | {"package-lock.json": "{}"}, "npm ci", "npm test"),
    "npm, no lock, BOM": (
        {"package.json": f"\ufeff{JEST['package.json']}\r\n"},
        NPM_INSTALL,
        "npm test",
    ),
    "pnpm, beside a stray lock": (
        JEST | {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n", "package-lock.json": "{}"},
        "pnpm install --frozen-lockfile",
        "pnpm test",
    ),
    "packageManager": (
        package({"test": "jest"}, packageManager="pnpm@10.0.0"),
        "pnpm install --no-lockfile",
        "pnpm test",
    ),
    "Yarn 1": (
        JEST | {"yarn.lock": "# yarn lockfile v1\n"},
        "yarn install --frozen-lockfile",
        "yarn test",
    ),
    "Yarn 4": (
        package({"test": "jest"}, packageManager="yarn@4.5.0") | {"yarn.lock": "__metadata:\n"},
        "corepack yarn install --immutable",
        "corepack yarn test",
    ),
    "Bun": (
        package() | {"bun.lock": '{"lockfileVersion": 1}', "src/a.test.ts": ""},
        "bun install --frozen-lockfile",
        "bun test",
    ),
    "uv, with a group": (
        {"pyproject.toml": f'{PYPROJECT}[dependency-groups]\ntests = ["pytest"]', "uv.lock": ""}
        | PYTEST,
        "uv sync --frozen --group tests",
        "uv run --no-sync python -m pytest",
    ),
    "uv, no lock, no pytest": (
        {"pyproject.toml": f"{PYPROJECT}[tool.uv]\n"} | PYTEST,
        "uv sync && uv pip install pytest",
        "uv run --no-sync python -m pytest",
    ),
    "Poetry": (
        {
            "pyproject.toml": '[tool.poetry]\nname = "app"\n[tool.poetry.group.test]\n'
            'optional = true\n[tool.poetry.group.test.dependencies]\npytest = "^8"\n'
        }
        | PYTEST,
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-root --with test",
        "poetry run python -m pytest",
    ),
    "pip, with an extra": (
        {"pyproject.toml": f'{BUILT}[project.optional-dependencies]\ndev = ["pytest"]'} | PYTEST,
        f"{VENV} && {PIP} -e '.[dev]'",
        f"{PYTHON} -m pytest",
    ),
    "pip, an application": (
        {"pyproject.toml": f'{PYPROJECT}dependencies = ["six>=1"]', "a.py": "", "b.py": ""},
        f"{VENV} && {PIP} 'six>=1'",
        None,
    ),
    "pip, setup.py": (
        {"setup.py": "setup(extras_require={'test': ['mock']})", "tests.py": ""},
        f"{VENV} && {PIP} -e '.[test]' && {PIP} pytest",
        f"{PYTHON} -m pytest tests.py",
    ),
    "Django": (
        {"requirements.txt": "Django\n", "manage.py": "", "polls/tests.py": ""},
        f"{VENV} && {PIP} -r requirements.txt",
        f"{PYTHON} manage.py test",
    ),
    "pytest, frozen by PowerShell": (
        {"requirements.txt": "six\r\npytest\r\n".encode("utf-16"), **PYTEST},
        f"{VENV} && {PIP} -r requirements.txt",
        f"{PYTHON} -m pytest",
    ),
    "Go, vendored": (
        {"go.mod": "module app\n", "main.go": "", "vendor/modules.txt": ""},
        None,
        "go test ./...",
    ),
    "Go, a workspace": (
        {"go.work": "go 1.22\n\nuse (\n\t./a\n\t./b\n)\n", "a/go.mod": "", "a/a.go": ""},
        "go mod download",
        "go test ./a/... ./b/...",
    ),
    "Cargo, a workspace": (
        {"Cargo.toml": '[workspace]\nmembers = ["a"]\n'},
        "cargo fetch",
        "cargo test --workspace",
    ),
    "Maven": (
        {"pom.xml": "<project><modelVersion>4.0.0</modelVersion></project>"},
        "(mvn -B test --fail-at-end -Dmaven.test.failure.ignore=true || touch ~/.setup-incomplete)",
        "mvn -B test",
    ),
    "Gradle, a wrapper with no x bit": (
        {"build.gradle.kts": "plugins { java }\n", "gradlew": "#!/bin/sh\n"},
        "(sh ./gradlew --no-daemon test --continue || touch ~/.setup-incomplete)",
        "sh ./gradlew --no-daemon test",
    ),
    "Bundler": (
        {"Gemfile": 'gem "rspec"\n', "spec/app_spec.rb": ""},
        "bundle config set --global path vendor/bundle && bundle install",
        "bundle exec rspec",
    ),
    "make": ({"Makefile": "test := no\n.PHONY: check\ncheck: all\n\t./run\n"}, None, "make check"),
    "make's tests before a build": (
        package({"build": "tsc"}) | {"Makefile": "test:\n\t./run\n"},
        NPM_INSTALL,
        "make test",
    ),
    "two stacks": (
        JEST | {"Cargo.toml": "[package]\n", "Makefile": "test:\n"},
        f"{NPM_INSTALL} && cargo fetch",
        "npm test && cargo test",
    ),
    "only a tool's settings": ({"pyproject.toml": "[tool.ruff]\n"}, None, None),
    "broken manifests": ({"package.json": "{", "pyproject.toml": "["}, None, None),
    "odd manifests": (
        {"package.json": '{"scripts": {"test": 1}}', "pyproject.toml": "tool = 1"},
        NPM_INSTALL,
        None,
    ),
}


@pytest.mark.parametrize(("files", "setup", "check"), STACKS.values(), ids=STACKS)
def test_each_stack_has_its_commands(owner, files, setup, check):
    repository = added(owner, owner.repository(files=files))
    assert repository["setup"] == setup
    assert repository["check"] == check


@pytest.mark.parametrize(
    ("scripts", "check"),
    [
        ({"test": 'echo "Error: no test specified" && exit 1'}, None),
        ({"test": "echo none", "build": "vite build"}, "npm run build"),
        ({"test": "echo 'Testing; wait' && mocha"}, "npm test"),
        ({"test": "react-scripts test"}, "CI=true npm test"),
        ({"test": "jest --watchAll"}, "npm test -- --watch=false --watchAll=false"),
        ({"test": "ng test"}, "npm test -- --watch=false"),
        (
            {"test": "npm run loop", "loop": "mocha --watch", "test:ci": "mocha"},
            "npm run test:ci",
        ),
    ],
)
def test_a_check_tests_something_and_ends(owner, scripts, check):
    assert added(owner, owner.repository(files=package(scripts)))["check"] == check


@pytest.mark.parametrize(
    ("files", "preview"),
    [
        (package({"dev": "vite"}), "npm run dev -- --host 127.0.0.1 --port $PORT --strictPort"),
        (
            package({"dev": "cross-env A=1 next dev"}) | {"pnpm-lock.yaml": ""},
            "pnpm run dev --port $PORT",
        ),
        (package({"start": "node app.js"}) | {"app.js": "process.env.PORT"}, "npm run start"),
        (package({"start": "node app.js"}) | {"app.js": "listen(3000)"}, None),
        (package({"dev": "vite build --watch"}), None),
        (
            package({"dev": "vite"}) | {"requirements.txt": "", "manage.py": ""},
            ".venv/bin/python manage.py runserver 127.0.0.1:$PORT",
        ),
        (
            {"requirements.txt": "", "app/main.py": "api = FastAPI()\n"},
            ".venv/bin/python -m uvicorn app.main:api --reload --port $PORT",
        ),
    ],
)
def test_a_preview_is_found_only_if_it_takes_the_port(owner, files, preview):
    assert added(owner, owner.repository(files=files))["preview"] == preview


@pytest.mark.parametrize(
    ("root", "setup"),
    [
        (package(workspaces=["apps/*"]) | {"package-lock.json": ""}, "npm ci --prefix ../.."),
        (
            {"pnpm-workspace.yaml": "packages:\n  - 'apps/*'\n", "pnpm-lock.yaml": ""},
            "pnpm install --frozen-lockfile",
        ),
        (package(workspaces=["libs/*"]) | {"yarn.lock": ""}, NPM_INSTALL),
    ],
)
def test_a_subfolder_installs_with_its_workspace(owner, root, setup):
    path = owner.repository(files=root | {"apps/web/package.json": JEST["package.json"]})
    assert added(owner, path / "apps/web", "--name", "web")["setup"] == setup


def test_they_are_marked_until_they_are_given(owner):
    path = owner.repository(files=JEST)
    assert NPM_INSTALL in run_here(owner, "repo", "add", path).stdout
    assert added(owner, path)["found"] == ["setup", "check"]
    assert run_here(owner, "repo", "list").stdout.count("(found)") == 2
    assert added(owner, path, "--check", "npm test")["found"] == ["setup"]


def test_an_empty_option_counts_as_given(owner):
    path = owner.repository(files=JEST)
    assert added(owner, path, "--check", "")["found"] == ["setup"]
    assert added(owner, path)["check"] is None


def test_only_the_first_add_finds(owner):
    path = owner.repository()
    added(owner, path)
    owner.commit(path, JEST)
    assert added(owner, path)["found"] == []


@pytest.mark.parametrize("mode", ["ask", "unrestricted"])
@pytest.mark.parametrize("was_sandboxed", [False, True])
def test_no_found_command_runs_unconfined(owner, mode, was_sandboxed):
    path = owner.repository(files=JEST)
    if was_sandboxed:
        added(owner, path)
    repository = added(owner, path, "--mode", mode)
    assert repository["setup"] is None
    assert repository["check"] is None


def test_neither_a_clones_branch_nor_an_uncommitted_file_counts(owner):
    path = owner.repository()
    owner.git(path, "checkout", "-qb", "shadowclone/abc-task")
    owner.commit(path, JEST)
    (path / "Cargo.toml").write_text("[package]\n")
    assert added(owner, path, "--base", "HEAD")["found"] == []


def test_a_tool_that_is_not_installed_is_named_and_left_out(owner):
    (owner.bin / "bun").unlink()
    owner.env["PATH"] = str(owner.bin)
    owner.install("git", "bwrap")
    path = owner.repository(files=JEST | {"bun.lock": ""})
    assert "bun" in run_here(owner, "repo", "add", path, "--mode", "sandboxed").stderr
    assert added(owner, path)["found"] == []


def test_uv_makes_the_environment_where_python_cannot(owner):
    write_program(owner, "python3", "exit 1")
    path = owner.repository(files={"requirements.txt": "six\n"})
    assert added(owner, path)["setup"].startswith("uv venv")
