"""An agent that runs in the sandbox reaches its model only through the proxy or a named port.

Kept from it, agents retry for minutes or for ever, some without a word. The runner says why.
"""

import shlex
import socket

import attrs
import trio

from shadowclone_hub.agents.driver import Ended, Outcome
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.text import choices
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.sandbox import Sandbox, missing_ports
from shadowclone_hub.sandbox.hosts import as_address, is_public

SILENT_SECONDS = 60
_LOOKUP_SECONDS = 5


def whole_agent_is_sandboxed(clone: Clone) -> bool:
    """Say whether the agent itself, and not only its commands, runs in the command sandbox."""
    return clone.confined and not kind_of(clone.agent).sandboxes_only_its_commands


def host_question(clone: Clone, host: str) -> str:
    """Word the permission that the owner is asked for when the proxy holds a connection."""
    text = f"Connect to the host {host}"
    if not whole_agent_is_sandboxed(clone):
        return text
    words = ["shadowclone-hub", "agent", "add", clone.agent.name]
    for each in (*clone.agent.allow_hosts, host):
        words += "--allow-host", each
    return (
        f"{text}\nIf its model is there, {clone.agent.name} needs this in every turn. "
        f"To allow it for good: {shlex.join(words)}"
    )


async def leads_to_public_addresses(host: str) -> bool:
    """Say whether a name is found in time, and has no private address."""
    try:
        with trio.fail_after(_LOOKUP_SECONDS):
            found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError, trio.TooSlowError):
        return False
    addresses = [as_address(str(entry[4][0])) for entry in found]
    return all(address and is_public(address) for address in addresses)


@attrs.define
class ModelReach:
    """Lasts until the agent shows that its model has answered."""

    clone: Clone
    command_sandbox: Sandbox
    since: float = attrs.Factory(trio.current_time)  # the launch, and then the prompt

    @property
    def is_cut_off(self) -> bool:
        return not self.command_sandbox.used_network_since(self.since)

    def lacks(self, words: str = "") -> list[str]:
        """List what the sandbox kept from it. `words` are the agent's own about its failure."""
        agent = self.clone.agent
        policy = self.command_sandbox.policy
        settings = kind_of(agent).variables(agent, policy.environ).values()
        text = " ".join((words, *agent.command, *settings))
        return [*self.command_sandbox.refused, *missing_ports(policy, text)]

    def explained(self, ended: Ended) -> Ended:
        """Return the agent's own failure, with the refusals that may have caused it."""
        words = ended.cause or ""
        if not (lacks := self.lacks(words)):
            return ended
        if self.is_cut_off:
            return self.failure(words)
        return attrs.evolve(ended, cause=f"The sandbox refused {choices(lacks)}. {words}")

    def failure(self, words: str = "") -> Ended:
        """Return the failure of an agent that is cut off. Resuming would meet the same refusal."""
        name = self.clone.agent.name
        if lacks := self.lacks(words):
            cause = (
                f"The sandbox refused {choices(lacks)}. "
                f"Give the option that its model needs to `shadowclone-hub agent add {name}`."
            )
        else:
            cause = (
                f"It made no connection in {SILENT_SECONDS} s. For a model on this machine, run "
                f"`shadowclone-hub agent add {name} --port N`. For any other, it must honour "
                "HTTPS_PROXY."
            )
        return Ended(Outcome.FAILED, f"{name} did not reach its model. {cause} {words}".strip())
