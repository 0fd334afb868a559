"""Starts Codex in a folder of its own. In `sandboxed`, all its tools run in the command sandbox."""

import contextlib
import json
from pathlib import Path

import attrs
import psutil
import tomli_w
import trio

from shadowclone_hub.agents.codex.configuration import provider_of, read_configuration, read_toml
from shadowclone_hub.agents.codex.driver import CodexDriver
from shadowclone_hub.agents.codex.folder import (
    EXEC_SERVER,
    fill_folder,
    send_tools_to_the_command_sandbox,
)
from shadowclone_hub.agents.codex.login import CodexLogin, login_for
from shadowclone_hub.agents.codex.permissions import covers, permissions_for
from shadowclone_hub.agents.codex.servers import COMMAND_SANDBOX, choose_servers, identities_of
from shadowclone_hub.agents.codex.session import CodexOptions
from shadowclone_hub.agents.codex.skills import link_skills
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.folder import take_over
from shadowclone_hub.agents.kind import Launch, LaunchRequest, Wire
from shadowclone_hub.agents.servers import McpServers
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, started
from shadowclone_hub.sandbox import AgentSandbox, Share, basic_environment, real_program

_REQUIREMENTS = Path("/etc/codex/requirements.toml")
_SECONDS = 60


@attrs.frozen(kw_only=True)
class _CodexLaunch:
    """All that the owner's configuration comes to, once the agent's folder is filled."""

    argv: list[str]
    variables: dict[str, str] = attrs.field(repr=False)
    agent_sandbox: AgentSandbox
    options: CodexOptions
    secrets: list[str] = attrs.field(repr=False)
    left_out: list[str]
    login: CodexLogin


async def launch_turn(request: LaunchRequest) -> Launch:
    """Make the command and the driver for one turn."""
    ready = await _prepare(request)
    command = await request.command_sandbox.agent_command(
        [*ready.argv, "app-server"], ready.variables, ready.agent_sandbox
    )
    return Launch(
        command,
        CodexDriver(ready.options),
        ready.secrets,
        ready.left_out,
        login=ready.login.file,
        login_is_renewed=ready.login.is_renewed,
    )


async def launch_terminal(request: LaunchRequest) -> Command:
    """Make the command for Codex's terminal interface, on the clone's conversation."""
    ready = await _prepare(request)
    options = ready.options.thread_options
    argv = list(ready.argv)
    if request.conversation:
        argv += ["resume", request.conversation]
    # The daemon would outlive the terminal, and take messages from other programs.
    argv += ["--no-daemon", "--cd", options["cwd"]]
    # A thread that is resumed keeps what it had, unless it is told.
    if "sandbox" in options:
        argv += ["--sandbox", options["sandbox"]]
    else:
        argv += ["--config", f"default_permissions={json.dumps(options['permissions'])}"]
    if options["approvalPolicy"] == "on-request":
        argv += ["--ask-for-approval", "on-request"]
    argv += ["--config", f"model_provider={json.dumps(options['modelProvider'])}"]
    if request.model:
        argv += ["--model", request.model]
    if not request.confined:
        argv.append("--dangerously-bypass-hook-trust")
    agent_sandbox = attrs.evolve(ready.agent_sandbox, terminal=True)
    return await request.command_sandbox.agent_command(argv, ready.variables, agent_sandbox)


