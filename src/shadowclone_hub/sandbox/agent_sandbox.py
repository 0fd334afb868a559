"""The sandbox of an agent's own process, where nothing but the agent can run."""

import os
import re
import shutil
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.sandbox import inside
from shadowclone_hub.sandbox.bubblewrap import PROBE_SECONDS, Mount, is_system
from shadowclone_hub.sandbox.environment import basic_environment
from shadowclone_hub.sandbox.mounts import (
    all_tools,
    certificates,
    owners_mounts,
    require_plain,
    shares,
    workspace_mounts,
)
from shadowclone_hub.sandbox.policy import AgentSandbox, Policy, Variables
from shadowclone_hub.sandbox.toolchains import search_folders

CLIENT = inside.FOLDER / "client"
RUNTIME = Path("/run/agent")
_PROGRAM_FOLDERS = ("/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/bin", "/sbin")
# The line by which a wrapper, or a launcher of pnpm's, runs the real program.
_HANDS_OVER = re.compile(
    rb'(?:exec +)?(?:(?:node|"[^"]*/node") +)?"(?:\$basedir/|(?=/))([^"$]+)" +"\$@"'
)
_IDLE = re.compile(rb"|#.*|set( -[euo]+| pipefail)+")
# pnpm's launchers differ by version, so only a line that an owner would add counts against one.
_BY_PNPM = b"basedir=$(dirname "
_SETS_SOMETHING = re.compile(rb"(export (?!(NODE_)?PATH=)|source |\. ).*")
_SHIM_MAKERS = ("mise", "asdf", "volta")
_MOST_WRAPPERS = 5
_PT_INTERP = 3


async def real_program(path: str | Path, environ: Variables) -> list[str]:
    """Follow symlinks, shims and wrappers, and return the words that run the real program.

    That is a binary, or an interpreter such as node with a script.
    """
    program = Path(path)
    for _ in range(_MOST_WRAPPERS):
        real = program.resolve()
        with real.open("rb") as file:
            head = file.read(8192)
        interpreter = head.partition(b"\n")[0][2:].split() if head.startswith(b"#!") else []
        if maker := _shim_maker(program, real, head, environ):
            program = await _ask_shim_maker(maker, program.name, environ)
        elif not interpreter:
            return [str(real)]
        elif wrapped := _wrapped(head):
            program = real.parent / wrapped
        else:
            words = [os.fsdecode(word) for word in interpreter]
            if Path(words[0]).name == "env":
                words = [word for word in words[1:] if word != "-S"]
            found = words and shutil.which(words[0], path=environ.get("PATH", os.defpath))
            if not found or Path(found).name.endswith("sh"):
                break
            return [*await real_program(found, environ), *words[1:], str(real)]
    raise OwnerError(
        f"{path} is a script that needs a shell or a missing program, so it cannot run beside "
        "the login in the sandbox. Put the agent's own program first on PATH."
    )


def agent_mounts(
    policy: Policy, agent_sandbox: AgentSandbox, program: Sequence[str], socket_folder: Path
) -> list[Mount]:
    """List the agent sandbox's mounts.

    `socket_folder` has the client and the command sandbox's socket.
    """
    own = {
        *_installation(program),
        *inside.PYTHON_PATHS,
        *agent_sandbox.executable,
        *certificates(policy),
    }
    if agent_sandbox.file_tools:
        # In a writable folder, the owner's tools must be as read-only as they are for commands.
        guarded = {p for p in all_tools(policy) if any(map(p.is_relative_to, policy.writable))}
        require_plain(policy.start)
        mounts = [
            *owners_mounts(policy, own | guarded),
            *workspace_mounts(policy, writable=not policy.read_only, guarded=policy.submodules),
        ]
    else:
        bare = attrs.evolve(policy, readable=(), writable=())
        mounts = [*owners_mounts(bare, own), Mount(policy.start)]
    emptied = set(_program_folders(policy, mounts))
    return [
        *mounts,
        *map(Mount, emptied),
        *(Mount.shown(path) for path in own if emptied & {*path.parents} and path.exists()),
        *(
            Mount(Path(folder, name), CLIENT, symlink=True)
            for folder in {os.path.realpath(folder) for folder in ("/usr/bin", "/bin")}
            for name in agent_sandbox.linked
        ),
        Mount(inside.FOLDER, socket_folder),
        Mount(RUNTIME),
        *shares(agent_sandbox.shown),
    ]


