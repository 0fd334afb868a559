"""The owner's MCP servers that `--mcp` names."""

import re
from collections.abc import Sequence

import attrs

from shadowclone_hub.agents.claude.configuration import OwnersConfiguration, read_json
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.keys import holds_a_secret, secret_headers
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, texts
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.secret_rule import is_secret, secrets_of
from shadowclone_hub.sandbox import passed_on

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
# Claude Code would start it in our copy of the project's settings.
_IN_FOLDER = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')


@attrs.define
class ClaudeServers:
    job: LaunchRequest
    configuration: OwnersConfiguration
    login_secrets: Sequence[str] = attrs.field(repr=False)
    config: Json = attrs.field(factory=dict, init=False, repr=False)
    secrets: list[str] = attrs.field(factory=list, init=False, repr=False)
    left_out: list[str] = attrs.field(factory=list, init=False)

    def choose(self) -> None:
        known = self._known()
        for name in self.job.mcp:
            if name not in known:
                self._leave_out(
                    name, f"Claude Code has none of that name (it has {choices(known)})"
                )
                continue
            try:
                self._add(name, table(known, name))
            except KeyError as missing:
                self._leave_out(name, f"the node lacks the variable {missing.args[0]}")
        if others := known.keys() - set(self.job.mcp):
            self.left_out.append(
                f"These MCP servers are left out, unless `repo add --mcp` names them: "
                f"{choices(others)}."
            )

    def _known(self) -> Json:
        """The user's, the project's and the local ones, of which a later one wins."""
        job, servers = self.job, dict(table(self.configuration.account, "mcpServers"))
        for level in job.levels if self.configuration.trusted else ():
            name = level / ".mcp.json"
            servers |= table(read_json(job.project / name, job.checkout / name), "mcpServers")
        return servers | table(self.configuration.project, "mcpServers")

    def _add(self, name: str, server: Json) -> None:
        job, policy = self.job, self.job.command_sandbox.policy
        place = [server["url"]] if "url" in server else [server.get("command", "")]
        words = [self._filled(word) for word in (*place, *texts(server.get("args")))]
        if job.is_hub(words):
            self._leave_out(name, "it is this hub")
        elif "url" not in server:
            env = {key: self._filled(value) for key, value in table(server, "env").items()}
            given = " ".join([*words, *env.values()])
            if policy.confined and holds_a_secret(given, self.login_secrets):
                self._leave_out(name, "it needs the model's key, which commands could then read")
                return
            self.secrets += secrets_of(env)
            self.config[name] = server | {
                "command": str(job.command_sandbox.client),
                "args": [*_IN_FOLDER, str(policy.start), *words],
                "env": passed_on(env | {"PWD": str(policy.start)}) if policy.confined else env,
            }
        elif policy.confined and server.get("headersHelper"):
            self._leave_out(name, "the sandbox does not run its headersHelper")
        else:
            headers = {key: self._filled(value) for key, value in table(server, "headers").items()}
            self.secrets += secret_headers(headers)
            self.config[name] = server | {"url": words[0], "headers": headers}

    def _filled(self, value: object) -> str:
        """With each ${NAME} replaced, since the agent's process lacks most of the node's."""
        known = {**self.job.environ, **self.configuration.env}

        def fill(found: re.Match[str]) -> str:
            name, default = found.groups()
            if is_secret(name) and name in known:
                self.secrets.append(known[name])
            return known[name] if default is None else known.get(name) or default

        return _VARIABLE.sub(fill, str(value))

    def _leave_out(self, name: str, why: str) -> None:
        self.left_out.append(f"The MCP server {name} is left out: {why}.")