async def _prepare(request: LaunchRequest) -> _CodexLaunch:
    """Read the owner's configuration and login, and fill the agent's folder."""
    await trio.to_thread.run_sync(take_over, request.private, Wire.CODEX)
    configuration = await trio.to_thread.run_sync(read_configuration, request)
    login = await login_for(request, configuration.config)
    config = login.config
    allowed = await permissions_for(request, config)
    servers = choose_servers(request, config, login.keys)
    ours = allowed.config | {"mcp_servers": servers.config}
    settings_left_out = await fill_folder(request, configuration, login, ours)
    in_both, skills_left_out = await trio.to_thread.run_sync(link_skills, request, configuration)
    refuse_tainted(request, (share.source for share in (*in_both, *login.shown)))
    argv = request.agent.argv(request.environ)
    agent_sandbox = AgentSandbox()
    if request.confined:
        argv = await _native(request, argv)
        send_tools_to_the_command_sandbox(request, argv[0])
        package = Path(argv[0]).parent.parent  # it brings rg, for commands
        if (package / "codex-package.json").exists():
            in_both.append(Share(package))
        covered = await trio.to_thread.run_sync(covers, request, config)
        read_by_commands = [Share(request.private / name) for name in ("skills", "memories")]
        agent_sandbox = AgentSandbox(
            shown=[*in_both, Share(request.private, writable=True), *login.shown],
            shared=[*in_both, *read_by_commands, *covered],
            files={_REQUIREMENTS: _requirements(servers)},
            executable=[Path(argv[0]).with_name("codex-code-mode-host")],
        )
    return _CodexLaunch(
        argv=argv,
        variables=login.variables | servers.variables | {"CODEX_HOME": str(request.private)},
        agent_sandbox=agent_sandbox,
        options=_session_options(request, config, allowed.thread_options, login.remedy),
        secrets=login.keys + login.other_secrets + servers.secrets,
        left_out=settings_left_out + skills_left_out + servers.left_out + allowed.left_out,
        login=login,
    )


def _session_options(
    request: LaunchRequest, config: Json, permissions: Json, remedy: str
) -> CodexOptions:
    """Spell out all of a thread's options, since it may come from another machine."""
    start = str(request.policy.start)
    confined = request.confined
    planning = request.kind.traits.must_plan
    planning_effort = config.get("plan_mode_reasoning_effort") if planning else None
    thread_options = {
        "cwd": start,
        "runtimeWorkspaceRoots": [start],
        "model": request.model or config.get("model"),
        "modelProvider": provider_of(config)[0],
        **permissions,
    }
    if not confined:
        thread_options["config"] = {"bypass_hook_trust": True}
    return CodexOptions(
        thread_options=thread_options,
        thread=request.conversation,
        doubtful=[message.id for message in request.doubtful],
        briefing=request.briefing,
        planning=planning,
        effort=request.effort,
        usual_effort=planning_effort or config.get("model_reasoning_effort"),
        environment=COMMAND_SANDBOX if confined else None,
        places=request.places if confined else None,
        remedy=remedy,
    )


def _requirements(servers: McpServers) -> str:
    """Write a requirements.toml that allows only these MCP servers.

    Codex would also load those named in the commands' home, which commands can write.
    """
    requirements = read_toml(_REQUIREMENTS)
    allowed = identities_of(servers)
    if "mcp_servers" in requirements:  # an administrator's list is only narrowed
        allowed = {k: v for k, v in table(requirements, "mcp_servers").items() if k in allowed}
    return tomli_w.dumps(requirements | {"mcp_servers": allowed})


async def _native(request: LaunchRequest, argv: list[str]) -> list[str]:
    """Find the program behind npm's launcher or another wrapper.

    No other may run beside the login. Layouts differ between package managers and versions, so this
    looks at what really starts.
    """
    resolved = await real_program(argv[0], request.environ)
    if len(resolved) == 1 and Path(resolved[0]).name.startswith("codex"):
        return [*resolved, *argv[1:]]
    env = basic_environment(request.environ) | {
        "CODEX_HOME": str(request.private),
        **request.policy.tag,
    }
    hello = {"id": 1, "method": "initialize", "params": {"clientName": "shadowclone-hub"}}
    with trio.move_on_after(_SECONDS), contextlib.suppress(psutil.Error, trio.BrokenResourceError):
        async with started(Command([*argv, *EXEC_SERVER], env)) as child:
            await child.stdin.send_all(json.dumps(hello).encode() + b"\n")
            if await child.stdout.receive_some():
                first = psutil.Process(child.pid)
                for process in reversed([first, *first.children(recursive=True)]):
                    words = process.cmdline()
                    if tuple(words[-3:]) == EXEC_SERVER:
                        return [process.exe(), *words[1:-3]]
    raise OwnerError(
        f"`{argv[0]} exec-server` does not start, and `sandboxed` needs it. Update Codex, or use "
        "--mode ask."
    )
