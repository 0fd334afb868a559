"""Copies the owner's skills, commands, subagents and plugins, without their programs."""

import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from shadowclone_hub.agents.claude.configuration import ClaudeConfiguration, read_json, write_json
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, tables
from shadowclone_hub.agents.taint import taint_of
from shadowclone_hub.base.programs import run
from shadowclone_hub.base.text import choices
from shadowclone_hub.sandbox import OwnSandbox

# What the model may use, in ~/.claude and in a project's .claude.
ABILITIES = ("skills", "commands", "agents", "output-styles")
# A folder with a manifest is a plugin, whose servers would start.
_MANIFEST = ".claude-plugin"
_NEVER_COPIED = (_MANIFEST, ".git")
_SYMLINKED = ("node_modules", ".venv")  # too large to copy for each turn
_PLUGIN_PROGRAMS = ("hooks", "monitors", "bin", ".mcp.json", ".lsp.json", "settings.json")
_PLUGIN_FIELDS = ("version", "description", "skills", "commands", "agents", "outputStyles")
_PROGRAM_FIELDS = {"hooks", "mcpServers", "lspServers", "monitors"}


@attrs.define
class ClaudeSkills:
    """Copies them into the agent's folder, and notes what it leaves out."""

    request: LaunchRequest
    configuration: ClaudeConfiguration
    plugins: list[Path] = attrs.field(factory=list, init=False)
    # The owner's folders that are not copied, which a sandbox has to show.
    libraries: set[Path] = attrs.field(factory=set, init=False)
    left_out: list[str] = attrs.field(factory=list, init=False)

    def add(self, project: Path) -> None:
        """Copy the user's, the project's and the plugins'. `project` stands for the checkout."""
        request = self.request
        for name in ABILITIES:
            self.copy(self.configuration.folder / name, request.private / name)
        for level in request.levels:
            for name in ABILITIES:
                part = level / ".claude" / name
                self.copy(request.project / part, project / part)
        self._name_skills_that_are_plugins()
        self._add_plugins()

    def copy(
        self, source: Path, copy: Path, skip: Sequence[str] = (), above: Sequence[Path] = ()
    ) -> None:
        """Copy a file or a folder of the owner's, unless a clone could have written it.

        It follows symlinks, as people link their skills in, but never in a circle.
        """
        if words := taint_of(self.request, source):
            self.left_out.append(f"It lacks {source}, {words}")
            return
        real = Path(os.path.realpath(source))
        try:
            if real.is_file():
                shutil.copy(real, copy)
            elif real.is_dir() and source.name in _SYMLINKED:
                copy.symlink_to(real)
                self.libraries.add(real)
            elif real.is_dir() and real not in above:
                copy.mkdir(parents=True, exist_ok=True)
                for name in {part.name for part in real.iterdir()} - {*_NEVER_COPIED, *skip}:
                    self.copy(source / name, copy / name, above=(*above, real))
        except PermissionError:
            self.left_out.append(f"{source} is left out, as it cannot be read.")

    def _name_skills_that_are_plugins(self) -> None:
        folders = [self.configuration.folder]
        folders += [self.request.project / level / ".claude" for level in self.request.levels]
        manifests = [file for folder in folders for file in folder.glob(f"skills/*/{_MANIFEST}")]
        if names := [manifest.parent.name for manifest in manifests]:
            self.left_out.append(f"These load as plain skills, not plugins: {choices(names)}.")

    def _add_plugins(self) -> None:
        with_programs = []
        for number, (name, source, manifest) in enumerate(self._enabled_plugins()):
            copy = self.request.private / "copied-plugins" / str(number)
            self.copy(source, copy, skip=_PLUGIN_PROGRAMS)
            fields = {key: manifest[key] for key in _PLUGIN_FIELDS if key in manifest}
            write_json(
                copy / _MANIFEST / "plugin.json", fields | {"name": manifest.get("name", name)}
            )
            self.plugins.append(copy)
            has_files = any((source / part).exists() for part in _PLUGIN_PROGRAMS)
            if has_files or manifest.keys() & _PROGRAM_FIELDS:
                with_programs.append(name)
        if with_programs:
            self.left_out.append(f"These plugins' programs are left out: {choices(with_programs)}.")

    def _enabled_plugins(self) -> Iterator[tuple[str, Path, Json]]:
        """Yield the name, folder and manifest of each plugin that is on and installed."""
        store = self.configuration.folder / "plugins"
        installed = table(read_json(store / "installed_plugins.json"), "plugins")
        markets = read_json(store / "known_marketplaces.json")
        here = [None, *(str(self.request.checkout / level) for level in self.request.levels)]
        for id, enabled in table(self.configuration.settings, "enabledPlugins").items():
            name, _, market = id.partition("@")
            if not enabled or market == "builtin":
                continue
            copies = installed.get(id)  # an older version lists just one
            sources = [
                Path(str(each.get("installPath")))
                for each in tables(copies if isinstance(copies, list) else [copies])
                if each.get("projectPath") in here
            ]
            if not (sources and sources[-1].is_dir()):
                self.left_out.append(f"The plugin {id} is left out, as it is not installed.")
                continue
            if words := taint_of(self.request, sources[-1]):
                self.left_out.append(f"It lacks the plugin in {sources[-1]}, {words}")
                continue
            manifest = read_json(sources[-1] / _MANIFEST / "plugin.json")
            location = table(markets, market).get("installLocation")
            if location and not manifest:
                listed = read_json(Path(str(location), _MANIFEST, "marketplace.json"))
                entries = tables(listed.get("plugins"))
                manifest = next((each for each in entries if each.get("name") == name), {})
            yield name, sources[-1], manifest


async def nested_skills(request: LaunchRequest) -> list[str]:
    """Say which skills in folders below the clone's are left out, if any.

    In a local session they load once the agent works there. A clone could have written them.
    """
    policy = request.policy
    pattern = f":(glob){glob.escape(policy.folder) or '.'}/*/**/.claude/skills/**"
    listed = await run(OwnSandbox(policy).command(["git", "ls-files", "-z", pattern]), seconds=60)
    names = os.fsdecode(listed.output("git ls-files")).split("\0")
    folders = {name.partition("/.claude/")[0] for name in names if name}
    sentence = (
        f"The skills in {choices(folders)} are left out. A clone has those of its own folder and "
        "its parents, so register such a folder with `repo add`."
    )
    return [sentence] if folders else []
