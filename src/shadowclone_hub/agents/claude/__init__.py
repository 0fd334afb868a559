"""Claude Code."""

from shadowclone_hub.agents.claude.configuration import variables
from shadowclone_hub.agents.claude.conversations import CONVERSATIONS
from shadowclone_hub.agents.claude.launch import launch, terminal
from shadowclone_hub.agents.claude.login import describe
from shadowclone_hub.agents.claude.self_test import self_test
from shadowclone_hub.agents.kind import AgentKind

KIND = AgentKind(
    launch=launch,
    variables=variables,
    login=describe,
    project_files=(".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md"),
    uses_command_sandbox=True,
    self_test=self_test,
    working_versions="2.1.358",
    conversations=CONVERSATIONS,
    terminal=terminal,
)
