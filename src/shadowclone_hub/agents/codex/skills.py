"""The owner's skills, linked into the clone's folder and shown to its commands."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.agents.codex.configuration import CodexConfiguration
from shadowclone_hub.agents.configuration import read_text
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.folder import empty_folder
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, texts
from shadowclone_hub.agents.taint import taint_of
from shadowclone_hub.base.data import Malformed, parse_json
from shadowclone_hub.sandbox import Share

_BUILT_IN = ".system"  # Codex unpacks its own skills there
_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json")
_MOST_FOLDERS = 2000  # Codex looks no further for skills either


def link_skills(
    request: LaunchRequest, configuration: CodexConfiguration
) -> tuple[list[Share], list[str]]:
    """Put a symlink to each of the owner's skills in the clone's folder.

    It returns the mounts that the symlinks need, for Codex and its commands, and what is left out.
    """
    own = configuration.folder / "skills"
    shared = request.policy.user_home / ".agents/skills"
    plugins = list(_plugins(configuration))
    skills = [entry for entry in _entries(own) if entry.name != _BUILT_IN]
    skills += [folder for plugin in plugins for folder in _skills_of(plugin)]
    confined = request.confined
    looked_at = [*skills, *_entries(shared)] if confined else skills
    taints = {skill: taint_of(request, skill) for skill in looked_at}
    tainted = {skill: words for skill, words in taints.items() if words}
    skills = [skill for skill in skills if skill not in tainted]
    local = list(_from_the_checkout(request))
    folder = request.private / "skills"
    folder.mkdir(exist_ok=True)
    empty_folder(folder, keep=[_BUILT_IN])
    for number, skill in enumerate(skills + local):
        name = skill.name if skill.parent == own else f"{number}-{skill.name}"
        (folder / name).symlink_to(skill)
    left_out = [f"It lacks the skill {skill}, {words}" for skill, words in tainted.items()]
    shares = [*map(Share, plugins + local)]
    if confined:
        guarded = [configuration.folder / "auth.json", *request.policy.hubs_folders]
        guarded += [configuration.folder.resolve(), *(path.resolve() for path in guarded)]
        shares += _with_symlinks(request, [own, shared], guarded, left_out)
    return shares, left_out


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _from_the_checkout(request: LaunchRequest) -> Iterator[Path]:
    """Yield the project's skills that Codex would not find in the workspace.

    Those are the ones that git ignores, and the ones that it does not look for in the command
    sandbox.
    """
    policy = request.policy
    for step in request.levels:
        for place, unseen in ((".agents/skills", False), (".codex/skills", policy.confined)):
            for skill in _entries(request.project / step / place):
                if unseen or not os.path.lexists(policy.workspace / step / place / skill.name):
                    yield skill


def _with_symlinks(
    request: LaunchRequest, roots: list[Path], guarded: list[Path], left_out: list[str]
) -> Iterator[Share]:
    """Mount the folders, and what their symlinks lead to unless it holds something `guarded`."""
    # Each is a path in the sandbox, the path on the host, and whether it needs a mount of its own.
    found = deque((root, root, True) for root in roots)
    seen = set[Path]()
    while found:
        place, path, is_mount = found.popleft()
        real = Path(os.path.realpath(path))
        if any(each.is_relative_to(real) for each in guarded) or not os.access(real, os.R_OK):
            continue
        if taint_of(request, path):
            continue
        in_checkout = real.is_relative_to(request.checkout)
        if place.is_relative_to(request.checkout) and not in_checkout:
            continue  # a symlink in the checkout may be a clone's
        if is_mount and not any(root in place.parents for root in roots):
            yield Share(place, real)
        if in_checkout or real in seen or not real.is_dir():
            continue
        if len(seen) == _MOST_FOLDERS:
            left_out.append(
                f"It lacks what symlinks lead to in {real} and later folders: your skills have "
                f"more than {_MOST_FOLDERS:,} folders. Move some out, such as a node_modules."
            )
            return
        seen.add(real)
        for entry in _entries(real):
            if entry.is_symlink():
                found.append((Path(os.path.normpath(place / entry.readlink())), entry, True))
            elif entry.is_dir() and not entry.name.startswith("."):
                found.append((place / entry.name, entry, False))


def _plugins(configuration: CodexConfiguration) -> Iterator[Path]:
    """Yield the newest installed copy of each plugin that is on."""
    if table(configuration.config, "features").get("plugins") is False:
        return
    for key in table(configuration.config, "plugins"):
        name, _, marketplace = key.rpartition("@")
        versions = _entries(configuration.folder / "plugins/cache" / marketplace / name)
        if name and versions and table(configuration.config, "plugins", key).get("enabled", True):
            yield max(versions, key=_version_order)


def _version_order(version: Path) -> tuple[bool, list[str]]:
    return version.name == "local", [part.zfill(20) for part in version.name.split(".")]


def _skills_of(plugin: Path) -> list[Path]:
    """List a plugin's folders of skills, but none that leads out of it."""
    listed = _manifest(plugin).get("skills", "skills")
    folders = [plugin / name for name in texts(listed if isinstance(listed, list) else [listed])]
    return [f for f in folders if f.is_dir() and f.resolve().is_relative_to(plugin.resolve())]


def _manifest(plugin: Path) -> Json:
    for name in _MANIFESTS:
        if text := read_text(plugin / name):
            try:
                return table(parse_json(text))
            except Malformed:
                break
    return {}
