"""The owner's MCP servers that `--mcp` names."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from shadowclone_hub.agents.codex.settings import in_workspace
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.keys import holds_a_secret, secret_headers
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, tables, texts, without
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.secret_rule import secrets_of

COMMAND_SANDBOX = "shop"
# Codex gives a server only a few variables, and without these it would have no network.
_OF_THE_COMMAND_SANDBOX = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    "NODE_USE_ENV_PROXY",
)


@attrs.define
class CodexServers:
    config: Json = attrs.field(factory=dict, repr=False)
    variables: dict[str, str] = attrs.field(factory=dict, repr=False)
    secrets: list[str] = attrs.field(factory=list, repr=False)
    left_out: list[str] = attrs.Factory(list)

    @property
    def identities(self) -> Json:
        """The list of allowed servers, as requirements.toml has it."""
        return {
            name: {"identity": {key: server[key] for key in ("command", "url") if key in server}}
            for name, server in self.config.items()
        }


def chosen_servers(job: LaunchRequest, config: Json, keys: Sequence[str]) -> CodexServers:
    owners, servers = table(config, "mcp_servers"), CodexServers()
    for name in job.mcp:
        server = table(owners, name)
        words = texts([server.get("url"), server.get("command"), *texts(server.get("args"))])
        if not server:
            servers.left_out.append(f"The MCP server {name}: Codex has none of that name.")
        elif job.is_hub(words):
            servers.left_out.append(f"The MCP server {name}: it is this hub.")
        elif "url" in server:
            _add_remote(servers, job, name, server)
        else:
            _add_local(servers, job, name, server, keys)
    if others := set(owners) - set(job.mcp):
        servers.left_out.append(f"The MCP servers {choices(others)}: `--mcp NAME` adds one.")
    return servers


def _add_remote(servers: CodexServers, job: LaunchRequest, name: str, server: Json) -> None:
    named = [server.get("bearer_token_env_var"), *table(server, "env_http_headers").values()]
    given = {
        variable: job.environ[variable] for variable in texts(named) if variable in job.environ
    }
    servers.variables |= given
    servers.secrets += [*given.values(), *secret_headers(table(server, "http_headers"))]
    servers.config[name] = server


def _add_local(
    servers: CodexServers, job: LaunchRequest, name: str, server: Json, keys: Sequence[str]
) -> None:
    listed = server.get("env_vars")
    named = texts(listed) + texts([entry.get("name") for entry in tables(listed)])
    env = {variable: job.environ[variable] for variable in named if variable in job.environ}
    env |= {**table(server, "env"), **job.command_sandbox.policy.tag}
    given = " ".join(texts([*env.values(), *texts(server.get("args"))]))
    if job.command_sandbox.policy.confined and holds_a_secret(given, keys):
        servers.left_out.append(
            f"The MCP server {name}: it needs the model's key, which commands could then read."
        )
        return
    if missing := set(named) - set(env):
        servers.left_out.append(f"{choices(missing)}, for the MCP server {name}: not set here.")
    servers.secrets += secrets_of({variable: str(value) for variable, value in env.items()})
    start = job.command_sandbox.policy.start
    server = without(server, "env_vars") | {
        "command": in_workspace(job, str(server.get("command"))),
        "args": [in_workspace(job, word) for word in texts(server.get("args"))],
        "cwd": in_workspace(job, str(Path(start, str(server.get("cwd", ""))))),
        "env": env,
    }
    if job.command_sandbox.policy.confined:
        # It runs in the shop, so its tools need no permission unless the owner said so.
        server = (
            {"default_tools_approval_mode": "approve"}
            | server
            | {"environment_id": COMMAND_SANDBOX}
        )
        server["env_vars"] = [
            {"name": each, "source": "remote"} for each in _OF_THE_COMMAND_SANDBOX
        ]
    servers.config[name] = server
