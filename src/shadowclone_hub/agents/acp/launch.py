"""Any agent that speaks ACP, as the owner added it."""

import secrets

from shadowclone_hub.agents.acp.driver import AcpDriver
from shadowclone_hub.agents.acp.session import AcpOptions
from shadowclone_hub.agents.kind import Agent, Environ, Launch, LaunchRequest
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.secret_rule import secrets_of
from shadowclone_hub.sandbox import SharedSandbox, missing_ports


def variables(agent: Agent, environ: Environ) -> dict[str, str]:
    return {name: environ[name] for name in agent.env if name in environ}


async def login(agent: Agent, environ: Environ) -> str:
    """The agent is not asked: that could open a browser, or spend a refresh token."""
    return "login not checked, since only a clone can try it"


def _network_left_out(job: LaunchRequest, given: Environ) -> list[str]:
    agent, policy = job.agent, job.command_sandbox.policy
    add = f"`shadowclone-hub agent add {agent.name}`"
    if ports := missing_ports(policy, " ".join((*agent.command, *given.values()))):
        return [f"Its settings name {choices(ports)}, which it reaches only if {add} grants that."]
    if not (agent.allow_hosts or agent.ports):
        return [f"Its model's host is a question, unless {add} has --allow-host or --port for it."]
    return []


async def launch(job: LaunchRequest) -> Launch:
    agent, given = job.agent, variables(job.agent, job.environ)
    # Without a password, OpenCode serves its whole API to anyone on loopback.
    own = {"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(32), **given}
    # The conversation is somewhere in its home, so that lasts as long as the clone.
    agent_sandbox = SharedSandbox(
        home=job.private / "home", readable=agent.readable, writable=agent.writable
    )
    options = AcpOptions(
        agent=agent.name,
        folder=str(job.command_sandbox.policy.start),
        kind=job.kind,
        briefing=job.briefing,
        model=job.model,
        effort=job.effort,
        conversation=job.conversation,
        doubtful=job.doubtful,
        variables=frozenset(given),
        trial=job.stand_in is not None,
    )
    left_out = []
    if job.mcp:
        left_out.append(
            f"--mcp ({choices(job.mcp)}) does not apply to {agent.name}: an ACP agent loads the "
            "servers that its own settings name."
        )
    if job.command_sandbox.policy.confined:
        left_out.append(
            f"In the sandbox, {agent.name} has only those of your settings that `agent add` passes "
            "on with --env, --readable or --writable."
        )
        left_out += _network_left_out(job, given)
    if unset := set(agent.env) - set(given):
        left_out.append(f"{agent.name} does not get {choices(unset)}: not set on this node.")
    return Launch(
        await job.command_sandbox.agent_command(agent.argv(job.environ), own, agent_sandbox),
        AcpDriver(options),
        secrets=[*secrets_of(own)],
        left_out=left_out,
    )
