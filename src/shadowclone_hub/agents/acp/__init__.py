"""Any agent that speaks the Agent Client Protocol."""

from shadowclone_hub.agents.acp.login import needed_variables
from shadowclone_hub.agents.kind import Agent, AgentKind, Environ, Launch, LaunchRequest


class AcpKind(AgentKind):
    """It runs whole in one sandbox, and its configuration and conversations are its own."""

    async def launch(self, request: LaunchRequest) -> Launch:
        from shadowclone_hub.agents.acp.launch import launch_turn  # see launchers.py

        return await launch_turn(request)

    def variables(self, agent: Agent, environ: Environ) -> dict[str, str]:
        return needed_variables(agent, environ)

    async def login(self, agent: Agent, environ: Environ) -> str:
        # The agent is not asked: that could open a browser, or spend a refresh token.
        return "login not checked, since only a clone can try it"


KIND = AcpKind()
