"""Which variables Claude Code's own process gets, and which its sandboxed commands get."""

import re
from collections.abc import Iterator

import attrs

from shadowclone_hub.agents.claude.configuration import ClaudeConfiguration
from shadowclone_hub.agents.claude.login import ClaudeLogin
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.login import holds_a_secret
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.secret_rule import secrets_in
from shadowclone_hub.sandbox.proxy_settings import PROXY_VARIABLE

_OURS = {
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # Else a turn could end, and read as done, while its work still runs.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Together they give TodoWrite, whose every call holds the whole list.
    "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
    "CLAUDE_CODE_ENABLE_TASKS": "0",
}
# These would choose the programs and folders of the agent sandbox or of the command sandbox.
_THE_SANDBOXES = re.compile(
    r"PATH|HOME|SHELL|TMPDIR|XDG_RUNTIME_DIR|LD_\w+|BUN_OPTIONS|SHADOWCLONE_\w+"
    r"|CLAUDE_(CODE_(SHELL\w*|TMPDIR|PROCESS_WRAPPER|SUBPROCESS_ENV_SCRUB)|ENV_FILE)"
)
_ONLY_FOR_COMMANDS = re.compile(r"NODE_OPTIONS|BUN_\w+|GIT_\w+|RIPGREP_\w+|OPENSSL_\w+")


@attrs.frozen
class ClaudeVariables:
    """Shares out the variables of the owner's settings and login for one launch."""

    request: LaunchRequest
    configuration: ClaudeConfiguration
    login: ClaudeLogin

    def for_agent(self) -> dict[str, str]:
        """Gather the variables of the agent's own process."""
        request = self.request
        variables = self._general | self.login.variables
        if request.confined:
            variables = {
                name: value
                for name, value in variables.items()
                if not (_THE_SANDBOXES.fullmatch(name) or _ONLY_FOR_COMMANDS.fullmatch(name))
            }
            variables["SHELL"] = "/bin/bash"
        if request.effort:
            variables.pop("CLAUDE_CODE_EFFORT_LEVEL", None)  # it would beat the flag
        return variables | _OURS | {"CLAUDE_CONFIG_DIR": str(request.private)}

    def for_commands(self) -> dict[str, str]:
        """Pick the settings' variables that sandboxed commands get."""
        withheld = self._withheld
        return {
            name: value
            for name, value in self._general.items()
            if not (name in withheld or _THE_SANDBOXES.fullmatch(name))
            if not PROXY_VARIABLE.fullmatch(name)
        }

    def left_out(self) -> Iterator[str]:
        """Yield a sentence for each sort of variable that the sandbox leaves out."""
        if not self.request.confined:
            return
        if fixed := [name for name in self.configuration.env if _THE_SANDBOXES.fullmatch(name)]:
            yield f"The sandbox sets these variables itself: {choices(fixed)}."
        named = self.request.policy.variables
        if kept := [name for name in self._withheld if name not in named]:
            yield (
                f"Commands lack these secrets of the settings: {choices(kept)}. To give them one, "
                "export it for the node, and name it in `repo add --env`."
            )

    @property
    def secrets(self) -> list[str]:
        """The settings' values that are secret, apart from the login's."""
        return [value for name, value in self._general.items() if secrets_in(name, value)]

    @property
    def _general(self) -> dict[str, str]:
        """The settings' variables that are not about the model or its provider."""
        its_own = self.configuration.variables(self.request.environ)
        env = self.configuration.env
        return {name: value for name, value in env.items() if name not in its_own}

    @property
    def _withheld(self) -> list[str]:
        """Those of them that look secret or hold the login, which no sandboxed command gets."""
        keys = self.login.secrets
        return [
            name
            for name, value in self._general.items()
            if secrets_in(name, value) or holds_a_secret(value, keys)
        ]
