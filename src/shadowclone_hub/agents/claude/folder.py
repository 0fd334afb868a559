"""Fills the agent's own folder, for one launch, with the owner's instructions, skills and settings.

It is written afresh each time, so nothing that got into it lasts beyond a turn.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from shadowclone_hub.agents.claude import settings
from shadowclone_hub.agents.claude.configuration import (
    HELPERS,
    OwnersConfiguration,
    expanded,
    home,
    main_checkout,
    read_json,
)
from shadowclone_hub.agents.claude.conversations import project_folders
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, tables, without
from shadowclone_hub.agents.taint import refuse_tainted, taint_of
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.text import choices, read_text_file
from shadowclone_hub.base.trees import remove_tree

# What the model may use, in ~/.claude and in a project's .claude.
ABILITIES = ("skills", "commands", "agents", "output-styles")
INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_AFRESH = (
    *ABILITIES,
    "rules",
    "untracked",
    "plugins",
    "copied-plugins",
    "project",
    "shell-snapshots",
    "tmp",
)
# A folder with a manifest is a plugin, whose servers would start.
_MANIFEST = ".claude-plugin"
_NEVER_COPIED = (_MANIFEST, ".git")
_LINKED = ("node_modules", ".venv")  # too large to copy for each turn
_PLUGIN_PROGRAMS = ("hooks", "monitors", "bin", ".mcp.json", ".lsp.json", "settings.json")
_PLUGIN_FIELDS = ("version", "description", "skills", "commands", "agents", "outputStyles")
_IMPORT = re.compile(r"(?:^|(?<=\s))@((?:\\ |[^\s#])+)")
_IMPORT_DEPTH = 5  # Claude Code follows imports no further


@attrs.define
class ClaudeFolder:
    job: LaunchRequest
    configuration: OwnersConfiguration
    plugins: list[Path] = attrs.field(factory=list, init=False)
    added: set[Path] = attrs.field(factory=set, init=False)  # folders with more instructions
    # The owner's own files that it refers to, which a sandbox has to show.
    instructions: dict[Path, int] = attrs.field(factory=dict, init=False)  # how deeply imported
    libraries: set[Path] = attrs.field(factory=set, init=False)
    left_out: list[str] = attrs.field(factory=list, init=False)

    @property
    def project(self) -> Path:
        """Stands for the root of the owner's checkout."""
        return self.job.private / "project"

    @property
    def memory(self) -> Path:
        return self.job.private / "memory"

    @property
    def readable(self) -> list[Path]:
        """Where a skill's files are."""
        private = self.job.private
        return [self.project, private / "copied-plugins", *(private / name for name in ABILITIES)]

    def fill(self, approved_key: str) -> None:
        private = self.job.private
        for name in (*_AFRESH, "CLAUDE.md"):
            remove_tree(private / name)
        for name in (*_AFRESH, "projects"):
            (private / name).mkdir(mode=0o700, exist_ok=True)
        for name in ABILITIES:
            self._copy(self.configuration.folder / name, private / name)
        user = settings.for_clone(self.configuration.user, self.job, self.configuration.folder)
        _write(private / "settings.json", user)
        _write(private / ".claude.json", self._account(approved_key))
        self._add_project()
        self._name_skills_that_are_plugins()
        self._add_instructions()
        self._add_plugins()
        self._add_memory()

    def _account(self, approved_key: str) -> Json:
        """With what decides the model's prompt, such as the plan and the features that are on."""
        policy = self.job.command_sandbox.policy
        approved = self.configuration.project.get("hasClaudeMdExternalIncludesApproved") is True
        project = {
            "hasTrustDialogAccepted": self.configuration.trusted,
            "hasClaudeMdExternalIncludesApproved": approved,
            "hasClaudeMdExternalIncludesWarningShown": True,
        }
        starts = (policy.workspace, policy.start, self.project)
        return without(self.configuration.account, "mcpServers", "primaryApiKey", "env") | {
            "projects": dict.fromkeys(map(str, starts), project),
            "hasCompletedOnboarding": True,
            # Else its terminal interface asks whether to use the key. It stores just the end.
            "customApiKeyResponses": {"approved": [approved_key[-20:]]},
        }

    def _add_project(self) -> None:
        job = self.job
        # Claude Code looks for skills in each parent, up to a repository's root.
        (self.project / ".git").mkdir()
        for level in self.job.levels:
            for name in ABILITIES:
                part = level / ".claude" / name
                self._copy(job.project / part, self.project / part)
        files = {
            "settings.json": self.configuration.shared,
            "settings.local.json": self.configuration.local,
        }
        for name, given in files.items():
            kept = given if self.configuration.trusted else without(given, *HELPERS)
            file = self.project / job.command_sandbox.policy.folder / ".claude" / name
            _write(file, settings.for_clone(kept, job))

    def _name_skills_that_are_plugins(self) -> None:
        folders = [
            self.configuration.folder,
            *(self.job.project / at / ".claude" for at in self.job.levels),
        ]
        if names := [m.parent.name for f in folders for m in f.glob(f"skills/*/{_MANIFEST}")]:
            self.left_out.append(f"These load as plain skills, not plugins: {choices(names)}.")

    def _add_instructions(self) -> None:
        """Claude Code reads the workspace's own. These are all the others."""
        job, rules = self.job, self.job.private / "rules"
        workspace = job.command_sandbox.policy.workspace
        self._link(self.configuration.folder / "CLAUDE.md", job.private / "CLAUDE.md")
        for file in _rule_files(self.configuration.folder / "rules"):
            self._link(file, rules / file.relative_to(self.configuration.folder / "rules"))
        for number, parent in enumerate(reversed(job.checkout.parents)):
            for file in _instruction_files(parent):
                if file.is_relative_to(home(job.environ) / ".claude"):
                    continue
                if parent in workspace.parents:
                    self._show(file)
                else:
                    self._link(file, rules / f"parent-{number:02}" / file.relative_to(parent))
        for level in self.job.levels:
            for file in _instruction_files(job.project / level):
                self._add_project_instructions(level, file.relative_to(job.project / level))

    def _add_project_instructions(self, level: Path, name: Path) -> None:
        """Those that are untracked, as CLAUDE.local.md is. In the workspace git could take them."""
        job = self.job
        text, local_sessions = (
            _text(job.project / level / name),
            (job.checkout / level / name).parent,
        )
        if self.configuration.project.get("hasClaudeMdExternalIncludesApproved") is True:
            for file in self._imports(text, local_sessions):
                if not file.is_relative_to(job.checkout):
                    self._show(file)
        if os.path.lexists(in_workspace := job.command_sandbox.policy.workspace / level / name):
            return

        def in_place(found: re.Match[str]) -> str:
            target = os.path.normpath(in_workspace.parent / found[1])
            return "@" + target.replace(" ", "\\ ") if os.access(target, os.R_OK) else found[0]

        if str(name) in INSTRUCTIONS:
            # Not as a user's rule, whose imports of a clone's files could lead on to the login.
            folder = job.private / "untracked" / str(len(level.parts))
            copy, text = folder / name, _IMPORT.sub(in_place, text)
            self.added.add(folder)
        else:
            copy = job.private / "rules" / "project" / level / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_private(copy, text)

    def _add_plugins(self) -> None:
        with_programs = []
        for number, (name, source, manifest) in enumerate(self._enabled_plugins()):
            copy = self.job.private / "copied-plugins" / str(number)
            self._copy(source, copy, skip=_PLUGIN_PROGRAMS)
            fields = {key: manifest[key] for key in _PLUGIN_FIELDS if key in manifest}
            _write(copy / _MANIFEST / "plugin.json", fields | {"name": manifest.get("name", name)})
            self.plugins.append(copy)
            if manifest.keys() & {"hooks", "mcpServers", "lspServers", "monitors"} or any(
                (source / part).exists() for part in _PLUGIN_PROGRAMS
            ):
                with_programs.append(name)
        if with_programs:
            self.left_out.append(f"These plugins' programs are left out: {choices(with_programs)}.")

    def _enabled_plugins(self) -> Iterator[tuple[str, Path, Json]]:
        store = self.configuration.folder / "plugins"
        installed = table(read_json(store / "installed_plugins.json"), "plugins")
        markets = read_json(store / "known_marketplaces.json")
        here = [None, *(str(self.job.checkout / level) for level in self.job.levels)]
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
            if words := taint_of(self.job, sources[-1]):
                self.left_out.append(f"It lacks the plugin in {sources[-1]}, {words}")
                continue
            manifest = read_json(sources[-1] / _MANIFEST / "plugin.json")
            if not manifest and (location := table(markets, market).get("installLocation")):
                listed = read_json(Path(str(location), _MANIFEST, "marketplace.json"))
                entries = tables(listed.get("plugins"))
                manifest = next((each for each in entries if each.get("name") == name), {})
            yield name, sources[-1], manifest

    def _add_memory(self) -> None:
        """A copy, made once, so that what a clone notes reaches no one else."""
        if self.memory.exists():
            return
        local = self.configuration.local if self.configuration.trusted else {}
        if isinstance(chosen := (self.configuration.user | local).get("autoMemoryDirectory"), str):
            self._copy(expanded(chosen, self.job.environ), self.memory)
        else:
            for folder in project_folders(
                self.configuration.folder, main_checkout(self.job.checkout), exact=True
            ):
                self._copy(folder / "memory", self.memory)
        self._copy(self.configuration.folder / "agent-memory", self.job.private / "agent-memory")
        self.memory.mkdir(mode=0o700, exist_ok=True)

    def _link(self, file: Path, link: Path) -> None:
        """Not a copy, so that its relative imports still lead to the owner's files."""
        if file.is_file():
            refuse_tainted(self.job, [file])
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
            self._show(file.resolve())

    def _show(self, file: Path, depth: int = 0) -> None:
        refuse_tainted(self.job, [file])
        if depth < self.instructions.get(file, _IMPORT_DEPTH + 1):
            self.instructions[file] = depth
            for imported in self._imports(_text(file), file.resolve().parent):
                self._show(imported, depth + 1)

    def _imports(self, text: str, folder: Path) -> Iterator[Path]:
        for name in _IMPORT.findall(text):
            path = os.path.normpath(folder / expanded(name.replace("\\ ", " "), self.job.environ))
            if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113 (any word)
                yield Path(path)

    def _copy(
        self, source: Path, copy: Path, skip: Sequence[str] = (), above: Sequence[Path] = ()
    ) -> None:
        """It follows links, as people link their skills in, but never in a circle."""
        if words := taint_of(self.job, source):
            self.left_out.append(f"It lacks {source}, {words}")
            return
        real = Path(os.path.realpath(source))
        try:
            if real.is_file():
                shutil.copy(real, copy)
            elif real.is_dir() and source.name in _LINKED:
                copy.symlink_to(real)
                self.libraries.add(real)
            elif real.is_dir() and real not in above:
                copy.mkdir(parents=True, exist_ok=True)
                for name in {part.name for part in real.iterdir()} - {*_NEVER_COPIED, *skip}:
                    self._copy(source / name, copy / name, above=(*above, real))
        except PermissionError:
            self.left_out.append(f"{source} is left out, as it cannot be read.")


def _instruction_files(folder: Path) -> list[Path]:
    named = [folder / name for name in INSTRUCTIONS if os.access(folder / name, os.R_OK)]
    return [file for file in named if file.is_file()] + _rule_files(folder / ".claude/rules")


def _rule_files(rules: Path) -> list[Path]:
    files, seen = [], set()
    for folder, folders, names in os.walk(rules, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        files += [Path(folder, name) for name in names if name.endswith(".md")]
    return sorted(file for file in files if file.is_file())


def _text(file: Path) -> str:
    return read_text_file(file)


def _write(file: Path, value: Json) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_private(file, json.dumps(value))
