"""The owner's MCP servers that `--mcp` names, as Codex's config.toml has them."""

from collections.abc import Sequence
from pathlib import Path

from shadowclone_hub.agents.codex.configuration import in_workspace
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.login import secret_headers
from shadowclone_hub.agents.servers import McpServers
from shadowclone_hub.agents.shapes import table, tables, texts, without
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.secret_rule import secrets_of

COMMAND_SANDBOX = "shop"  # its name among Codex's environments, which conversations store
# Codex gives a server only a few variables, and without these it would have no network.
_OF_THE_COMMAND_SANDBOX = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    "NODE_USE_ENV_PROXY",
)


def choose_servers(request: LaunchRequest, config: Json, model_keys: Sequence[str]) -> McpServers:
    """Choose the servers of one launch. A local one runs where the clone's commands do."""
    servers = McpServers(request, model_keys)
    for name, server in servers.wanted(table(config, "mcp_servers"), "Codex"):
        words = texts([server.get("url"), server.get("command"), *texts(server.get("args"))])
        if servers.leave_out_if_hub(name, words):
            continue
        if "url" in server:
            _add_remote(servers, name, server)
        else:
            _add_local(servers, name, server)
    return servers


def identities_of(servers: McpServers) -> Json:
    """List the servers as requirements.toml lists those that are allowed."""
    return {
        name: {"identity": {key: server[key] for key in ("command", "url") if key in server}}
        for name, server in servers.config.items()
    }


def _add_remote(servers: McpServers, name: str, server: Json) -> None:
    environ = servers.request.environ
    named = [server.get("bearer_token_env_var"), *table(server, "env_http_headers").values()]
    given = {variable: environ[variable] for variable in texts(named) if variable in environ}
    servers.variables |= given
    servers.secrets += [*given.values(), *secret_headers(table(server, "http_headers"))]
    servers.config[name] = server


def _add_local(servers: McpServers, name: str, server: Json) -> None:
    request = servers.request
    listed = server.get("env_vars")
    named = texts(listed) + texts([entry.get("name") for entry in tables(listed)])
    env = {variable: request.environ[variable] for variable in named if variable in request.environ}
    env |= {**table(server, "env"), **request.policy.tag}
    if servers.leave_out_if_given_the_key(name, texts([*env.values(), *texts(server.get("args"))])):
        return
    if missing := set(named) - set(env):
        servers.left_out.append(
            f"The MCP server {name} does not get {choices(missing)}: not set on this node."
        )
    servers.secrets += secrets_of({variable: str(value) for variable, value in env.items()})
    start = request.policy.start
    server = without(server, "env_vars") | {
        "command": in_workspace(request, str(server.get("command"))),
        "args": [in_workspace(request, word) for word in texts(server.get("args"))],
        "cwd": in_workspace(request, str(Path(start, str(server.get("cwd", ""))))),
        "env": env,
    }
    if request.confined:
        # It runs in the command sandbox, so its tools need no permission unless the owner says so.
        server.setdefault("default_tools_approval_mode", "approve")
        server["environment_id"] = COMMAND_SANDBOX
        server["env_vars"] = [
            {"name": each, "source": "remote"} for each in _OF_THE_COMMAND_SANDBOX
        ]
    servers.config[name] = server
