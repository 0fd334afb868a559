"""What `link --config` does before it links: it applies the file, and joins if it must.

The home remembers what the file set. So what is taken out of the file is undone at the next start,
and what was set by hand or by an answer stays.
"""

import json
import os
from pathlib import Path
from typing import Any

import attrs
import trio

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.data import Malformed, converter, structure_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import NodeSettings, Settings, name_from_host
from shadowclone_hub.base.text import trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.machines.config_tables import at
from shadowclone_hub.cli.machines.node_config import NodeConfig, RepositoryEntry, read_config
from shadowclone_hub.cli.machines.taken import refuse_if_taken
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.cli.work.adding import add_repository
from shadowclone_hub.cli.work.first_add import not_given
from shadowclone_hub.cli.work.typed import typed_url
from shadowclone_hub.client.pool_joining import SECRET_VARIABLE, is_forgotten, join_pool
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.link.link_file import Membership, read_link_file, write_link_file
from shadowclone_hub.sandbox import why_unavailable
from shadowclone_hub.wiring import take_link_lock, upgrade_home


@attrs.frozen
class _AppliedRepository:
    name: str
    keys: tuple[str, ...]
    # Looked for at each start, since a later image may have the tools that they need.
    unfound: tuple[str, ...] = ()


@attrs.define
class _Applied:
    """What the config has set on this home."""

    settings: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    repositories: dict[str, _AppliedRepository] = attrs.Factory(dict)  # by source

    @staticmethod
    def file() -> Path:
        return resources.home().applied_file

    @classmethod
    def read(cls) -> "_Applied":
        try:
            return structure_json(cls.file().read_bytes(), cls)
        except FileNotFoundError:
            return cls()
        except Malformed:
            warn(f"{cls.file()} is damaged, so what has left the config since is not undone.")
            return cls()

    def save(self) -> None:
        text = json.dumps(converter.unstructure(self))
        if not (self.file().exists() and self.file().read_bytes() == text.encode()):
            write_private(self.file(), text)


def apply_and_join(file: Path) -> None:
    """Make this home what the file says, and a node of its hub. It may wait for that hub."""
    home = resources.home()
    home.create()
    secret = Secret(trimmed(os.environ.get(SECRET_VARIABLE, "")))
    membership = read_link_file(home)
    with at(file):
        config = read_config(file)
        _require_agreement(config, membership, secret)
    is_member = membership is None or membership.pool is not None
    if membership is None:
        refuse_if_taken()
    if is_member and (obstacle := trio.run(why_unavailable, os.environ)):
        raise OwnerError(f"A pool's member runs only sandboxed clones. {obstacle}")
    upgrade_home(home, say)
    with take_link_lock(home):
        with at(file):
            _apply(_confined(config) if is_member else config)
        if membership is None:
            assert config.hub
            _join(config.hub, secret, config.name or name_from_host())
        elif is_member and secret.reveal() and trio.run(is_forgotten, membership):
            say("The hub no longer knows this member, so it joins as a new node.")
            _join(membership.url, secret, membership.name)


def _require_agreement(config: NodeConfig, membership: Membership | None, secret: Secret) -> None:
    """Refuse a config with which this machine cannot join, or that it has joined otherwise than."""
    if membership:
        for key, wanted, joined in (
            ("hub", config.hub, membership.url),
            ("name", config.name, membership.name),
        ):
            if wanted not in (None, joined):
                raise OwnerError(
                    f"{key} is {wanted}, but this machine has joined with {joined}. Correct it, "
                    "or run `shadowclone-hub leave` first."
                )
    elif config.hub is None:
        raise OwnerError('hub is missing. Give its address, as in hub = "https://hub.example.com".')
    elif not secret.reveal():
        raise OwnerError(
            f"This machine has not joined, and {SECRET_VARIABLE} is not set. Get a secret with "
            "`shadowclone-hub pair --pool NAME` on the hub's machine, or first run `join` here."
        )


def _confined(config: NodeConfig) -> NodeConfig:
    """Give each repository the one mode that a member has, or refuse another."""
    repositories = []
    for number, entry in enumerate(config.repositories, 1):
        if (mode := entry.changes.get("mode", Mode.SANDBOXED)) != Mode.SANDBOXED:
            raise OwnerError(
                f"[[repositories]] number {number}: mode cannot be {mode}. A pool's member has "
                f"only the mode {Mode.SANDBOXED}."
            )
        changes = entry.changes | {"mode": Mode.SANDBOXED, "mode_chosen": True}
        repositories.append(attrs.evolve(entry, changes=changes))
    return attrs.evolve(config, repositories=repositories)


def _join(hub: str, secret: Secret, name: str) -> None:
    membership = join_pool(hub, secret, name, warn)
    # The name first, since a start that finds the link file does not come here again.
    resources.node_settings().change(name=name)
    write_link_file(resources.home(), membership)
    say(f"Joined {hub} as {name}, in the pool {membership.pool}.")


def _apply(config: NodeConfig) -> None:
    applied = _Applied.read()
    registry = resources.registry()
    agents = tuple(agent.name for agent in config.agents)
    with registry.db.transaction():
        defaults = {key: getattr(NodeSettings(), key) for key in applied.settings}
        Settings(registry.db, NodeSettings).change(**defaults | config.settings)
        for agent in registry.agents():
            if agent.name in applied.agents and agent.name not in agents:
                registry.remove_agent(agent)
                say(f"Removed the agent {agent.name}, which has left the config.")
        for agent in config.agents:
            registry.save_agent(agent)
    applied.settings = tuple(config.settings)
    applied.agents = agents
    applied.save()
    _apply_repositories(config.repositories, applied)


def _apply_repositories(entries: list[RepositoryEntry], applied: _Applied) -> None:
    registry = resources.registry()
    sources = []
    for number, entry in enumerate(entries, 1):
        with at(f"[[repositories]] number {number}"):
            url = typed_url(entry.source)
        sources.append(url.text if url else entry.source)  # which has no password
    # First, since its name may be wanted for another.
    for source in applied.repositories.keys() - set(sources):
        name = applied.repositories.pop(source).name
        for repository in registry.repositories():
            if repository.name == name:
                registry.remove_repository(repository)
                say(f"Removed {name}, which has left the config. Its branches stay.")
    applied.save()
    for number, (source, entry) in enumerate(zip(sources, entries, strict=True), 1):
        earlier = applied.repositories.get(source)
        changes = _defaults_of(earlier.keys if earlier else ()) | entry.changes
        wanted = [option for option in not_given(changes) if earlier and option in earlier.unfound]
        known = {repository.name for repository in registry.repositories()}
        with at(f"[[repositories]] number {number}"):
            added = add_repository(entry.source, changes, name=entry.name, unfound=wanted)
        if "found" in entry.changes:  # which `add_repository` takes from all that is given
            found = tuple(dict.fromkeys((*added.found, *entry.changes["found"])))
            if added.mode == Mode.SANDBOXED:
                registry.save_repository(attrs.evolve(added, found=found))
        if added.name not in known:
            wanted = not_given(changes)
        unfound = tuple(option for option in wanted if getattr(added, option) is None)
        applied.repositories[source] = _AppliedRepository(added.name, tuple(entry.changes), unfound)
        applied.save()


def _defaults_of(keys: tuple[str, ...]) -> dict[str, Any]:
    """Return what these options of a repository are if nobody has set them."""
    blank = Repository(name="", path="", mode=Mode.SANDBOXED, mode_chosen=False)
    return {key: getattr(blank, key) for key in keys}
