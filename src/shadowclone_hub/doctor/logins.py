"""Whether an agent has a login, asked in a clone's environment. No model is called."""

import os
from collections.abc import Mapping

from shadowclone_hub.agents.owner_settings import claude_settings, codex_config
from shadowclone_hub.base.data import MALFORMED, parse_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, Finished, run
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.environment import agent_environment
from shadowclone_hub.clones.store.registry import Agent, Repository, Wire

# A running hub or link keeps the PATH and the variables that it began with.
RENEW_SERVICE = "Then run `shadowclone-hub service` from that shell, or restart `serve` or `link`."


async def check_login(agent: Agent, program: str, repository: Repository | None) -> str:
    env = agent_environment(agent, repository, os.environ)
    match agent.wire:
        case Wire.CLAUDE:
            return await _claude(program, env)
        case Wire.CODEX:
            return await _codex(program, env)
        case Wire.ACP:
            return "whose login only a clone can try"


async def _claude(program: str, env: Mapping[str, str]) -> str:
    claude_settings(env)  # a clone would not start on a file that cannot be read
    finished = await run(Command([program, "auth", "status"], env), seconds=30)
    try:
        status = parse_json(finished.stdout)
        if status["loggedIn"]:
            return f"logged in ({one_line(status['authMethod'])})"
    except MALFORMED:
        raise _does_not_run("claude", finished) from None
    raise OwnerError(
        "It has no login. Run `claude auth login`. For a key instead, export ANTHROPIC_API_KEY. "
        f"{RENEW_SERVICE}"
    )


async def _codex(program: str, env: Mapping[str, str]) -> str:
    config, _ = codex_config(env)
    finished = await run(Command([program, "login", "status"], env), seconds=30)
    if not finished.ok and "not logged in" not in finished.stderr.lower():
        raise _does_not_run("codex", finished)
    # Codex has just read its configuration, so these have their proper shapes.
    name = config.get("model_provider", "openai")
    provider = config.get("model_providers", {}).get(name, {})
    if name == "openai" or provider.get("requires_openai_auth"):
        if not finished.ok:
            raise OwnerError("It has no login. Run `codex login`.")
        return "logged in"
    if (key := provider.get("env_key")) and not env.get(key):
        raise OwnerError(f"Its provider {name} needs {key}. Export that. {RENEW_SERVICE}")
    return f"with the provider {name}"


def _does_not_run(name: str, finished: Finished) -> OwnerError:
    return OwnerError(
        f"It does not run: {finished.complaint}. Fix that until `{name} --version` and "
        f"`{name}` work in a shell. {RENEW_SERVICE}"
    )
