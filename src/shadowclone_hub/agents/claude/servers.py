"""The owner's MCP servers that `--mcp` names, as Claude Code's `--mcp-config` has them."""

import re
from collections.abc import Sequence

import attrs

from shadowclone_hub.agents.claude.configuration import ClaudeConfiguration, read_json
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Environ, LaunchRequest
from shadowclone_hub.agents.login import secret_headers
from shadowclone_hub.agents.servers import McpServers
from shadowclone_hub.agents.shapes import table, texts
from shadowclone_hub.model.secret_rule import is_secret, secrets_of
from shadowclone_hub.sandbox import passed_on

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
# Claude Code would start it in our copy of the project's settings.
_IN_FOLDER = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')


@attrs.define
class _UnsetVariable(Exception):
    name: str


def choose_servers(
    request: LaunchRequest, configuration: ClaudeConfiguration, model_keys: Sequence[str]
) -> McpServers:
    """Choose the servers of one launch. A local one runs where the clone's commands do."""
    servers = McpServers(request, model_keys)
    variables = {**request.environ, **configuration.env}
    for name, server in servers.wanted(_known(request, configuration), "Claude Code"):
        try:
            _add(servers, name, server, variables)
        except _UnsetVariable as unset:
            servers.leave_out(name, f"the node lacks the variable {unset.name}")
    return servers


def _known(request: LaunchRequest, configuration: ClaudeConfiguration) -> Json:
    """Gather the user's servers, the project's and the local ones. A later one wins."""
    known = dict(table(configuration.account, "mcpServers"))
    if configuration.trusted:
        for level in request.levels:
            name = level / ".mcp.json"
            known |= table(read_json(request.project / name, request.checkout / name), "mcpServers")
    return known | table(configuration.project, "mcpServers")


def _add(servers: McpServers, name: str, server: Json, variables: Environ) -> None:
    def filled(value: object) -> str:
        return _filled(str(value), variables, servers.secrets)

    place = server.get("url", server.get("command", ""))
    words = [filled(word) for word in (place, *texts(server.get("args")))]
    if servers.leave_out_if_hub(name, words):
        return
    if "url" not in server:
        env = {key: filled(value) for key, value in table(server, "env").items()}
        _add_local(servers, name, server, words, env)
    elif servers.request.confined and server.get("headersHelper"):
        servers.leave_out(name, "the sandbox does not run its headersHelper")
    else:
        headers = {key: filled(value) for key, value in table(server, "headers").items()}
        servers.secrets += secret_headers(headers)
        servers.config[name] = server | {"url": words[0], "headers": headers}


def _add_local(
    servers: McpServers, name: str, server: Json, argv: list[str], env: dict[str, str]
) -> None:
    if servers.leave_out_if_given_the_key(name, [*argv, *env.values()]):
        return
    request = servers.request
    start = str(request.policy.start)
    servers.secrets += secrets_of(env)
    servers.config[name] = server | {
        "command": str(request.command_sandbox.client),
        "args": [*_IN_FOLDER, start, *argv],
        "env": passed_on(env | {"PWD": start}) if request.confined else env,
    }


def _filled(text: str, variables: Environ, secrets: list[str]) -> str:
    """Replace each ${NAME}, since the agent's process lacks most of the node's variables.

    The secret ones among them are added to `secrets`.
    """

    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if is_secret(name) and name in variables:
            secrets.append(variables[name])
        if default is not None:
            return variables.get(name) or default
        if name not in variables:
            raise _UnsetVariable(name)
        return variables[name]

    return _VARIABLE.sub(fill, text)
