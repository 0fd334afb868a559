"""The kinds of agent that there are."""

from shadowclone_hub.agents import acp, claude, codex
from shadowclone_hub.agents.kind import Agent, AgentKind, Wire

_KINDS = {Wire.CLAUDE: claude.KIND, Wire.CODEX: codex.KIND, Wire.ACP: acp.KIND}


def kind_of(agent: Agent) -> AgentKind:
    """Return the kind whose protocol this agent speaks."""
    return _KINDS[agent.wire]
