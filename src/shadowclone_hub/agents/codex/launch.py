"""Starts Codex in a folder of its own. In `sandboxed`, all its tools run in the shop."""

import contextlib
import json
from pathlib import Path

import attrs
import psutil
import tomli_w
import trio

from shadowclone_hub.agents.codex.driver import CodexDriver
from shadowclone_hub.agents.codex.folder import CodexFolder
from shadowclone_hub.agents.codex.hook import install_hook
from shadowclone_hub.agents.codex.login import grant_access
from shadowclone_hub.agents.codex.permissions import covers, permissions_for
from shadowclone_hub.agents.codex.servers import COMMAND_SANDBOX, CodexServers, chosen_servers
from shadowclone_hub.agents.codex.session import CodexOptions
from shadowclone_hub.agents.codex.settings import provider_of, read_settings, read_toml
from shadowclone_hub.agents.codex.skills import link_skills
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Launch, LaunchRequest, Wire
from shadowclone_hub.agents.private import take_over
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import Command, started
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.sandbox import AgentSandbox, Share, basic_environment, real_program

_REQUIREMENTS = Path("/etc/codex/requirements.toml")
_EXEC_SERVER = ("exec-server", "--listen", "stdio")
_SECONDS = 60


@attrs.frozen(kw_only=True)
class _CodexLaunch:
    argv: list[str]
    variables: dict[str, str] = attrs.field(repr=False)
    agent_sandbox: AgentSandbox
    options: CodexOptions
    secrets: list[str] = attrs.field(repr=False)
    left_out: list[str]
    login: Path | None


async def launch(job: LaunchRequest) -> Launch:
    ready = await _prepare(job)
    command = await job.command_sandbox.agent_command(
        [*ready.argv, "app-server"], ready.variables, ready.agent_sandbox
    )
    return Launch(command, CodexDriver(ready.options), ready.secrets, ready.left_out, ready.login)


async def terminal(job: LaunchRequest) -> Command:
    ready = await _prepare(job)
    options = ready.options.thread_options
    # The daemon would outlive the terminal, and take messages from other programs.
    argv = [*ready.argv, *(["resume", job.conversation] if job.conversation else [])]
    argv += ["--no-daemon", "--cd", options["cwd"]]
    # A thread that is resumed keeps what it had, unless it is told.
    if "sandbox" in options:
        argv += ["--sandbox", options["sandbox"]]
    else:
        argv += ["--config", f"default_permissions={json.dumps(options['permissions'])}"]
    if options["approvalPolicy"] == "on-request":
        argv += ["--ask-for-approval", "on-request"]
    argv += ["--config", f"model_provider={json.dumps(options['modelProvider'])}"]
    argv += ["--model", job.model] if job.model else []
    argv += [] if job.command_sandbox.policy.confined else ["--dangerously-bypass-hook-trust"]
    agent_sandbox = attrs.evolve(ready.agent_sandbox, terminal=True)
    return await job.command_sandbox.agent_command(argv, ready.variables, agent_sandbox)


async def _prepare(job: LaunchRequest) -> _CodexLaunch:
    policy = job.command_sandbox.policy
    await trio.to_thread.run_sync(take_over, job.private, Wire.CODEX)
    settings = await trio.to_thread.run_sync(read_settings, job)
    access = await grant_access(job, settings.config)
    config, folder = access.config, CodexFolder(job, settings, access.keys)
    allowed, servers = await permissions_for(job, config), chosen_servers(job, config, access.keys)
    hook = {} if policy.confined else install_hook(job)
    await folder.fill(config, allowed.config | hook | {"mcp_servers": servers.config})
    in_both, skills_left_out = await trio.to_thread.run_sync(link_skills, job, settings)
    refuse_tainted(job, (share.source for share in (*in_both, *access.shown)))
    argv, agent_sandbox = job.agent.argv(job.environ), AgentSandbox()
    (job.private / "environments.toml").unlink(missing_ok=True)
    if policy.confined:
        argv = await _native(job, argv)
        _send_tools_to_the_command_sandbox(job, argv[0])
        package = Path(argv[0]).parent.parent  # it brings rg, for commands
        if (package / "codex-package.json").exists():
            in_both.append(Share(package))
        covered = await trio.to_thread.run_sync(covers, job, config)
        agent_sandbox = AgentSandbox(
            shown=[*in_both, Share(job.private, writable=True), *access.shown],
            shared=[*in_both, *(Share(job.private / n) for n in ("skills", "memories")), *covered],
            files={_REQUIREMENTS: _requirements(servers)},
            executable=[Path(argv[0]).with_name("codex-code-mode-host")],
        )
    return _CodexLaunch(
        argv=argv,
        variables=access.variables | servers.variables | {"CODEX_HOME": str(job.private)},
        agent_sandbox=agent_sandbox,
        options=_session_options(job, config, allowed.thread_options, access.remedy),
        secrets=access.keys + access.other_secrets + servers.secrets,
        left_out=folder.left_out + skills_left_out + servers.left_out + allowed.left_out,
        login=access.file,
    )


