"""The owner's skills, linked into the clone's folder and shown to its commands."""

import os
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.agents.codex.settings import (
    Settings,
    below_checkout,
    read_text,
    remove,
    steps,
    table,
    texts,
)
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Job
from shadowclone_hub.base.data import parse_json

_BUILT_IN = ".system"  # Codex unpacks its own skills there
_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json")
_MOST_FOLDERS = 2000  # Codex looks no further for skills either


def link_skills(job: Job, settings: Settings) -> list[Path]:
    """Gives the paths that the links need, which Codex and its commands must see."""
    own, shared = settings.folder / "skills", job.shop.policy.user_home / ".agents/skills"
    plugins = list(_plugins(settings))
    skills = [entry for entry in _entries(own) if entry.name != _BUILT_IN]
    skills += [folder for plugin in plugins for folder in _skills_of(plugin)]
    local = list(_from_the_checkout(job))
    folder = job.private / "skills"
    if folder.is_symlink():
        folder.unlink()
    folder.mkdir(exist_ok=True)
    for entry in folder.iterdir():  # another agent may have had this clone before
        if entry.name != _BUILT_IN:
            remove(entry)
    for number, skill in enumerate(skills + local):
        name = skill.name if skill.parent == own else f"{number}-{skill.name}"
        (folder / name).symlink_to(skill)
    linked = [*_link_targets(job, own), *_link_targets(job, shared)]
    login = Path(os.path.realpath(settings.folder / "auth.json"))
    private = (login, settings.folder / "auth.json", job.shop.policy.hidden)
    return [
        path
        for path in dict.fromkeys([own, shared, *plugins, *local, *linked])
        if path.exists() and not any(each.is_relative_to(path.resolve()) for each in private)
    ]


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _from_the_checkout(job: Job) -> Iterator[Path]:
    """Those that git ignores, and those that Codex does not look for through the shop."""
    policy = job.shop.policy
    for step in steps(job):
        for place, unseen in ((".agents/skills", False), (".codex/skills", policy.confined)):
            for skill in _entries(job.project / step / place):
                if unseen or not os.path.lexists(policy.workspace / step / place / skill.name):
                    yield skill


def _link_targets(job: Job, root: Path) -> Iterator[Path]:
    """Where the owner's links lead. Links in the checkout may be a clone's, and lead nowhere."""
    folders, seen = [root], {root}
    while folders and len(seen) < _MOST_FOLDERS:
        folder = folders.pop(0)
        if below_checkout(job, folder) is not None or not os.access(folder, os.R_OK):
            continue
        for entry in _entries(folder):
            if entry.is_symlink() and entry.exists():
                next_step = Path(os.path.normpath(folder / entry.readlink()))
                if below_checkout(job, next_step) is not None and not _stays(job, next_step):
                    continue
                if not next_step.is_relative_to(root):
                    yield next_step
            if entry.is_dir() and not entry.name.startswith(".") and entry.resolve() not in seen:
                seen.add(entry.resolve())
                folders.append(entry)


def _stays(job: Job, path: Path) -> bool:
    return path.resolve().is_relative_to(job.checkout)


def _plugins(settings: Settings) -> Iterator[Path]:
    """The newest installed copy of each plugin that is on."""
    if table(settings.config, "features").get("plugins") is False:
        return
    for key in table(settings.config, "plugins"):
        name, _, marketplace = key.rpartition("@")
        versions = _entries(settings.folder / "plugins/cache" / marketplace / name)
        if name and versions and table(settings.config, "plugins", key).get("enabled", True):
            yield max(versions, key=_age)


def _age(version: Path) -> tuple[bool, list[str]]:
    return version.name == "local", [part.zfill(20) for part in version.name.split(".")]


def _skills_of(plugin: Path) -> list[Path]:
    listed = _manifest(plugin).get("skills", "skills")
    folders = [plugin / name for name in texts(listed if isinstance(listed, list) else [listed])]
    return [f for f in folders if f.is_dir() and f.resolve().is_relative_to(plugin.resolve())]


def _manifest(plugin: Path) -> Json:
    try:
        return table(parse_json(next(filter(None, (read_text(plugin / m) for m in _MANIFESTS)))))
    except (ValueError, StopIteration):
        return {}
