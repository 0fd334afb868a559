"""Codex."""

from shadowclone_hub.agents.codex.conversations import CONVERSATIONS
from shadowclone_hub.agents.codex.launch import launch, terminal
from shadowclone_hub.agents.codex.login import login, variables
from shadowclone_hub.agents.codex.self_test import self_test
from shadowclone_hub.agents.kind import AgentKind

KIND = AgentKind(
    launch=launch,
    variables=variables,
    login=login,
    project_files=(".codex", ".agents", "AGENTS.md", "AGENTS.override.md"),
    uses_command_sandbox=True,
    self_test=self_test,
    working_versions="0.177.3",
    starts_alone=True,
    conversations=CONVERSATIONS,
    terminal=terminal,
)
