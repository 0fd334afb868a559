"""Work that no save sees: new source files that an ignore rule hides, and edited included files."""

import contextlib
import os
import re
import stat
from pathlib import Path, PurePosixPath

import attrs
import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.symlinks import first_bytes, opened
from shadowclone_hub.workspaces.checkpoints.authorship import written_by_agent
from shadowclone_hub.workspaces.ignored_paths import ignored_files
from shadowclone_hub.workspaces.installed import is_installed
from shadowclone_hub.workspaces.workspace import Workspace

_NOTE = "hidden-work"
_SOURCE = re.compile(
    r".+\.(py|[cm]?[jt]sx?|vue|svelte|astro|s?css|less|(ba|z)?sh|ps1|rb|php|p[lm]|lua|r|jl|go|rs"
    r"|[ch](pp|xx)?|cc|mm?|java|kts?|scala|groovy|clj[cs]?|cs|fs|swift|dart|exs?|erl|hs|ml|zig"
    r"|sql|proto|graphql|tf)",
    re.IGNORECASE,
)
_DATA = re.compile(r".+\.(json[c5]?|ya?ml|toml|ini|cfg|conf|properties|xml)", re.IGNORECASE)
# Tools write data files too, and name them for what they are.
_TOOLS_DATA = re.compile(
    r"(^|[-_.])(lock|shrinkwrap|reports?|results?|coverage|junit|stats|cache|compile_commands)[-_.]"
    r"|^(TEST-|local\.properties$)",
    re.IGNORECASE,
)
_GENERATED = re.compile(
    r".*(\.min\.\w+|\.d\.[cm]?ts|_pb2(_grpc)?\.py|[._](pb|g|gen|generated)\.\w+)|_version\.py"
)
_COMPILED = (".js", ".mjs", ".cjs", ".css")
_COMPILED_FROM = (".ts", ".tsx", ".mts", ".cts", ".jsx", ".scss", ".sass", ".less")
# Such a folder is a build's only at the top of a project. `src/build/` is source like any other.
_OUTPUT = re.compile(
    r"_?(build|site)([-_].+)?|dist|out|obj|target|vendor|deps|Pods|coverage|htmlcov|te?mp"
    r"|cmake-build-.+|.+-(static|report|results)"
)
_PROJECT_FILES = (
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "Gemfile"),
    *("build.gradle", "build.gradle.kts", "CMakeLists.txt", "Makefile", "composer.json", "mix.exs"),
)


@attrs.frozen
class HiddenWork:
    """The paths of both kinds."""

    sources: list[str]
    included: list[str]


async def find_hidden_work(ws: Workspace, tops: list[str]) -> HiddenWork:
    """Return the files of both kinds that the agent wrote, given the `ignored_tops`.

    One that was found stays the agent's, even if the check writes it again.
    """
    earlier = set(ws.recall(_NOTE))
    sources = list(filter(_has_a_sources_name, await ignored_files(ws, tops, _is_a_tools_folder)))
    included = [path for path in ws.included if not path.endswith("/")]
    agents = earlier | await written_by_agent(ws, [*sources, *included])
    edited = await trio.to_thread.run_sync(
        lambda: [path for path in included if path in agents and _is_edited(ws, path)]
    )
    found = HiddenWork(await _not_compiled(ws, [p for p in sources if p in agents]), edited)
    if (paths := {*found.sources, *found.included}) != earlier:
        ws.note(_NOTE, dict.fromkeys(paths))
    return found


def _has_a_sources_name(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_data = _DATA.fullmatch(name) and not _TOOLS_DATA.search(name)
    return bool(is_data or _SOURCE.fullmatch(name)) and not _GENERATED.fullmatch(name)


def _is_a_tools_folder(root: Path, folder: str) -> bool:
    parent, _, name = folder.rpartition("/")
    if (name.startswith(".") and name != ".github") or is_installed(root, folder):
        return True
    if not _OUTPUT.fullmatch(name):
        return False
    return not parent or any(os.path.lexists(root / parent / file) for file in _PROJECT_FILES)


async def _not_compiled(ws: Workspace, paths: list[str]) -> list[str]:
    """Leave out what a build made of a tracked file, as `lib/a.js` is of `src/a.ts`, or copied."""
    if not any(path.endswith(_COMPILED) or _DATA.fullmatch(path) for path in paths):
        return paths
    tracked = await ws.trees().paths("ls-tree", "-r", "--name-only", ws.last_commit)
    stems = {PurePosixPath(path).stem for path in tracked if path.endswith(_COMPILED_FROM)}
    data = {_name_and_size(ws, path) for path in tracked if _DATA.fullmatch(path)}

    def is_compiled(path: str) -> bool:
        if _DATA.fullmatch(path):
            return _name_and_size(ws, path) in data
        has_source = PurePosixPath(path).stem in stems or os.path.lexists(ws.path / f"{path}.map")
        return path.endswith(_COMPILED) and has_source

    return [path for path in paths if not is_compiled(path)]


def _name_and_size(ws: Workspace, path: str) -> tuple[str, int] | None:
    with contextlib.suppress(OSError):
        return PurePosixPath(path).name, (ws.path / path).lstat().st_size
    return None


def _is_edited(ws: Workspace, path: str) -> bool:
    """Tell whether an included file differs from the owner's. A tool's own files do not count."""
    if any(is_installed(ws.path, folder) for folder in folders_of(path)):
        return False
    original = ws.repository / path
    with contextlib.suppress(OSError), opened(ws.path, path) as descriptor:
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode):
            return False
        if not original.is_file() or original.stat().st_size != facts.st_size:
            return True
        return first_bytes(descriptor, facts.st_size) != original.read_bytes()
    return False
