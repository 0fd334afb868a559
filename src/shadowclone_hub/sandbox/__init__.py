"""Running commands in bubblewrap sandboxes.

A `Policy` says what one clone may see and reach, and three kinds of sandbox are made from it. The
command sandbox (`open_sandbox`) runs all commands of a turn or a check. Its only way out is our
`proxy`, and we can connect to a port inside it. The agent sandbox holds the agent's own process
with its login, and passes every command on to the command sandbox. `OwnSandbox` runs the node's own
commands in a workspace, such as git, with one sandbox for an operation. The first and the last have
the same first process, `inside/server.py`, which `running` starts and talks to. `mounts`,
`toolchains`, `managers` and `environment` decide what a sandbox shows, and `caps`, `memory` and
`seccomp` what it may use. If a policy is not confined, the same calls run on the host.

A clone has a lasting `home`, which starts as a copy of its repository's `cache`. `services` run
beside the commands, and a preview runs `on_a_copy` of the workspace. `registries` and `neighbours`
give a project what it has around it at the desk, without credentials. After a failure, `missing`
and `desk` name what else it may need, and `container` the options that a container around us lacks.
"""

from shadowclone_hub.sandbox.agent_sandbox import real_program
from shadowclone_hub.sandbox.bubblewrap import largest_folder_in_memory, why_unavailable
from shadowclone_hub.sandbox.cache import cached_home, copy_home
from shadowclone_hub.sandbox.command_sandbox import open_sandbox, open_setup
from shadowclone_hub.sandbox.container import container_advice
from shadowclone_hub.sandbox.desk import missing_files, missing_variables, unclear_addresses
from shadowclone_hub.sandbox.environment import (
    CA_VARIABLES,
    basic_environment,
    passed_on,
    project_variables,
)
from shadowclone_hub.sandbox.fingerprint import setup_fingerprint
from shadowclone_hub.sandbox.hosts import parse_host, parse_port
from shadowclone_hub.sandbox.memory import join_memory_cap, with_memory_cap
from shadowclone_hub.sandbox.missing import missing_paths, missing_ports
from shadowclone_hub.sandbox.mounts import refuse_writable_programs
from shadowclone_hub.sandbox.own_sandbox import OwnSandbox
from shadowclone_hub.sandbox.policy import AgentSandbox, Ask, Policy, Sandbox, Share, SharedSandbox
from shadowclone_hub.sandbox.registries import missing_registry_files
from shadowclone_hub.sandbox.services import FailedService, started_services
from shadowclone_hub.sandbox.session import unused_since
from shadowclone_hub.sandbox.warming import warm_up_sandboxes

__all__ = [
    "CA_VARIABLES",
    "AgentSandbox",
    "Ask",
    "FailedService",
    "OwnSandbox",
    "Policy",
    "Sandbox",
    "Share",
    "SharedSandbox",
    "basic_environment",
    "cached_home",
    "container_advice",
    "copy_home",
    "join_memory_cap",
    "largest_folder_in_memory",
    "missing_files",
    "missing_paths",
    "missing_ports",
    "missing_registry_files",
    "missing_variables",
    "open_sandbox",
    "open_setup",
    "parse_host",
    "parse_port",
    "passed_on",
    "project_variables",
    "real_program",
    "refuse_writable_programs",
    "setup_fingerprint",
    "started_services",
    "unclear_addresses",
    "unused_since",
    "warm_up_sandboxes",
    "why_unavailable",
    "with_memory_cap",
]
