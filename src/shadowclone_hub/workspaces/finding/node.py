"""The commands of a project with a package.json: npm, pnpm, Yarn and Bun."""

import json
import re
from fnmatch import fnmatchcase
from typing import Any

import attrs

from shadowclone_hub.workspaces.finding.project import Commands, Project, table
from shadowclone_hub.workspaces.stacks import BUN, NPM, PNPM, YARN, Stack


@attrs.frozen
class _Manager:
    stack: Stack
    locks: tuple[str, ...]
    # Neither way to install writes a lock file.
    with_lock: str
    without_lock: str


# npm is last, since a stray `npm install` leaves its lock file in the others' projects.
_MANAGERS = {
    "pnpm": _Manager(
        PNPM, ("pnpm-lock.yaml",), "install --frozen-lockfile", "install --no-lockfile"
    ),
    "yarn": _Manager(YARN, ("yarn.lock",), "install --frozen-lockfile", "install --no-lockfile"),
    "bun": _Manager(
        BUN, ("bun.lock", "bun.lockb"), "install --frozen-lockfile", "install --no-save"
    ),
    "npm": _Manager(
        NPM, ("package-lock.json", "npm-shrinkwrap.json"), "ci", "install --no-package-lock"
    ),
}
_MODERN_YARN = _Manager(YARN, ("yarn.lock",), "install --immutable", "install")

_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:once", "test:unit")
_BUILD_SCRIPTS = ("check", "typecheck", "build")
_WATCHES = re.compile(
    r"--watch(All)?(=true)?(\s|$)|\b(nodemon|cypress open|vitest (watch|dev))\b"
    r"|\b(vitest|mocha|ava)\b[^;&|]* -w\b"
)
# These watch unless CI is set, or run other packages' scripts, which may.
_MAY_WATCH = re.compile(r"\b(vitest|react-scripts|react-app-rewired|craco|turbo|nx|lerna)\b")
# What makes a test runner that would go on watching run once.
_ONCE = {
    r"jest\b.*--watch": "--watch=false --watchAll=false",
    r"vitest\b.*(--watch| watch| dev| -w)": "--run",
    r"ng test\b(?!.*(--no-watch|--watch=false))": "--watch=false",
    r"karma start\b(?!.*--single-run)": "--single-run",
}
_ADDRESS = "--host 127.0.0.1 --port $PORT"
# What makes a development server listen on $PORT.
_SERVERS = {
    r"vite( dev| serve)?($| -)|react-router dev|remix vite:dev": f"{_ADDRESS} --strictPort",
    r"next( dev)?($| -)": "--port $PORT",
    r"webpack serve|webpack-dev-server": f"{_ADDRESS} --client-web-socket-url auto://0.0.0.0:0/ws",
    r"(astro|nux[ti]|vitepress) dev|(ng|vue-cli-service) serve|gatsby develop|docusaurus start"
    r"|parcel(?! build| watch)": _ADDRESS,
    r"(react-scripts|react-app-rewired|craco) start": "",
}
_OWN_SERVER = re.compile(r"(node|nodemon|tsx|ts-node|bun)\b.*? ([\w./-]+)$")


async def find_node(project: Project) -> Commands | None:
    """Find the commands of the folder's package.json, if it has one."""
    package = await _package(project)
    if package is None:
        return None
    root = await _workspace_root(project)
    pinned = str((await _package(root) or {}).get("packageManager", ""))
    name = _manager_name(root, pinned)
    is_modern_yarn = name == "yarn" and (
        root.has(".yarnrc.yml") or re.match(r"yarn@(?!1\.)", pinned) is not None
    )
    manager = _MODERN_YARN if is_modern_yarn else _MANAGERS[name]
    program = name
    # The `yarn` on PATH is usually 1.x, which refuses a project that pins a later one.
    wants_corepack = is_modern_yarn or (name in ("pnpm", "yarn") and not project.is_installed(name))
    if pinned and wants_corepack and project.is_installed("corepack"):
        program = f"corepack {name}"
    setup = f"{program} {manager.with_lock if root.has(*manager.locks) else manager.without_lock}"
    if name == "npm" and root is not project:  # or it leaves out the tools at the root
        setup += f" --prefix {project.path_to(root)}"
    scripts = {
        key: text for key, text in table(package, "scripts").items() if isinstance(text, str)
    }
    tests = _tests(program, scripts)
    if not tests and name == "bun" and project.files(r".*[._](test|spec)\.[jt]sx?"):
        tests = "bun test"
    return Commands(
        manager.stack,
        needs=program.split()[0],
        setup=(setup,),
        check=tests or _build(program, scripts),
        preview=await _preview(project, program, scripts),
        has_tests=tests is not None,
    )


