"""Which of the owner's MCP servers a clone gets: those that `--mcp` names, if they are safe."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.login import holds_a_secret
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.base.text import choices


@attrs.define
class McpServers:
    """The servers of one launch. Each kind of agent adds them to `config` in its own format."""

    request: LaunchRequest
    model_keys: Sequence[str] = attrs.field(repr=False)
    config: Json = attrs.field(factory=dict, init=False, repr=False)  # by name
    # Those that the agent's own process needs to reach them.
    variables: dict[str, str] = attrs.field(factory=dict, init=False, repr=False)
    secrets: list[str] = attrs.field(factory=list, init=False, repr=False)
    left_out: list[str] = attrs.field(factory=list, init=False)

    def wanted(self, known: Json, product: str) -> Iterator[tuple[str, Json]]:
        """Yield the name and settings of each known server that `--mcp` names. Note the rest."""
        for name in self.request.mcp:
            if server := table(known, name):
                yield name, server
            else:
                self.leave_out(name, f"{product} has none of that name (it has {choices(known)})")
        if others := known.keys() - set(self.request.mcp):
            self.left_out.append(
                "These MCP servers are left out, unless `repo add --mcp` names them: "
                f"{choices(others)}."
            )

    def leave_out_if_hub(self, name: str, words: Iterable[str]) -> bool:
        """Leave a server out if its URL, or its command and arguments, lead to this hub."""
        is_hub = self.request.is_hub(words)
        if is_hub:
            self.leave_out(name, "it is this hub")
        return is_hub

    def leave_out_if_given_the_key(self, name: str, given: Iterable[str]) -> bool:
        """Leave a local server out if its words or variables bring the model's key to commands."""
        leaks = self.request.confined and holds_a_secret(" ".join(given), self.model_keys)
        if leaks:
            self.leave_out(name, "it needs the model's key, which commands could then read")
        return leaks

    def leave_out(self, name: str, why: str) -> None:
        """Note for the owner why a server is left out."""
        self.left_out.append(f"The MCP server {name} is left out: {why}.")
