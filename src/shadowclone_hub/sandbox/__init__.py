"""From a policy to running commands."""

from shadowclone_hub.sandbox.agent_sandbox import real_program
from shadowclone_hub.sandbox.bubblewrap import largest_folder_in_memory, why_unavailable
from shadowclone_hub.sandbox.command_sandbox import open_sandbox, open_setup
from shadowclone_hub.sandbox.environment import CA_VARIABLES, basic_environment, passed_on
from shadowclone_hub.sandbox.hosts import parse_host, parse_port
from shadowclone_hub.sandbox.memory import with_memory_cap
from shadowclone_hub.sandbox.missing import missing_paths, missing_ports
from shadowclone_hub.sandbox.mounts import refuse_writable_programs
from shadowclone_hub.sandbox.own_sandbox import OwnSandbox
from shadowclone_hub.sandbox.policy import AgentSandbox, Ask, Policy, Sandbox, Share, SharedSandbox

__all__ = [
    "CA_VARIABLES",
    "AgentSandbox",
    "Ask",
    "OwnSandbox",
    "Policy",
    "Sandbox",
    "Share",
    "SharedSandbox",
    "basic_environment",
    "largest_folder_in_memory",
    "missing_paths",
    "missing_ports",
    "open_sandbox",
    "open_setup",
    "parse_host",
    "parse_port",
    "passed_on",
    "real_program",
    "refuse_writable_programs",
    "why_unavailable",
    "with_memory_cap",
]
