"""The commands of a Python project: uv, Poetry and pip."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

import attrs

from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.workspaces.finding.project import Commands, Project, table
from shadowclone_hub.workspaces.stacks import PIP, POETRY, UV

_TEST_NAMES = ("test", "tests", "testing")
_DEV_NAMES = ("dev", "develop", "development", "local")
_TEST_FILE = r"(.*/)?(test_\w*|\w+_test|tests?)\.py"
_PYTEST = re.compile(r"(?<![\w.])pytest\b")
_BREAKS_A_STEP = re.compile(r"\0|&&")
_APP_FILES = ("app.py", "main.py", "wsgi.py", "app/main.py", "app/__init__.py")
_SERVERS = {
    "Flask": "flask --app {} run --debug --port $PORT",
    "FastAPI": "uvicorn {} --reload --port $PORT",
}
_SECONDS = 20


@attrs.frozen
class _Environment:
    """How one tool makes and uses a virtual environment."""

    commands: Commands
    python: str
    pip: str
    declared: str  # the text of the requirements that its setup installs


async def find_python(project: Project) -> Commands | None:
    """Find the commands of uv, or else of Poetry, or else of pip."""
    manifest = await project.toml("pyproject.toml")
    environment = (
        await _uv(project, manifest) or _poetry(project, manifest) or await _pip(project, manifest)
    )
    if environment is None:
        return None
    python = environment.python
    setup = environment.commands.setup
    check = None
    if project.files(_TEST_FILE):
        if project.has("manage.py") and not re.search("pytest.django", environment.declared):
            check = f"{python} manage.py test"
        else:
            # pytest runs unittest's tests too, and unlike unittest it fails when it finds none.
            check = f"{python} -m pytest{_test_paths(project)}"
            if not _PYTEST.search(environment.declared):
                setup += (f"{environment.pip} install pytest",)
        if environment.commands.stack is PIP:  # tests call programs that the setup installed
            check = f'PATH="$PWD/.venv/bin:$PATH" {check}'
    preview = await _preview(project, python)
    return attrs.evolve(environment.commands, setup=setup, check=check, preview=preview)


async def _uv(project: Project, manifest: dict[str, Any]) -> _Environment | None:
    root = await _uv_root(project, manifest)
    if root is None:
        return None
    root_manifest = await root.toml("pyproject.toml")
    words = ["uv sync --frozen" if root.has("uv.lock") else "uv sync"]
    if table(root_manifest, "tool", "uv", "workspace"):
        words.append("--all-packages")
    groups = table(manifest, "dependency-groups")
    extras = table(manifest, "project", "optional-dependencies")
    # uv installs the group `dev` by itself.
    declared = [
        table(manifest, "project").get("dependencies"),
        table(root_manifest, "tool", "uv").get("dev-dependencies"),
        table(root_manifest, "dependency-groups").get("dev"),
        groups.get("dev"),
    ]
    if (group := _for_tests(groups)) and group != "dev":
        words.append(f"--group {group}")
        declared.append(groups[group])
    if extra := _for_tests(extras):
        words.append(f"--extra {extra}")
        declared.append(extras[extra])
    commands = Commands(UV, "uv", (" ".join(words),))
    # Without --no-sync, a change to pyproject.toml would make the check need the network.
    return _Environment(commands, "uv run --no-sync python", "uv pip", str(declared))


async def _uv_root(project: Project, manifest: dict[str, Any]) -> Project | None:
    """Return the folder that has, or would get, this project's uv.lock."""
    if not manifest:
        return None
    if project.has("uv.lock"):
        return project
    for around in project.upwards()[1:]:
        if table(await around.toml("pyproject.toml"), "tool", "uv", "workspace"):
            return around
    is_configured = "project" in manifest and "uv" in table(manifest, "tool")
    return project if is_configured and not project.has("poetry.lock") else None


def _poetry(project: Project, manifest: dict[str, Any]) -> _Environment | None:
    poetry = table(manifest, "tool", "poetry")
    if not (poetry or (manifest and project.has("poetry.lock"))):
        return None
    # Or each clone's environment would be in the home, and pile up in the package cache.
    words = ["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"]
    if _lacks_its_package(project, manifest):
        words.append("--no-root")
    groups = table(poetry, "group")
    extras = table(poetry, "extras") | table(manifest, "project", "optional-dependencies")
    optional = {name: group for name, group in groups.items() if table(group).get("optional")}
    declared = [poetry.get("dependencies"), poetry.get("dev-dependencies")]
    declared += [groups[name] for name in groups.keys() - optional.keys()]
    declared.append(manifest.get("dependency-groups"))
    if group := _for_tests(optional):
        words.append(f"--with {group}")
        declared.append(optional[group])
    if extra := _for_tests(extras):
        words.append(f"--extras {extra}")
        declared.append(extras[extra])
    commands = Commands(POETRY, "poetry", (" ".join(words),))
    return _Environment(commands, "poetry run python", "poetry run pip", str(declared))


