"""What an ACP agent gets of the node's environment, by which it logs in."""

from shadowclone_hub.agents.kind import Agent, Environ


def needed_variables(agent: Agent, environ: Environ) -> dict[str, str]:
    """Pick the node's variables that `agent add --env` named."""
    return {name: environ[name] for name in agent.env if name in environ}
