"""What else a failed command has at the owner's desk, and lacks in a clone.

`missing` reads a failure's output. These look further, and so name what only may be the cause.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from shadowclone_hub.base.home import HOME_VARIABLE
from shadowclone_hub.sandbox.environment import work_environment
from shadowclone_hub.sandbox.managers import stand_in_files
from shadowclone_hub.sandbox.missing import DATA_FOLDERS, missing_paths, missing_ports, named_paths
from shadowclone_hub.sandbox.neighbours import at_the_desk
from shadowclone_hub.sandbox.policy import Policy
from shadowclone_hub.sandbox.registries import FILE_VARIABLES, is_used_by, registry_files
from shadowclone_hub.sandbox.registry_urls import UNCLEAR

_MOST = 10
# What a shell, a terminal or a desktop sets, and what a clone has its own of.
_OF_THE_SESSION = re.compile(
    r"_.*|(OLD)?PWD|SHLVL|(COLOR)?TERM\w*|LS_?COLORS|LESS\w*|PAGER|EDITOR|VISUAL|PS\d|HIST\w+|MAIL"
    r"|HOSTNAME|COLUMNS|LINES|TMUX\w*|SSH_(CLIENT|CONNECTION|TTY)|XDG_\w+|DBUS_\w+|TMPDIR"
    rf"|VIRTUAL_ENV\w*|CARGO_HOME|GO(PATH|MODCACHE|CACHE|BIN)|MISE_\w+|{HOME_VARIABLE}"
)
# Folders of keys, and those of which a clone has its own.
_NO_DATA = re.compile(
    r"ssh|gnupg|aws|azure|kube|docker|keyrings|gh|git|claude|codex|cache|config|local|p?npm|yarn"
    r"|bun|node|pip|uv|cargo|rustup|go|m2|gradle|mise|fnm|nvm|asdf|pyenv"
)
_NO_SERVER = re.compile(
    r"ECONNREFUSED|connection (to \S+ )?refused|is the server running"
    r"|(can't|couldn't|could not|failed to) connect to (\w+ )*"
    r"(server|localhost|127\.0\.0\.1)\b",
    re.IGNORECASE,
)


def withheld_variables(policy: Policy) -> list[str]:
    """List the names of the node's variables that `--env` could add to a clone's."""
    given = {*work_environment(policy), *FILE_VARIABLES}
    names = (name for name in policy.environ if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII))
    return sorted(n for n in names if n not in given and not _OF_THE_SESSION.fullmatch(n))


def missing_variables(policy: Policy, text: str) -> list[str]:
    """Return a phrase for each withheld variable that the text names."""
    words = set(re.findall(r"\w+", text))
    names = [name for name in withheld_variables(policy) if name in words]
    return [f"the variable {name} (--env {name})" for name in names[:_MOST]]


def missing_files(policy: Policy, output: str) -> list[str]:
    """Return a sentence for each path in the output that only the checkout's place has."""
    sentences: dict[str, None] = {}
    for path in named_paths(policy, output):
        theirs = at_the_desk(policy, path)
        if not theirs or os.access(path, os.F_OK) or not os.access(theirs, os.F_OK):
            continue
        if path.is_relative_to(policy.workspace):
            name = path.relative_to(policy.workspace)
            advice = "If git ignores it, name it in .worktreeinclude."
            sentences[f"Your checkout has {name}, and the workspace has not. {advice}"] = None
        elif not policy.confined:
            advice = "Only --mode sandboxed, with --readable, shows it there."
            sentences[f"{theirs} is beside your checkout, not the workspace. {advice}"] = None
    return list(sentences)[:_MOST]


def unclear_addresses(policy: Policy) -> list[str]:
    """Return a sentence for each file or variable whose address a clone was not given."""
    variables = work_environment(policy)
    options = {name: f"--env {name}" for name in sorted(variables) if variables[name] == UNCLEAR}
    if policy.confined:
        copies = {file.path: file.trimmed for file in registry_files(policy)}
        for path, text in (copies | stand_in_files(policy)).items():
            if UNCLEAR in text and not policy.grants(path):
                options[str(path)] = f"--readable {shlex.quote(str(path))}"
    return [
        f"An address in {source} does not show where a password ends, so a clone got {UNCLEAR} "
        "instead. Escape the password, and write an @ in the path as %40. Or grant the whole of "
        f"it ({option})."
        for source, option in options.items()
    ]


def missing_server(policy: Policy, output: str) -> list[str]:
    """Return a sentence if the output tells of a server that did not answer."""
    if not _NO_SERVER.search(output):
        return []
    advice = "A server did not answer. --service CMD starts one beside the check and the agent."
    if policy.confined:
        advice += " Or start it on this machine, and let the sandbox reach it with --port N."
    return [advice]


def granted_settings(policy: Policy, words: str) -> str:
    """Return the text of the registries' files that are shown whole to the tools named here."""
    shown = (f for f in registry_files(policy) if not policy.confined or policy.grants(f.path))
    return "\n".join(file.text for file in shown if is_used_by(file, words))


def missing_behind(policy: Policy, script: str, output: str, *, has_network: bool) -> list[str]:
    """Return a phrase for each path or port that the script or its variables lead to.

    A tool's data folder counts if the script or the output has its name.
    """
    values = "\n".join(map(unquote, policy.variables.values()))
    spelled_out = re.sub(r"""\$(HOME|\{HOME\})"?/""", "~/", script)
    folders = "\n".join(f"'{folder}'" for folder in _data_folders(policy, (script, output)))
    ports = [] if has_network else missing_ports(policy, f"{values}\n{script}")
    return [*ports, *missing_paths(policy, f"{values}\n{spelled_out}\n{folders}")]


def _data_folders(policy: Policy, texts: Iterable[str]) -> Iterator[Path]:
    words = {word for text in texts for word in re.findall(r"\w[\w-]*", text.lower())}
    for pattern in (".*", *(f"{folder}/*" for folder in DATA_FOLDERS)):
        with contextlib.suppress(OSError):
            for folder in sorted(policy.user_home.glob(pattern)):
                name = folder.name.lower().removeprefix(".")
                if name in words and not _NO_DATA.fullmatch(name) and folder.is_dir():
                    yield folder