def _lacks_its_package(project: Project, manifest: dict[str, Any]) -> bool:
    """Tell whether Poetry would look for a package in vain, which since version 2 is an error."""
    poetry = table(manifest, "tool", "poetry")
    if "packages" in poetry or poetry.get("package-mode") is False:
        return False
    name = str(table(manifest, "project").get("name") or poetry.get("name"))
    module = re.escape(re.sub(r"[-_.]+", "_", name).lower())
    return not project.files(rf"(src/)?{module}(/.*|\.py)")


async def _pip(project: Project, manifest: dict[str, Any]) -> _Environment | None:
    files = await _requirement_files(project)
    is_package = "project" in manifest or "build-system" in manifest or project.has("setup.py")
    if not (files or is_package):
        return None
    venv, pip = "python3 -m venv .venv", ".venv/bin/python -m pip"
    needs = "python3"
    if not await _has_ensurepip(project):  # Debian and Ubuntu pack it apart
        if project.is_installed("uv"):
            venv, needs = "uv venv --seed --allow-existing", "uv"
        elif project.is_installed("python3"):
            needs = "python3-venv"
    # Each in a run of its own, since one pinned hash makes pip demand them of all.
    installs = [f"-r {shlex.quote(path)}" for path in files]
    declared = [*files.values()]
    if is_package:
        extras = table(manifest, "project", "optional-dependencies") or await _old_extras(project)
        extra = _for_tests(extras)
        declared.append(str([table(manifest, "project").get("dependencies"), extras.get(extra)]))
        if _is_buildable(project, manifest):
            installs.append(f"-e '.[{extra}]'" if extra else "-e .")
        elif wanted := _listed(table(manifest, "project").get("dependencies"), extras.get(extra)):
            if any(map(_BREAKS_A_STEP.search, wanted)):
                project.unreadable.add(project.whole_path("pyproject.toml"))
            else:
                installs.append(shlex.join(wanted))
    groups = table(manifest, "dependency-groups")
    if group := _for_tests(groups):
        installs += ["'pip>=25.1'", f"--group {group}"]
        declared.append(str(groups[group]))
    setup = (venv, *(f"{pip} install {what}" for what in installs))
    return _Environment(Commands(PIP, needs, setup), ".venv/bin/python", pip, "\n".join(declared))


def _is_buildable(project: Project, manifest: dict[str, Any]) -> bool:
    """Tell a package from an application that only lists its dependencies in pyproject.toml."""
    is_configured = "build-system" in manifest or table(manifest, "tool", "setuptools")
    return bool(is_configured or project.has("setup.py") or project.files(r"src/.*\.py"))


def _listed(*lists: object) -> list[str]:
    return [str(item) for each in lists if isinstance(each, list) for item in each]


async def _requirement_files(project: Project) -> dict[str, str]:
    """Return the main file of requirements and the one for tests, each with its text."""
    main = ("requirements.txt", "requirements/base.txt")
    paths = [path for path in main if project.has(path)][:1]
    further = {}
    for name in (*_TEST_NAMES, *_DEV_NAMES):
        pattern = rf"requirements[-_./]{name}\.txt|{name}[-_./]requirements\.txt"
        for path in project.files(pattern)[:1]:
            further[name] = path
    if name := _for_tests({name: await project.text(path) for name, path in further.items()}):
        paths.append(further[name])
    return {path: await project.text(path) for path in paths}


async def _old_extras(project: Project) -> dict[str, str]:
    """Name the extras of setup.py and setup.cfg. pip only warns of one that does not exist."""
    text = await project.text("setup.cfg") + await project.text("setup.py")
    names = re.findall(r"""(?m)(?:^|["'])(\w+)["']? *[:=]""", text.partition("extras_require")[2])
    return dict.fromkeys(names, "")


def _for_tests(choices: Mapping[str, object]) -> str:
    """Choose the extra, group or file that the tests need, or return "" if there is none."""
    names = [name for name in (*_TEST_NAMES, *_DEV_NAMES) if name in choices]
    with_pytest = [name for name in names if _PYTEST.search(str(choices[name]))]
    return next(iter(with_pytest or names), "")


def _test_paths(project: Project) -> str:
    """Name the test files if pytest would find none by itself, as with a lone tests.py."""
    if project.files(r"(.*/)?(test_\w*|\w+_test)\.py"):
        return ""
    return f" {shlex.join(project.files(_TEST_FILE))}"


async def _has_ensurepip(project: Project) -> bool:
    if not project.is_installed("python3"):
        return False
    command = Command(["python3", "-I", "-c", "import ensurepip"], project.environ)
    return (await run(command, seconds=_SECONDS)).ok


async def _preview(project: Project, python: str) -> str | None:
    if project.has("manage.py"):
        return f"{python} manage.py runserver 127.0.0.1:$PORT"
    for path in _APP_FILES:
        if app := re.search(r"(?m)^(\w+) *= *(Flask|FastAPI)\(", await project.text(path)):
            module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            return f"{python} -m {_SERVERS[app[2]].format(f'{module}:{app[1]}')}"
    return None
