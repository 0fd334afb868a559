"""Turns the owner's settings into a clone's: all of them but a short list."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import tomli_w

from shadowclone_hub.agents.codex import permissions
from shadowclone_hub.agents.codex.configuration import (
    FILE_KEYS,
    CodexConfiguration,
    below_checkout,
    in_workspace,
    merged,
    provider_of,
    read_toml,
    with_absolute_paths,
)
from shadowclone_hub.agents.codex.instructions import read_project_file
from shadowclone_hub.agents.configuration import read_text
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.login import holds_a_secret
from shadowclone_hub.agents.shapes import table, tables, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.text import choices, decode

_PROGRAMS = {
    "hooks": "Hooks are left out.",
    "notify": "The `notify` program is left out.",
    "apps": "Connectors are left out.",
    "plugins": "Plugins' programs, servers and connectors are left out, but not their skills.",
}
# With these, a clone would share the owner's state, and `codex queue` could message it.
_SHARED_STATE = ("sqlite_home", "log_dir", "experimental_thread_store")
_DROPPED = (
    *_PROGRAMS,
    *permissions.KEYS,
    *("mcp_servers", "marketplaces", "projects"),
    *_SHARED_STATE,
)
_FEATURES_OFF = (
    *("hooks", "codex_hooks", "apps", "connectors", "plugins", "daemon_auto_start"),
    "skill_mcp_dependency_install",  # a skill in the workspace could add a server
    "config_tools",  # the model could change these settings
    "unbounded_connection_retries",
    "local_thread_store_compression",  # conversations are moved as plain files
)
_DEFAULTS = {
    "features": {"default_mode_request_user_input": True},
    "tools": {"update_plan": {"enabled": True}},
    "suppress_unstable_features_warning": True,
}
_MOST_FILE_BYTES = 16 * 1024 * 1024  # of a file in the workspace, which a clone can fill


@attrs.define
class CodexSettings:
    """Writes a clone's config.toml, its subagents' files, and copies of the files they name."""

    request: LaunchRequest
    configuration: CodexConfiguration
    keys: Sequence[str] = attrs.field(repr=False)  # the model's
    left_out: list[str] = attrs.field(factory=list, init=False)
    _files: int = attrs.field(default=0, init=False)

    async def write(self, config: Json, ours: Json) -> None:
        """Write them all. `ours` goes over the owner's `config`."""
        policy = self.request.policy
        self.left_out += self._lacking(config)
        await self._carry_roles()
        # Codex trusts a folder that has no entry, and would run what the settings there name.
        folders = [policy.workspace / level for level in self.request.levels]
        folders.append(policy.start.resolve())
        projects = {str(folder): {"trust_level": "untrusted"} for folder in folders}
        carried = merged(_DEFAULTS, await self._carried(config))
        carried |= ours | {"projects": projects, "check_for_update_on_startup": False}
        text = tomli_w.dumps(self._with_environment(carried))
        write_private(self.request.private / "config.toml", text)

    def _lacking(self, config: Json) -> Iterator[str]:
        """Yield a sentence for each part of the owner's configuration that no clone gets."""
        layers = self.configuration.layers
        request = self.request
        present = {key for key in _PROGRAMS if config.get(key)}
        present |= {"hooks" for layer in layers if (layer / "hooks.json").exists()}
        yield from (sentence for key, sentence in _PROGRAMS.items() if key in present)
        if shared := [key for key in _SHARED_STATE if key in config]:
            yield f"A clone keeps its state in its own folder, so it leaves out {choices(shared)}."
        if (self.configuration.folder / "environments.toml").exists():
            yield "environments.toml is left out: a clone's commands run on this machine."
        projects = [request.project / level / ".codex" for level in request.levels]
        if self.configuration.trust == "untrusted":
            yield "The project's AGENTS.md and .codex are left out: Codex is told not to trust it."
        elif any(folder.is_dir() and folder not in layers for folder in projects):
            yield (
                f"The project's .codex is left out. To use it, run `codex` in {request.checkout} "
                "once, and trust the folder."
            )

    async def _carry_roles(self) -> None:
        """Copy the subagents' files. A project's replaces the owner's of the same name."""
        declared = [
            role.get("config_file") for role in tables(self.configuration.config.get("agents"))
        ]
        roles: dict[str, Json] = {}
        for layer in self.configuration.layers:
            for file in sorted(layer.glob("agents/**/*.toml")):
                original = self._in_checkout(file)
                if str(original) in declared:
                    continue
                if role := await self._role(original):
                    roles[str(role.get("name", file.stem))] = role
        for number, role in enumerate(roles.values()):
            write_private(self.request.private / f"agents/{number}.toml", tomli_w.dumps(role))

    async def _role(self, file: Path) -> Json | None:
        """Make a clone's copy of one subagent's settings. None if it is left out."""
        rest = below_checkout(self.request, file)
        trusted = file if rest is None else self.request.project / rest
        try:
            refuse_tainted(self.request, [trusted])
            if not trusted.is_file():
                raise OwnerError("it is missing, or in the checkout but outside .codex.")
            role = with_absolute_paths(read_toml(trusted), file.parent, self.request.environ)
            if dropped := [k for k in ("mcp_servers", *_PROGRAMS, *permissions.KEYS) if k in role]:
                self.left_out.append(f"The subagent in {file} goes without its {choices(dropped)}.")
            usual = provider_of(self.configuration.config)[0]
            if role.get("model_provider", usual) != usual:
                self.left_out.append(f"The subagent in {file} goes without its provider and model.")
                role = without(role, "model")
            return await self._carried(without(role, "agents", "model_provider", "model_providers"))
        except OwnerError as error:
            self.left_out.append(f"The subagent in {file} is left out: {error}")
            return None

    def _in_checkout(self, file: Path) -> Path:
        """Return the path of the owner's file of which this may be our trusted copy."""
        project = self.request.project
        return (
            self.request.checkout / file.relative_to(project) if project in file.parents else file
        )

    async def _carried(self, config: Json) -> Json:
        """Make a clone's copy of settings, which names our copies of the owner's files."""
        off = dict.fromkeys(_FEATURES_OFF, False)
        features = table(config, "features")
        # Codex warns about these old names, so they are set only if the owner uses them.
        off = without(off, *({"codex_hooks", "connectors"} - set(features)))
        config = merged(without(config, *_DROPPED), {"features": off})
        if not self.request.confined:  # for ours, which is then the only one
            config["features"] = without(config["features"], "codex_hooks") | {"hooks": True}
        if features.get("memories"):  # the copy is thrown away
            config = merged(config, {"memories": {"generate_memories": False}})
        if self.request.confined:
            config = self._without_the_key(config)
            # The command sandbox has its own proxy, and a PATH that a login shell would lose.
            unwanted = {"shell_snapshot": False, "network_proxy": False}
            config = merged(config, {"features": unwanted, "allow_login_shell": False})
        for key in FILE_KEYS:
            if isinstance(config.get(key), str):
                config[key] = self._keep(await self._read(key, Path(config[key])))
        for name, role in table(config, "agents").items():
            file = table(role).get("config_file")
            if isinstance(file, str):
                declared = without(role, "config_file")
                if carried := await self._role(Path(file)):
                    declared["config_file"] = self._keep(tomli_w.dumps(carried), ".toml")
                config["agents"] = config["agents"] | {name: declared}
        if listed := tables(table(config, "skills").get("config")):
            by_path = (skill for skill in listed if isinstance(skill.get("path"), str))
            moved = [
                skill | {"path": in_workspace(self.request, skill["path"])} for skill in by_path
            ]
            config = merged(config, {"skills": {"config": listed + moved}})
        return config

    def _without_the_key(self, config: Json) -> Json:
        """Take the model's key out of the variables that the settings give to every command."""
        rules = table(config, "shell_environment_policy")
        given = table(rules, "set")
        names = [name for name, value in given.items() if holds_a_secret(str(value), self.keys)]
        if not names:
            return config
        self.left_out.append(
            f"Commands lack these variables, which hold the model's key: {choices(names)}."
        )
        return config | {"shell_environment_policy": rules | {"set": without(given, *names)}}

    async def _read(self, key: str, file: Path) -> str:
        """Read the file that the setting `key` names, or raise `OwnerError`."""
        rest = below_checkout(self.request, file)
        if rest is None or (self.request.project / rest).is_file():
            trusted = file if rest is None else self.request.project / rest
            refuse_tainted(self.request, [trusted])
            text = read_text(trusted)
        else:
            data = await read_project_file(self.request, rest, _MOST_FILE_BYTES + 1)
            if data and len(data) > _MOST_FILE_BYTES:
                raise OwnerError(
                    f"Codex's {key} names {file}, which is over {_MOST_FILE_BYTES:,} bytes in "
                    f"the workspace. Shorten it, or move it into {self.configuration.folder}."
                )
            text = None if data is None else decode(data)
        if text is None:
            raise OwnerError(
                f"Codex's {key} names {file}, which a clone cannot find. Fix the setting, or move "
                f"the file into {self.configuration.folder} or the project's .codex."
            )
        return text

    def _keep(self, text: str, suffix: str = "") -> str:
        """Put a text into a new file in the clone's folder, and return its path."""
        self._files += 1
        path = self.request.private / "files" / f"{self._files}{suffix}"
        write_private(path, text)
        return str(path)

    def _with_environment(self, config: Json) -> Json:
        """See that no filter of the owner's removes the process tag from a command's variables."""
        policy = self.request.policy
        rules = merged(table(config, "shell_environment_policy"), {"set": dict(policy.tag)})
        if policy.confined and (rules.get("inherit", "all") != "all" or rules.get("include_only")):
            self.left_out.append(
                "The sandbox chooses the variables, so it leaves out `inherit` and `include_only`."
            )
            rules = without(rules, "inherit", "include_only")
        elif only := texts(rules.get("include_only")):
            rules["include_only"] = [*only, *policy.tag]
        return config | {"shell_environment_policy": rules}
