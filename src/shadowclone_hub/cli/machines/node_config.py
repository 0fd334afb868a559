"""The file of `link --config`. All of it is checked before any of it is applied."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import attrs

from shadowclone_hub.agents.kind import BUILT_IN, Agent, Mode, Wire
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.base.urls import parse_hub_url
from shadowclone_hub.cli.hub.config import NODE_KEYS, parse_setting
from shadowclone_hub.cli.machines.config_tables import Table, at, read_toml
from shadowclone_hub.cli.work.agent import with_command
from shadowclone_hub.cli.work.first_add import FINDABLE
from shadowclone_hub.cli.work.grants import parse_grants
from shadowclone_hub.cli.work.remembered import with_remembered
from shadowclone_hub.cli.work.repo_options import is_a_name
from shadowclone_hub.client.pool_joining import SECRET_VARIABLE
from shadowclone_hub.clones.registry import Repository

T = TypeVar("T")

_KEYS = ("hub", "name", "settings", "agents", "repositories")
_GRANTS = ("env", "readable", "writable", "allow_hosts", "ports")
# `--json` also prints what a machine has found out, which each machine finds out for itself.
_AGENT_KEYS = (*attrs.fields_dict(Agent), "installed")
_REPOSITORY_FIELDS = attrs.fields_dict(Repository)
_NO_OPTIONS = ("name", "path", "url", "folder", "landmark")


@attrs.frozen
class RepositoryEntry:
    """One of the `[[repositories]]`, as `add_repository` takes it."""

    source: str = attrs.field(repr=False)  # a URL may hold a password
    name: str | None
    changes: dict[str, Any]


@attrs.frozen
class NodeConfig:
    """All that a config file says."""

    hub: str | None
    name: str | None
    settings: dict[str, object]
    agents: list[Agent]
    repositories: list[RepositoryEntry]


def read_config(file: Path) -> NodeConfig:
    """Parse a config, or raise an `OwnerError` that names the key at fault."""
    table = Table(read_toml(file), _KEYS)
    name = table.text("name").lower()
    if name and not NODE_NAME.fullmatch(name):
        raise OwnerError(f"name cannot be {one_line(name)}. Give {NODE_NAME_RULE}.")
    hub = table.text("hub")
    with at("hub"):
        hub = hub and parse_hub_url(hub)
    with at("[settings]"):
        settings = _settings(Table(table.value("settings", {}), NODE_KEYS))
    agents = _each(table, "agents", _agent)
    _require_distinct("agents", (agent.name for agent in agents))
    repositories = _each(table, "repositories", lambda each: _repository(each, file.parent))
    _require_distinct("repositories", (each.name for each in repositories))
    _require_distinct("repositories", (each.source for each in repositories))
    added = [agent for agent in agents if agent not in BUILT_IN]
    return NodeConfig(hub or None, name or None, settings, added, repositories)


def _each(table: Table, key: str, parse: Callable[[object], T]) -> list[T]:
    parsed = []
    for number, entry in enumerate(table.entries(key), 1):
        with at(f"[[{key}]] number {number}"):
            parsed.append(parse(entry))
    return parsed


def _require_distinct(key: str, names: Iterable[str | None]) -> None:
    numbers: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        if name and (first := numbers.setdefault(name, number)) != number:
            raise OwnerError(f"[[{key}]] number {number} repeats number {first}. Take one out.")


def _settings(table: Table) -> dict[str, object]:
    return {key: parse_setting(key, str(table.value(key))) for key in table}


def _agent(entry: object) -> Agent:
    table = Table(entry, _AGENT_KEYS)
    name = table.text("name").lower()
    if not NODE_NAME.fullmatch(name):
        raise OwnerError(f"name cannot be {one_line(name) or 'empty'}. Give {NODE_NAME_RULE}.")
    grants = _grants(table)
    command = table.words("command")
    wire = table.text("wire").lower()
    if built_in := next((agent for agent in BUILT_IN if agent.name == name), None):
        is_usual = command in ((), built_in.command) and wire in ("", built_in.wire)
        if any(grants.values()) or not is_usual:
            raise OwnerError(
                f"{name} is built in, and takes no options. Give them to a repository."
            )
        return built_in
    if wire not in ("", Wire.ACP):
        raise OwnerError(f"wire cannot be {one_line(wire)}. An added agent speaks {Wire.ACP}.")
    if not (command and trimmed(command[0])):
        raise OwnerError('command is missing. Give one such as ["opencode", "acp"].')
    with at("command"):
        words = (trimmed(command[0]), *command[1:])
        return with_command(Agent(name=name, command=(), **grants), words)


def _repository(entry: object, beside: Path) -> RepositoryEntry:
    table = Table(entry, _REPOSITORY_FIELDS)
    name = table.text("name") or None
    changes = _grants(table)
    for key in table:
        if key not in (*_NO_OPTIONS, *_GRANTS):
            changes[key] = _option(table, key)
    if "mode" in changes:
        changes.setdefault("mode_chosen", True)
    if "found" in changes:
        changes["found"] = tuple(key for key in changes["found"] if changes.get(key))
    return RepositoryEntry(_source(table, name, beside), name, changes)


def _source(table: Table, name: str | None, beside: Path) -> str:
    """Return its URL, or else its folder. `repo list` prints both for a URL's copy."""
    folder = PurePosixPath(table.text("folder"))
    if url := table.text("url"):
        if folder.parts:
            raise OwnerError("folder works only with a path. Take it out, or give no url.")
        return url
    if not table.text("path"):
        raise OwnerError("It needs a path or a url.")
    if folder.is_absolute() or ".." in folder.parts:
        raise OwnerError("folder must be inside the path, such as apps/web.")
    if folder.parts and name is None:
        raise OwnerError("With a folder it needs a name.")
    return str(beside.absolute() / os.path.expanduser(table.text("path")) / folder)  # noqa: PTH111


def _option(table: Table, key: str) -> object:
    """Parse the value for one field of a `Repository`."""
    kind = _REPOSITORY_FIELDS[key].type
    if kind in (bool, bool | None):
        return table.flag(key)
    if key == "mode":
        mode = table.text(key).lower()
        if mode not in tuple(Mode):
            raise OwnerError(f"mode cannot be {one_line(mode)}. The modes: {choices(Mode)}.")
        return Mode(mode)
    if key in ("agent", "fallback"):
        return table.text(key).lower() or None
    if kind == str | None:
        return table.text(key) or None
    words = tuple(dict.fromkeys(filter(None, map(trimmed, table.words(key)))))
    with at(key):
        return _list(key, words)


def _list(key: str, words: tuple[str, ...]) -> tuple[str, ...]:
    if key == "mcp" and not all(map(is_a_name, words)):
        raise OwnerError("Give servers' names, as your agent's `mcp list` shows them.")
    if key == "found" and not set(words) <= set(FINDABLE):
        raise OwnerError(f"It may hold only {choices(FINDABLE)}.")
    if key == "remembered_hosts":
        blank = Repository(name="", path="", mode=Mode.SANDBOXED)
        options = {"remember_host": words, "remember_command": (), "forget": ()}
        return with_remembered(blank, options).remembered_hosts
    return words


def _grants(table: Table) -> dict[str, Any]:
    grants: dict[str, Any] = {}
    for key in filter(table.__contains__, _GRANTS):
        words = table.words(key)
        with at(key):
            grants |= parse_grants({key: words or ("",)})
    if SECRET_VARIABLE in grants.get("env", ()):
        raise OwnerError(f"env: No clone may have {SECRET_VARIABLE}. Take it out.")
    return grants
