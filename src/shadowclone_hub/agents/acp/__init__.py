"""Any agent that speaks the Agent Client Protocol."""

from shadowclone_hub.agents.acp import launch
from shadowclone_hub.agents.kind import AgentKind

KIND = AgentKind(launch=launch.launch, variables=launch.variables, login=launch.login)
