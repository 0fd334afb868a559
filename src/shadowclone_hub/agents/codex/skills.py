"""The owner's skills, linked into the clone's folder and shown to its commands."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.agents.codex.settings import CodexSettings, read_text
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, texts
from shadowclone_hub.agents.taint import taint_of
from shadowclone_hub.base.data import parse_json
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.sandbox import Share

_BUILT_IN = ".system"  # Codex unpacks its own skills there
_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json")
_MOST_FOLDERS = 2000  # Codex looks no further for skills either


def link_skills(job: LaunchRequest, settings: CodexSettings) -> tuple[list[Share], list[str]]:
    """Gives what the links need, which Codex and its commands must see, and what is left out."""
    own, shared = (
        settings.folder / "skills",
        job.command_sandbox.policy.user_home / ".agents/skills",
    )
    plugins = list(_plugins(settings))
    skills = [entry for entry in _entries(own) if entry.name != _BUILT_IN]
    skills += [folder for plugin in plugins for folder in _skills_of(plugin)]
    confined = job.command_sandbox.policy.confined
    looked_at = [*skills, *_entries(shared)] if confined else skills
    tainted = {skill: words for skill in looked_at if (words := taint_of(job, skill))}
    skills = [skill for skill in skills if skill not in tainted]
    local = list(_from_the_checkout(job))
    folder = job.private / "skills"
    folder.mkdir(exist_ok=True)
    for entry in folder.iterdir():
        if entry.name != _BUILT_IN:
            remove_tree(entry)
    for number, skill in enumerate(skills + local):
        name = skill.name if skill.parent == own else f"{number}-{skill.name}"
        (folder / name).symlink_to(skill)
    left_out = [f"The skill {skill}, {words}" for skill, words in tainted.items()]
    shares = [*map(Share, plugins + local)]
    if confined:
        guarded = [settings.folder / "auth.json", job.command_sandbox.policy.hidden]
        guarded += [settings.folder.resolve(), *(path.resolve() for path in guarded)]
        shares += _with_links(job, [own, shared], guarded, left_out)
    return shares, left_out


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _from_the_checkout(job: LaunchRequest) -> Iterator[Path]:
    """Those that git ignores, and those that Codex does not look for through the shop."""
    policy = job.command_sandbox.policy
    for step in job.levels:
        for place, unseen in ((".agents/skills", False), (".codex/skills", policy.confined)):
            for skill in _entries(job.project / step / place):
                if unseen or not os.path.lexists(policy.workspace / step / place / skill.name):
                    yield skill


def _with_links(
    job: LaunchRequest, roots: list[Path], guarded: list[Path], left_out: list[str]
) -> Iterator[Share]:
    """The folders, and whatever their links lead to, unless that holds something `guarded`."""
    # Each is a path in the sandbox, the path on the host, and whether it needs a mount of its own.
    found, seen = deque((root, root, True) for root in roots), set[Path]()
    while found:
        place, path, is_mount = found.popleft()
        real = Path(os.path.realpath(path))
        if any(each.is_relative_to(real) for each in guarded) or not os.access(real, os.R_OK):
            continue
        if taint_of(job, path):
            continue
        in_checkout = real.is_relative_to(job.checkout)
        if place.is_relative_to(job.checkout) and not in_checkout:
            continue  # a link in the checkout may be a clone's
        if is_mount and not any(root in place.parents for root in roots):
            yield Share(place, real)
        if in_checkout or real in seen or not real.is_dir():
            continue
        if len(seen) == _MOST_FOLDERS:
            left_out.append(
                f"What links lead to in {real} and later folders: your skills have more than "
                f"{_MOST_FOLDERS:,} folders. Move some out, such as a node_modules."
            )
            return
        seen.add(real)
        for entry in _entries(real):
            if entry.is_symlink():
                found.append((Path(os.path.normpath(place / entry.readlink())), entry, True))
            elif entry.is_dir() and not entry.name.startswith("."):
                found.append((place / entry.name, entry, False))


def _plugins(settings: CodexSettings) -> Iterator[Path]:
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