def _session_options(
    job: LaunchRequest, config: Json, permissions: Json, remedy: str
) -> CodexOptions:
    """A conversation may come from another machine, so none of its own settings is relied on."""
    start, planning = str(job.command_sandbox.policy.start), job.kind is Kind.PLAN
    confined = job.command_sandbox.policy.confined
    usual_effort = config.get("model_reasoning_effort")
    return CodexOptions(
        thread_options={
            "cwd": start,
            "runtimeWorkspaceRoots": [start],
            "model": job.model or config.get("model"),
            "modelProvider": provider_of(config)[0],
            **permissions,
            **({} if confined else {"config": {"bypass_hook_trust": True}}),
        },
        thread=job.conversation,
        doubtful=[message.id for message in job.doubtful],
        briefing=job.briefing,
        planning=planning,
        effort=job.effort,
        usual_effort=(planning and config.get("plan_mode_reasoning_effort")) or usual_effort,
        environment=COMMAND_SANDBOX if confined else None,
        places=job.places if confined else None,
        remedy=remedy,
    )


def _send_tools_to_the_command_sandbox(job: LaunchRequest, program: str) -> None:
    command_sandbox = {
        "id": COMMAND_SANDBOX,
        "program": str(job.command_sandbox.client),
        "args": [program, *_EXEC_SERVER],
    }
    environments = {
        "default": COMMAND_SANDBOX,
        "include_local": False,
        "environments": [command_sandbox],
    }
    write_private(job.private / "environments.toml", tomli_w.dumps(environments))


def _requirements(servers: CodexServers) -> str:
    """Codex would also load the servers named in the shop's home, which commands can write."""
    requirements = read_toml(_REQUIREMENTS)
    allowed = servers.identities
    if "mcp_servers" in requirements:  # an administrator's list is only narrowed
        allowed = {k: v for k, v in table(requirements, "mcp_servers").items() if k in allowed}
    return tomli_w.dumps(requirements | {"mcp_servers": allowed})


async def _native(job: LaunchRequest, argv: list[str]) -> list[str]:
    """The program behind npm's launcher or another wrapper, as no other may run beside the login.

    Layouts differ between package managers and versions, so this looks at what really starts.
    """
    resolved = await real_program(argv[0], job.environ)
    if len(resolved) == 1 and Path(resolved[0]).name.startswith("codex"):
        return [*resolved, *argv[1:]]
    env = basic_environment(job.environ) | {
        "CODEX_HOME": str(job.private),
        **job.command_sandbox.policy.tag,
    }
    hello = {"id": 1, "method": "initialize", "params": {"clientName": "shadowclone-hub"}}
    with trio.move_on_after(_SECONDS), contextlib.suppress(psutil.Error, trio.BrokenResourceError):
        async with started(Command([*argv, *_EXEC_SERVER], env)) as child:
            await child.stdin.send_all(json.dumps(hello).encode() + b"\n")
            if await child.stdout.receive_some():
                first = psutil.Process(child.pid)
                for process in reversed([first, *first.children(recursive=True)]):
                    if tuple((words := process.cmdline())[-3:]) == _EXEC_SERVER:
                        return [process.exe(), *words[1:-3]]
    raise OwnerError(
        f"`{argv[0]} exec-server` does not start, and `sandboxed` needs it. Update Codex, or use "
        "--mode ask."
    )