def execute_only(agent_sandbox: AgentSandbox, program: Sequence[str]) -> list[str | Path]:
    """Return the words to put before the agent, so that no other program can run, even by path."""
    binaries = (inside.PYTHON, Path(program[0]), *agent_sandbox.executable)
    loaders = filter(None, map(_loader, binaries))
    allowed = [*binaries, *loaders, *_installation(program, libraries=False), CLIENT]
    return [inside.PYTHON, "-IS", inside.FOLDER / "landlock.py", *allowed, "--"]


def _wrapped(script: bytes) -> str | None:
    """Return the program that a script runs, unless it does more, which we would be skipping."""
    lines = [line for line in map(bytes.strip, script.splitlines()) if not _IDLE.fullmatch(line)]
    if _BY_PNPM in script and not any(map(_SETS_SOMETHING.fullmatch, lines)):
        lines = [line for line in lines if _HANDS_OVER.fullmatch(line)][-1:]
    found = _HANDS_OVER.fullmatch(lines[0]) if len(lines) == 1 else None
    return os.fsdecode(found[1]) if found else None


def _shim_maker(program: Path, real: Path, head: bytes, environ: Variables) -> str | None:
    """Return the path of the version manager whose shim this program is, if it is one."""
    name = "asdf" if b"# asdf-plugin:" in head else real.name.removesuffix("-shim")
    if name not in _SHIM_MAKERS or program.name == name:
        return None
    beside = os.pathsep.join([str(real.parent), environ.get("PATH", os.defpath)])
    return shutil.which(name, path=beside)


async def _ask_shim_maker(maker: str, name: str, environ: Variables) -> Path:
    """Ask what a shim stands for, in the owner's home, where no clone's file has a say."""
    home = Path(environ.get("HOME", "/"))
    command = Command([maker, "which", name], basic_environment(environ), home)
    found = await run(command, seconds=PROBE_SECONDS)
    return Path(os.fsdecode(found.output(f"{Path(maker).name} which {name}").strip()))


def _installation(program: Sequence[str], *, libraries: bool = True) -> Iterator[Path]:
    """Yield the files and folders that a program needs in order to run."""
    for file in filter(Path.is_absolute, map(Path, program)):
        yield file
        if "node_modules" in file.parts:  # a launcher finds its binary in another package
            yield Path(*file.parts[: file.parts.index("node_modules") + 1])
        elif libraries and file.parent.name == "bin":
            yield from (file.parent.parent / name for name in ("lib", "lib64"))
    if libraries and (loader := _loader(Path(program[0]))) and not is_system(loader):
        # Homebrew's programs find their libraries beside its own loader.
        yield from (loader.parent.parent / name for name in ("lib", "opt", "Cellar"))


def _program_folders(policy: Policy, mounts: Sequence[Mount]) -> Iterator[Path]:
    """Yield the folders of programs that would show, and so have to be emptied."""
    shown = [mount.target for mount in mounts if mount.source and not mount.symlink]
    for entry in (*map(Path, _PROGRAM_FOLDERS), *search_folders(policy.environ.get("PATH", ""))):
        real = Path(os.path.realpath(entry))
        if real.is_dir() and (is_system(real) or any(map(real.is_relative_to, shown))):
            yield real


def _loader(binary: Path) -> Path | None:
    """Return the dynamic loader that a 64-bit ELF file names. The kernel executes that too."""
    if not binary.is_file():
        return None
    with binary.open("rb") as file:
        head = file.read(64)
        if not head.startswith(b"\x7fELF\x02"):
            return None
        table, entry_size, count = struct.unpack_from("=Q14xHH", head, 32)
        for index in range(count):
            file.seek(table + index * entry_size)
            kind, offset, size = struct.unpack("=I4xQ16xQ", file.read(40))
            if kind == _PT_INTERP:
                file.seek(offset)
                return Path(os.fsdecode(file.read(size).rstrip(b"\0")))
    return None
