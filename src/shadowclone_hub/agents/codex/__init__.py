"""Codex."""

from shadowclone_hub.agents.codex.conversations import CodexConversations
from shadowclone_hub.agents.codex.login import describe_login, needed_variables
from shadowclone_hub.agents.codex.self_test import answer_from_script
from shadowclone_hub.agents.kind import Agent, AgentKind, Environ, Launch, LaunchRequest
from shadowclone_hub.base.programs import Command


async def _launch_terminal(request: LaunchRequest) -> Command:
    from shadowclone_hub.agents.codex.launch import launch_terminal  # see launchers.py

    return await launch_terminal(request)


class CodexKind(AgentKind):
    """Codex, with the owner's login and configuration."""

    project_files = (".codex", ".agents", "AGENTS.md", "AGENTS.override.md")
    sandboxes_only_its_commands = True
    starts_alone = True
    self_test = staticmethod(answer_from_script)
    working_versions = "0.177.3"
    conversations = CodexConversations()
    terminal = staticmethod(_launch_terminal)

    async def launch(self, request: LaunchRequest) -> Launch:
        from shadowclone_hub.agents.codex.launch import launch_turn  # see launchers.py

        return await launch_turn(request)

    def variables(self, agent: Agent, environ: Environ) -> dict[str, str]:
        return needed_variables(environ)

    async def login(self, agent: Agent, environ: Environ) -> str:
        return await describe_login(agent, environ)


KIND = CodexKind()