async def _package(project: Project) -> dict[str, Any] | None:
    if not project.has("package.json"):
        return None
    try:
        return table(json.loads(await project.text("package.json")))
    except (ValueError, RecursionError):
        project.unreadable.add(project.whole_path("package.json"))
        return None


async def _workspace_root(project: Project) -> Project:
    """Return the folder whose workspace has this package as a member, or else its own."""
    if any(project.has(*manager.locks) for manager in _MANAGERS.values()):
        return project
    for around in project.upwards()[1:]:
        listed = (await _package(around) or {}).get("workspaces")
        listed = table(listed).get("packages", listed)
        patterns = [str(each) for each in listed] if isinstance(listed, list) else []
        patterns += re.findall(r"[\w.*/@-]{2,}", await around.text("pnpm-workspace.yaml"))
        member = around.path_to(project)
        if any(fnmatchcase(member, each.removeprefix("./").rstrip("/")) for each in patterns):
            return around
    return project


def _manager_name(root: Project, pinned: str) -> str:
    if (name := pinned.partition("@")[0]) in _MANAGERS:
        return name
    for name, manager in _MANAGERS.items():
        if root.has(*manager.locks):
            return name
    return "pnpm" if root.has("pnpm-workspace.yaml") else "npm"


def _tests(program: str, scripts: dict[str, str]) -> str | None:
    """Return the command that runs the tests once, if a script has any."""
    for name in _TEST_SCRIPTS:
        script = scripts.get(name, "")
        if _is_placeholder(script):
            continue
        if flags := _flags_for(_ONCE, script):
            return _run(program, name, flags)
        whole = _with_called_scripts(name, scripts)
        if not _WATCHES.search(whole):
            command = _run(program, name)
            return f"CI=true {command}" if _MAY_WATCH.search(whole) else command
    return None


def _build(program: str, scripts: dict[str, str]) -> str | None:
    for name in _BUILD_SCRIPTS:
        script = _with_called_scripts(name, scripts)
        if not (_is_placeholder(script) or _WATCHES.search(script)):
            return _run(program, name)
    return None


def _is_placeholder(script: str) -> bool:
    """Tell whether a script only prints and exits, as the one from `npm init` does."""
    commands = re.split(r"[;&|]+", re.sub(r"""(["']).*?\1""", "", script))
    return all(words[0] in ("echo", "exit", "true") for words in map(str.split, commands) if words)


async def _preview(project: Project, program: str, scripts: dict[str, str]) -> str | None:
    """Return the command of a script that is known to listen on $PORT."""
    for name in ("dev", "start", "serve"):
        script = scripts.get(name, "")
        flags = _flags_for(_SERVERS, script)
        if flags is not None:
            return _run(program, name, flags)
        if own := _OWN_SERVER.match(_last_command(script)):
            source = await project.text(own[2])
            if re.search(r"\benv\.PORT\b", source):
                return _run(program, name)
    return None


def _flags_for(tools: dict[str, str], script: str) -> str | None:
    """Look up a script's last command, which is the one that gets further arguments."""
    command = _last_command(script)
    return next((flags for tool, flags in tools.items() if re.match(tool, command)), None)


def _last_command(script: str) -> str:
    command = re.split(r"&&|;", script)[-1].strip()
    return re.sub(r"""\A((cross-env|npx|\w+=("[^"]*"|'[^']*'|\S*))\s+)*""", "", command)


def _with_called_scripts(name: str, scripts: dict[str, str]) -> str:
    """Join a script with those that it calls, as in `npm run unit`."""
    names = [name]
    for each in names:
        called = re.findall(r"\b(?:run|pnpm|yarn) (?!run )([\w:-]+)", scripts.get(each, ""))
        names += [other for other in called if other in scripts and other not in names]
    return " && ".join(scripts.get(each, "") for each in names)


def _run(program: str, script: str, flags: str = "") -> str:
    # `bun test` is Bun's own runner, and not the script.
    command = "test" if script == "test" and program != "bun" else f"run {script}"
    separator = "--" if flags and program == "npm" else ""
    return " ".join(filter(None, (program, command, separator, flags)))
