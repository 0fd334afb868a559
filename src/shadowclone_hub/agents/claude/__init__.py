"""Claude Code."""

from shadowclone_hub.agents.claude.conversations import ClaudeConversations
from shadowclone_hub.agents.claude.login import describe_login, needed_variables
from shadowclone_hub.agents.claude.own_sandbox import remove_mount_points
from shadowclone_hub.agents.claude.self_test import answer_from_script
from shadowclone_hub.agents.kind import Agent, AgentKind, Environ, Launch, LaunchRequest
from shadowclone_hub.base.programs import Command
from shadowclone_hub.sandbox import Policy


async def _launch_terminal(request: LaunchRequest) -> Command:
    from shadowclone_hub.agents.claude.launch import launch_terminal  # see launchers.py

    return await launch_terminal(request)


class ClaudeKind(AgentKind):
    """Claude Code, with the owner's login and configuration."""

    project_files = (".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md")
    sandboxes_only_its_commands = True
    self_test = staticmethod(answer_from_script)
    working_versions = "2.1.358"
    conversations = ClaudeConversations()
    terminal = staticmethod(_launch_terminal)

    async def launch(self, request: LaunchRequest) -> Launch:
        from shadowclone_hub.agents.claude.launch import launch_turn  # see launchers.py

        return await launch_turn(request)

    def remove_leftovers(self, policy: Policy) -> None:
        remove_mount_points(policy)

    def variables(self, agent: Agent, environ: Environ) -> dict[str, str]:
        return needed_variables(environ)

    async def login(self, agent: Agent, environ: Environ) -> str:
        return await describe_login(agent, environ)


KIND = ClaudeKind()
