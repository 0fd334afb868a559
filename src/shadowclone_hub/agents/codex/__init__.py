"""Codex."""

from shadowclone_hub.agents.codex import conversations
from shadowclone_hub.agents.codex.launch import launch, terminal
from shadowclone_hub.agents.codex.login import login, variables
from shadowclone_hub.agents.codex.rehearsal import rehearse
from shadowclone_hub.agents.kind import AgentKind, Conversations

KIND = AgentKind(
    launch=launch,
    variables=variables,
    login=login,
    project_files=(".codex", ".agents", "AGENTS.md", "AGENTS.override.md"),
    uses_shop=True,
    rehearse=rehearse,
    working_versions="0.177.3",
    starts_alone=True,
    conversations=Conversations(
        at_desk=conversations.at_desk,
        pack_desk=conversations.pack_desk,
        pack=conversations.pack,
        unpack=conversations.unpack,
        recap=conversations.recap,
    ),
    terminal=terminal,
)

__all__ = ["KIND"]
