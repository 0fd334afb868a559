"""How an ACP agent logs in: by the node's variables, or by a method that it offers."""

import re
from collections.abc import Collection

from shadowclone_hub.agents.acp.errors import words_of
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Agent, Environ
from shadowclone_hub.agents.shapes import objects_at, text_at
from shadowclone_hub.base.text import one_line


def needed_variables(agent: Agent, environ: Environ) -> dict[str, str]:
    """Pick the node's variables that `agent add --env` named."""
    return {name: environ[name] for name in agent.env if name in environ}


def choose_method(initialized: Json, variables: Collection[str]) -> str | None:
    """Choose a way to log in that needs no person and harms no saved login."""
    methods = objects_at(initialized, "authMethods", optional=True)
    ids = [text_at(method, "id") for method in methods if method.get("type") != "terminal"]
    for id in ids:
        # Such as `gemini-api-key`, for an agent that was given GEMINI_API_KEY.
        if re.sub(r"\W", "_", id).upper() in variables:
            return id
    # Gemini CLI deletes its saved login when asked for another method than the owner chose.
    if not ids or "oauth-personal" in ids:
        return None
    return ids[0]


def remedy(initialized: Json, error: Json) -> str:
    """Say what the owner can do when the agent has no login that works."""
    methods = objects_at(initialized, "authMethods", optional=True)
    ways = "; or ".join(str(method.get("description") or method.get("name")) for method in methods)
    return (
        f"log in ({one_line(ways, 400) or 'as its manual says'}), and pass the login on with "
        "`agent add` and --env, --readable or --writable. It said: "
        f"{one_line(words_of(error)).rstrip('.')}"
    )
