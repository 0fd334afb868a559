"""Any agent that speaks ACP, as the owner added it."""

import secrets

from shadowclone_hub.agents.acp.driver import AcpDriver
from shadowclone_hub.agents.launch import Launch, Plan
from shadowclone_hub.sandbox.commands import Role


async def launch_acp(plan: Plan) -> Launch:
    clone = plan.clone
    # Without a password, OpenCode serves its whole API to anyone on loopback.
    variables = {"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(32), **plan.variables}
    # The conversation is somewhere in its home, so the sandbox's home lasts as long as the clone.
    user_home = plan.private / "home"
    user_home.mkdir(exist_ok=True)
    return Launch(
        plan.sandbox.command(Role.AGENT, plan.argv, variables, user_home=user_home),
        AcpDriver(
            clone.agent.name,
            str(plan.sandbox.workspace),
            clone.model,
            clone.conversation,
            plan.doubtful,
        ),
    )
