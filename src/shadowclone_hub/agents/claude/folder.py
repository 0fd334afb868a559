"""Fills the agent's own folder, for one launch, with the owner's instructions, skills and settings.

It is written afresh each time, so nothing that got into it lasts beyond a turn.
"""

from pathlib import Path

import attrs

from shadowclone_hub.agents.claude import settings
from shadowclone_hub.agents.claude.configuration import (
    HELPERS,
    ClaudeConfiguration,
    main_checkout,
    write_json,
)
from shadowclone_hub.agents.claude.conversations import project_folders
from shadowclone_hub.agents.claude.instructions import ClaudeInstructions
from shadowclone_hub.agents.claude.skills import ABILITIES, ClaudeSkills
from shadowclone_hub.agents.configuration import expanded
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.folder import renew_folder
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import without
from shadowclone_hub.base.trees import remove_tree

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


@attrs.define
class ClaudeFolder:
    """The clone's own CLAUDE_CONFIG_DIR."""

    request: LaunchRequest
    configuration: ClaudeConfiguration
    skills: ClaudeSkills = attrs.field(init=False)
    instructions: ClaudeInstructions = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.skills = ClaudeSkills(self.request, self.configuration)
        self.instructions = ClaudeInstructions(self.request, self.configuration)

    @property
    def project(self) -> Path:
        """The folder that stands for the root of the owner's checkout."""
        return self.request.private / "project"

    @property
    def memory(self) -> Path:
        return self.request.private / "memory"

    @property
    def readable(self) -> list[Path]:
        """The folders that hold skills' files, which the agent may read unasked."""
        private = self.request.private
        return [self.project, private / "copied-plugins", *(private / name for name in ABILITIES)]

    def fill(self, approved_key: str) -> None:
        """Write the folder afresh. Claude Code will use `approved_key` without asking."""
        private = self.request.private
        for name in _AFRESH:
            renew_folder(private / name)
        remove_tree(private / "CLAUDE.md")
        (private / "projects").mkdir(mode=0o700, exist_ok=True)
        user = settings.for_clone(self.configuration.user, self.request, self.configuration.folder)
        write_json(private / "settings.json", user)
        write_json(private / ".claude.json", self._account(approved_key))
        self.skills.add(self.project)
        self._add_project_settings()
        self.instructions.add()
        self._add_memory()

    def _account(self, approved_key: str) -> Json:
        """Make the clone's .claude.json, with what decides the model's prompt, such as the plan."""
        policy = self.request.policy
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

    def _add_project_settings(self) -> None:
        request = self.request
        # Claude Code looks for skills in each parent, up to a repository's root.
        (self.project / ".git").mkdir()
        files = {
            "settings.json": self.configuration.shared,
            "settings.local.json": self.configuration.local,
        }
        for name, given in files.items():
            kept = given if self.configuration.trusted else without(given, *HELPERS)
            file = self.project / request.policy.folder / ".claude" / name
            write_json(file, settings.for_clone(kept, request))

    def _add_memory(self) -> None:
        """Copy the owner's memory, once, so that what a clone notes reaches no one else."""
        if self.memory.exists():
            return
        local = self.configuration.local if self.configuration.trusted else {}
        chosen = (self.configuration.user | local).get("autoMemoryDirectory")
        if isinstance(chosen, str):
            self.skills.copy(expanded(chosen, self.request.environ), self.memory)
        else:
            main = main_checkout(self.request.checkout)
            for folder in project_folders(self.configuration.folder, main, exact=True):
                self.skills.copy(folder / "memory", self.memory)
        self.skills.copy(
            self.configuration.folder / "agent-memory", self.request.private / "agent-memory"
        )
        self.memory.mkdir(mode=0o700, exist_ok=True)
