"""Starts an ACP agent as the owner added it. In `sandboxed`, all of it runs in one sandbox."""

import json
import secrets

from shadowclone_hub.agents.acp.driver import AcpDriver
from shadowclone_hub.agents.acp.login import needed_variables
from shadowclone_hub.agents.acp.session import AcpOptions
from shadowclone_hub.agents.kind import Environ, Launch, LaunchRequest
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.secret_rule import secrets_of
from shadowclone_hub.sandbox import SharedSandbox, missing_ports

# Over ACP, OpenCode passes on no permission that a subagent asks for, and both then wait for ever.
_PERMISSION_VARIABLE = "OPENCODE_PERMISSION"
_NO_SUBAGENTS = {_PERMISSION_VARIABLE: json.dumps({"task": "deny"})}


async def launch_turn(request: LaunchRequest) -> Launch:
    """Make the command and the driver for one turn."""
    agent = request.agent
    given = needed_variables(agent, request.environ)
    # Without a password, OpenCode serves its whole API to anyone on loopback.
    own = {"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(32), **_NO_SUBAGENTS, **given}
    # The conversation is somewhere in its home, so that lasts as long as the clone.
    agent_sandbox = SharedSandbox(
        home=request.private / "home", readable=agent.readable, writable=agent.writable
    )
    options = AcpOptions(
        agent=agent.name,
        folder=str(request.policy.start),
        kind=request.kind,
        briefing=request.briefing,
        model=request.model,
        effort=request.effort,
        conversation=request.conversation,
        doubtful=request.doubtful,
        confirmed=request.confirmed,
        variables=frozenset(given),
        trial=request.stand_in is not None,
    )
    return Launch(
        await request.command_sandbox.agent_command(
            agent.argv(request.environ), own, agent_sandbox
        ),
        AcpDriver(options),
        secrets=[*secrets_of(own)],
        left_out=_left_out(request, given),
    )


def _left_out(request: LaunchRequest, given: Environ) -> list[str]:
    """Word what the agent has in a local session and lacks in this launch."""
    agent = request.agent
    left_out = []
    if request.mcp:
        left_out.append(
            f"--mcp ({choices(request.mcp)}) does not apply to {agent.name}: an ACP agent loads "
            "the servers that its own settings name."
        )
    if request.confined:
        left_out.append(
            f"In the sandbox, {agent.name} has only those of your settings that `agent add` passes "
            "on with --env, --readable or --writable."
        )
        left_out += _network_left_out(request, given)
    if unset := set(agent.env) - set(given):
        left_out.append(f"{agent.name} does not get {choices(unset)}: not set on this node.")
    if "opencode" in " ".join(agent.command) and _PERMISSION_VARIABLE not in given:
        left_out.append(
            "OpenCode's subagents are off, since a permission that one asks for reaches nobody."
        )
    return left_out


def _network_left_out(request: LaunchRequest, given: Environ) -> list[str]:
    """Warn if the sandbox may keep the agent from its model."""
    agent = request.agent
    add = f"`shadowclone-hub agent add {agent.name}`"
    if ports := missing_ports(request.policy, " ".join((*agent.command, *given.values()))):
        return [f"Its settings name {choices(ports)}, which it reaches only if {add} grants that."]
    if not (agent.allow_hosts or agent.ports):
        return [f"Its model's host is a question, unless {add} has --allow-host or --port for it."]
    return []
