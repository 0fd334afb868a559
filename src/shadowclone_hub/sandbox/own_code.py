"""Keeps a clone's commands on the workspace's own code, and off that of the owner's checkout.

A hub that was started with the checkout's `.venv` on PATH would otherwise test the owner's code.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.sandbox.policy import Policy

# Of those that --env may name, the ones by which a program finds the project's code.
_CODE_PATHS = ("PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV")
# In the finder of setuptools, a package that is in a folder or a file of its own name.
_MAPPED = re.compile(r"'(\w+)': '([^']+)/\1'")


def without_checkout(policy: Policy, search_path: str) -> str:
    """Drop the folders of a PATH whose programs would run the checkout's code."""
    entries = search_path.split(os.pathsep)
    kept = (e for e in entries if not (_in_workspace(policy, e) or _installs_checkout(policy, e)))
    return os.pathsep.join(kept)


def workspace_paths(policy: Policy, search_path: str) -> dict[str, str]:
    """Return the variables by which the setup and the check find the workspace's counterparts.

    No agent gets them, since a command could then put programs in the agent's way.
    """
    owners = policy.environ.get("PATH", "").split(os.pathsep)
    variables = {}
    if counterparts := list(filter(None, (_in_workspace(policy, entry) for entry in owners))):
        variables["PATH"] = os.pathsep.join([*counterparts, search_path])
    for name in policy.variables.keys() & _CODE_PATHS:
        entries = policy.variables[name].split(os.pathsep)
        variables[name] = os.pathsep.join(_in_workspace(policy, each) or each for each in entries)
    if editable := list(_editable_counterparts(policy, search_path)):
        folders = filter(None, (variables.get("PYTHONPATH"), *editable))
        variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders))
    return variables


def _editable_counterparts(policy: Policy, search_path: str) -> Iterator[str]:
    """Yield the workspace's folders for what conda or the system's Python has of the checkout.

    Such a Python cannot be left off PATH, since other programs are beside it.
    """
    prefixes = [Path(entry).parent for entry in search_path.split(os.pathsep)]
    prefixes.append(policy.user_home / ".local")
    for prefix in filter(Path.is_absolute, dict.fromkeys(prefixes)):
        for text in _editable_installs(prefix):
            folders = (*text.splitlines(), *(up for _, up in _MAPPED.findall(text)))
            yield from filter(None, (_in_workspace(policy, each) for each in folders))


def _editable_installs(prefix: Path) -> Iterator[str]:
    """Yield the text of each file by which a Python finds packages outside its own folders."""
    for pattern in ("*.pth", "__editable__*.py"):
        with contextlib.suppress(OSError):
            for file in sorted(prefix.glob(f"lib/python*/*-packages/{pattern}")):
                yield file.read_text(errors="replace")


def _in_workspace(policy: Policy, entry: str) -> str | None:
    """Return the workspace's counterpart of a path in the checkout, or None for any other path."""
    if policy.checkout is None or not Path(entry).is_absolute():
        return None
    checkout = Path(os.path.realpath(policy.checkout))
    if Path(os.path.realpath(policy.user_home)).is_relative_to(checkout):
        return None  # a repository of dotfiles holds all of the owner's tools
    for path in (Path(os.path.normpath(entry)), Path(os.path.realpath(entry))):
        if path.is_relative_to(checkout):
            return str(policy.workspace / path.relative_to(checkout))
    return None


def _installs_checkout(policy: Policy, entry: str) -> bool:
    """Say whether this is the `bin` of a virtual environment that has the checkout editable."""
    prefix = Path(entry).parent
    if not (prefix.is_absolute() and os.access(prefix / "pyvenv.cfg", os.F_OK)):
        return False
    text = "\n".join(_editable_installs(prefix))
    return any(_in_workspace(policy, word) for word in text.replace("'", "\n").splitlines())
