"""Codex in a folder of its own, with the owner's login, model and provider."""

import os
from pathlib import Path

import tomli_w

from shadowclone_hub.agents.codex.driver import CodexDriver
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.launch import BRIEFING, LOGIN, Launch, Plan
from shadowclone_hub.agents.owner_settings import codex_config, codex_folder
from shadowclone_hub.base.home import write_private
from shadowclone_hub.clones.store.registry import Mode
from shadowclone_hub.sandbox.bubblewrap import Mount
from shadowclone_hub.sandbox.commands import Role

_FEATURES = {
    **dict.fromkeys(("apps", "plugins", "hooks", "shell_snapshot"), False),
    "default_mode_request_user_input": True,
}
_PERMISSIONS: dict[Mode, Json] = {
    Mode.SANDBOXED: {"approvalPolicy": "on-request", "permissions": "clone"},
    Mode.ASK: {"approvalPolicy": "on-request", "sandbox": "workspace-write"},
    Mode.UNRESTRICTED: {"approvalPolicy": "never", "sandbox": "danger-full-access"},
}
# Only with this does Codex ask about a host, where it would otherwise just block it.
_REQUIREMENTS_FILE = Path("/etc/codex/requirements.toml")
_REQUIREMENTS = {"experimental_network": {"enabled": True}}
_MOST_INSTRUCTION_BYTES = 64 * 1024


async def launch_codex(plan: Plan) -> Launch:
    clone, private, workspace = plan.clone, plan.private, str(plan.sandbox.workspace)
    config, provider_variables = codex_config(os.environ)
    config |= {
        "check_for_update_on_startup": False,
        "features": dict(_FEATURES),
        # A trusted project could bring MCP servers and hooks of its own.
        "projects": {workspace: {"trust_level": "untrusted"}},
    }
    login, mounts = codex_folder(os.environ), []
    if clone.confined:
        _confine(config, plan, [*plan.login_variables, *provider_variables])
        login, mounts = LOGIN, plan.mounts(login)
        if not os.path.lexists(_REQUIREMENTS_FILE):  # an administrator's is never covered
            write_private(private / "requirements.toml", tomli_w.dumps(_REQUIREMENTS))
            mounts.append(Mount(_REQUIREMENTS_FILE, private / "requirements.toml"))
    write_private(private / "config.toml", tomli_w.dumps(config))
    (private / "auth.json").unlink(missing_ok=True)
    (private / "auth.json").symlink_to(login / "auth.json")
    options = {
        "cwd": workspace,
        "model": clone.model,
        "developerInstructions": f"{BRIEFING}\n\n{await _instructions(plan)}",
        **_PERMISSIONS[clone.repository.mode],
    }
    variables = plan.variables | {"CODEX_HOME": str(private)}
    return Launch(
        plan.sandbox.command(Role.AGENT, [*plan.argv, "app-server"], variables, mounts),
        CodexDriver(options, clone.conversation, [letter.id for letter in plan.doubtful]),
    )


def _confine(config: Json, plan: Plan, hidden_variables: list[str]) -> None:
    """Its own sandbox keeps its commands from the login and the network, which ours gives it."""
    git = plan.sandbox.workspace / ".git"
    config["features"]["network_proxy"] = True
    config["allow_login_shell"] = False
    config["shell_environment_policy"] = {"exclude": hidden_variables}
    config["default_permissions"] = "clone"
    config["permissions"] = {
        "clone": {
            "extends": ":workspace",
            "filesystem": {
                **dict.fromkeys([*plan.writable, str(git)], "write"),
                **dict.fromkeys(map(str, (plan.private, git / "config", git / "hooks")), "read"),
                str(LOGIN): "deny",
            },
            "network": {
                "enabled": True,
                "allow_local_binding": True,
                "dangerously_allow_all_unix_sockets": True,  # their own; ours hides the host's
                "domains": dict.fromkeys(plan.clone.repository.allow_hosts, "allow"),
            },
        }
    }


async def _instructions(plan: Plan) -> str:
    """An untrusted project's AGENTS.md is not loaded. It is read confined, as it may be a link."""
    text = await plan.sandbox.run("head", "-c", str(_MOST_INSTRUCTION_BYTES), "AGENTS.md")
    return f"The repository's AGENTS.md:\n\n{text.decode('utf-8-sig', 'replace')}" if text else ""
