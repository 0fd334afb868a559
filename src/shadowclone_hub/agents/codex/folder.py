"""The clone's own CODEX_HOME: all of the owner's set-up, but for a short list."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import tomli_w
import trio

from shadowclone_hub.agents.codex import permissions
from shadowclone_hub.agents.codex.instructions import instructions, read_project_file
from shadowclone_hub.agents.codex.settings import (
    FILE_KEYS,
    CodexSettings,
    below_checkout,
    in_workspace,
    merged,
    provider_of,
    read_text,
    read_toml,
    with_absolute_paths,
)
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.keys import holds_a_secret
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, tables, texts, without
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.text import choices, decode
from shadowclone_hub.base.trees import remove_tree

_PROGRAMS = {
    "hooks": "Hooks.",
    "notify": "The `notify` program.",
    "apps": "Connectors.",
    "plugins": "Plugins' programs, servers and connectors. Their skills are there.",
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
_REBUILT = ("rules", "agents", "memories", "files")
_MOST_FILE_BYTES = 16 * 1024 * 1024  # of a file in the workspace, which a clone can fill


@attrs.define
class CodexFolder:
    job: LaunchRequest
    settings: CodexSettings
    keys: Sequence[str] = attrs.field(repr=False)  # the model's
    left_out: list[str] = attrs.Factory(list)
    _files: int = 0

    async def fill(self, config: Json, ours: Json) -> None:
        """`ours` goes over the owner's `config`. Nothing of an earlier turn's set-up stays."""
        private, policy = self.job.private, self.job.command_sandbox.policy
        await trio.to_thread.run_sync(self._copy_folders)
        self.left_out += self._lacking(config)
        await self._carry_roles()
        # Codex trusts a folder that has no entry, and would run what the settings there name.
        folders = [policy.workspace / step for step in self.job.levels] + [policy.start.resolve()]
        projects = {str(folder): {"trust_level": "untrusted"} for folder in folders}
        carried = merged(_DEFAULTS, await self._carried(config))
        carried |= ours | {"projects": projects, "check_for_update_on_startup": False}
        write_private(private / "config.toml", tomli_w.dumps(self._with_environment(carried)))
        (private / "AGENTS.override.md").unlink(missing_ok=True)
        write_private(private / "AGENTS.md", await instructions(self.job, self.settings))

    def _copy_folders(self) -> None:
        private = self.job.private
        for name in _REBUILT:
            remove_tree(private / name)
            (private / name).mkdir()
        for number, layer in enumerate(self.settings.layers):
            for file in sorted(layer.glob("rules/*.rules")):
                refuse_tainted(self.job, [file])
                write_private(private / f"rules/{number}-{file.name}", read_text(file) or "")
        memories = self.settings.folder / "memories"
        if table(self.settings.config, "features").get("memories") and memories.is_dir():
            ignored = shutil.ignore_patterns(".git")
            shutil.copytree(memories, private / "memories", True, ignored, dirs_exist_ok=True)

    def _lacking(self, config: Json) -> Iterator[str]:
        layers, job = self.settings.layers, self.job
        present = {key for key in _PROGRAMS if config.get(key)}
        present |= {"hooks" for layer in layers if (layer / "hooks.json").exists()}
        yield from (sentence for key, sentence in _PROGRAMS.items() if key in present)
        if shared := [key for key in _SHARED_STATE if key in config]:
            yield f"{choices(shared)}: a clone keeps its state in its own folder."
        if (self.settings.folder / "environments.toml").exists():
            yield "The environments of environments.toml: a clone's commands run on this machine."
        projects = [job.project / step / ".codex" for step in job.levels]
        if self.settings.trust == "untrusted":
            yield "The project's AGENTS.md and .codex: Codex is told not to trust the checkout."
        elif any(folder.is_dir() and folder not in layers for folder in projects):
            yield f"The project's .codex: run `codex` in {job.checkout} once, and trust it."

    async def _carry_roles(self) -> None:
        """A subagent's file holds settings too, and a project's replaces the owner's namesake."""
        declared = [role.get("config_file") for role in tables(self.settings.config.get("agents"))]
        roles: dict[str, Json] = {}
        for layer in self.settings.layers:
            for file in sorted(layer.glob("agents/**/*.toml")):
                at_the_desk = self._at_the_desk(file)
                if str(at_the_desk) not in declared and (role := await self._role(at_the_desk)):
                    roles[str(role.get("name", file.stem))] = role
        for number, role in enumerate(roles.values()):
            write_private(self.job.private / f"agents/{number}.toml", tomli_w.dumps(role))

    async def _role(self, file: Path) -> Json | None:
        rest = below_checkout(self.job, file)
        trusted = file if rest is None else self.job.project / rest
        try:
            refuse_tainted(self.job, [trusted])
            if not trusted.is_file():
                raise OwnerError("it is missing, or in the checkout but outside .codex.")
            role = with_absolute_paths(read_toml(trusted), file.parent, self.job.environ)
            if dropped := [k for k in ("mcp_servers", *_PROGRAMS, *permissions.KEYS) if k in role]:
                self.left_out.append(f"The {', '.join(dropped)} of the subagent in {file}.")
            usual = provider_of(self.settings.config)[0]
            if role.get("model_provider", usual) != usual:
                self.left_out.append(f"The provider and model of the subagent in {file}.")
                role = without(role, "model")
            return await self._carried(without(role, "agents", "model_provider", "model_providers"))
        except OwnerError as error:
            self.left_out.append(f"The subagent in {file}: {error}")
            return None

    def _at_the_desk(self, file: Path) -> Path:
        project = self.job.project
        return self.job.checkout / file.relative_to(project) if project in file.parents else file

    async def _carried(self, config: Json) -> Json:
        off = dict.fromkeys(_FEATURES_OFF, False)
        features = table(config, "features")
        # Codex warns about these old names, so they are set only if the owner uses them.
        off = without(off, *({"codex_hooks", "connectors"} - set(features)))
        config = merged(without(config, *_DROPPED), {"features": off})
        if not self.job.command_sandbox.policy.confined:  # for ours, which is then the only one
            config["features"] = without(config["features"], "codex_hooks") | {"hooks": True}
        if features.get("memories"):  # the copy is thrown away
            config = merged(config, {"memories": {"generate_memories": False}})
        if self.job.command_sandbox.policy.confined:
            config = self._without_the_key(config)
            # A login shell would lose the shop's PATH, and the shop has a proxy of its own.
            command_sandbox = {"shell_snapshot": False, "network_proxy": False}
            config = merged(config, {"features": command_sandbox, "allow_login_shell": False})
        for key in FILE_KEYS:
            if isinstance(config.get(key), str):
                config[key] = self._keep(await self._read(key, Path(config[key])))
        for name, role in table(config, "agents").items():
            if isinstance(file := table(role).get("config_file"), str):
                carried = await self._role(Path(file))
                kept = (
                    {"config_file": self._keep(tomli_w.dumps(carried), ".toml")} if carried else {}
                )
                config["agents"] = config["agents"] | {name: without(role, "config_file") | kept}
        if listed := tables(table(config, "skills").get("config")):
            by_path = (skill for skill in listed if isinstance(skill.get("path"), str))
            moved = [skill | {"path": in_workspace(self.job, skill["path"])} for skill in by_path]
            config = merged(config, {"skills": {"config": listed + moved}})
        return config

    def _without_the_key(self, config: Json) -> Json:
        """Of the variables that the settings give to every command."""
        rules = table(config, "shell_environment_policy")
        given = table(rules, "set")
        if not (
            names := [n for n, value in given.items() if holds_a_secret(str(value), self.keys)]
        ):
            return config
        self.left_out.append(f"Variables for commands that hold the model's key: {choices(names)}.")
        return config | {"shell_environment_policy": rules | {"set": without(given, *names)}}

    async def _read(self, key: str, file: Path) -> str:
        rest = below_checkout(self.job, file)
        if rest is None or (self.job.project / rest).is_file():
            trusted = file if rest is None else self.job.project / rest
            refuse_tainted(self.job, [trusted])
            text = read_text(trusted)
        else:
            data = await read_project_file(self.job, rest, _MOST_FILE_BYTES + 1)
            if data and len(data) > _MOST_FILE_BYTES:
                raise OwnerError(
                    f"Codex's {key} names {file}, which is over {_MOST_FILE_BYTES:,} bytes in "
                    f"the workspace. Shorten it, or move it into {self.settings.folder}."
                )
            text = None if data is None else decode(data)
        if text is None:
            raise OwnerError(
                f"Codex's {key} names {file}, which a clone cannot find. Fix the setting, or move "
                f"the file into {self.settings.folder} or the project's .codex."
            )
        return text

    def _keep(self, text: str, suffix: str = "") -> str:
        self._files += 1
        path = self.job.private / "files" / f"{self._files}{suffix}"
        write_private(path, text)
        return str(path)

    def _with_environment(self, config: Json) -> Json:
        """No filter of the owner's may remove the mark by which a clone's processes are found."""
        policy, rules = self.job.command_sandbox.policy, table(config, "shell_environment_policy")
        rules = merged(rules, {"set": dict(policy.tag)})
        if policy.confined and (rules.get("inherit", "all") != "all" or rules.get("include_only")):
            self.left_out.append("`inherit` and `include_only`: the sandbox chooses the variables.")
            rules = without(rules, "inherit", "include_only")
        elif only := texts(rules.get("include_only")):
            rules["include_only"] = [*only, *policy.tag]
        return config | {"shell_environment_policy": rules}
