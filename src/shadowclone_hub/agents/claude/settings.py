"""Turns the owner's settings into a clone's: all of them but a short list. There is no I/O."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from shadowclone_hub.agents.claude.configuration import HELPERS, OwnersConfiguration, expanded, home
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.kinds import Kind

# Each has the agent's own process run a program.
_PROGRAMS = (
    *("hooks", "statusLine", "subagentStatusLine", "fileSuggestion", "processWrapper"),
    "policyHelper",
)
# A launch passes these on in another way.
_MOVED = ("env", "apiKeyHelper", "enabledPlugins", "extraKnownMarketplaces", "autoMemoryDirectory")
# These outlast a turn, leave the workspace or reach the owner's other agents.
DENIED_TOOLS = (
    *("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "Monitor", "RemoteTrigger"),
    *("Workflow", "EnterWorktree", "ExitWorktree", "ListAgents", "SendMessage"),
)
_WRITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_FILE_TOOLS = ("Read", "Grep", "Glob", *_WRITING_TOOLS)
# These act in the agent's own process, so an allow rule for one would widen the sandbox.
_WIDENING = (*_FILE_TOOLS, "WebFetch")
_RUN_BY_US = ("apiKeyHelper", "awsCredentialExport")
_RULE = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


def for_clone(settings: Json, job: LaunchRequest, user_folder: Path | None = None) -> Json:
    """One of the owner's settings files. `user_folder` holds it, unless it is a project's."""
    confined = job.command_sandbox.policy.confined
    # A plan's file in the workspace would be saved as work.
    kept = without(settings, *_PROGRAMS, *_MOVED, "plansDirectory", "sandbox")
    kept = without(kept, *HELPERS) if confined else kept
    kept = without(kept, "forceLoginMethod", "forceLoginOrgUUID") if job.stand_in else kept
    kept |= {name: trusted_command(kept[name], job) for name in HELPERS if name in kept}
    given = table(settings, "permissions")
    permissions = without(given, "defaultMode", "additionalDirectories")
    for decision in ("allow", "ask", "deny"):
        rules = texts(given.get(decision))
        if decision == "allow":
            dropped = _WIDENING if confined else () if job.kind.traits.writes else _WRITING_TOOLS
            rules = [rule for rule in rules if _tool(rule) not in dropped]
        elif job.stand_in:  # the rehearsal's command has to run
            rules = [rule for rule in rules if _tool(rule) != "Bash"]
        permissions[decision] = [new for old in rules for new in _rules(old, job, user_folder)]
    if not confined:
        folders = texts(given.get("additionalDirectories"))
        permissions["additionalDirectories"] = [_path(folder, job, None) for folder in folders]
        if sandbox := table(settings, "sandbox"):
            kept["sandbox"] = _own_sandbox(sandbox, job, user_folder)
    return kept | {"permissions": permissions}


def ours(
    job: LaunchRequest, memory: Path, readable: Sequence[Path], secret: Sequence[Path]
) -> Json:
    """The settings that win over the owner's."""
    allow = [f"Read({_under(path)})" for path in readable]
    ask: list[str] = []
    # It is a working folder, so edits would need no permission, and its skills would load.
    deny = [*DENIED_TOOLS, f"Edit({_under(job.private / 'untracked')})"]
    if job.kind is Kind.QUESTION:
        deny += [*_WRITING_TOOLS, "EnterPlanMode"]
    settings: Json = {
        "disableAllHooks": True,
        "crossSessionInbound": "refuse",
        "useAutoModeDuringPlan": False,
        "autoMemoryDirectory": str(memory),
        "cleanupPeriodDays": 36500,  # the conversation lasts as long as the clone
    }
    if job.command_sandbox.policy.confined:
        settings["sandbox"] = {"enabled": False}
        # Deny rules do not cover what the user's own instructions import.
        settings["claudeMdExcludes"] = [
            f"{p}{end}" for p in ("/proc", *secret) for end in ("", "/**")
        ]
        allow += ["Bash", "Skill", "Read(//tmp/**)"]  # the sandbox's own /tmp
        allow += ["Edit(//tmp/**)"] if job.kind.traits.writes else []
        # An ask rule beats whatever a skill or a subagent allows itself.
        ask += ["WebFetch", f"Edit({_under(job.private)})"]
        # Not all of /proc: these hold for a command's words too, and /dev/stderr leads there.
        deny += ["Read(//proc/**/environ)", "Read(//proc/**/mem)", "Edit(//proc/**/mem)"]
        for tool in ("Read", "Edit"):
            deny += [f"{tool}({rule})" for p in secret for rule in (_anchored(p), _under(p))]
    permissions = {"allow": allow, "ask": ask, "deny": deny}
    return settings | {"permissions": permissions | {"disableBypassPermissionsMode": "disable"}}


def checkout_rules(job: LaunchRequest) -> list[str]:
    """Ask rules for the terminal interface, which has no hook of ours. They beat allow rules."""
    if job.command_sandbox.policy.workspace.is_relative_to(job.checkout):
        return []
    return [f"Edit({_under(job.checkout)})", f"Bash(*{job.checkout}*)"]


def asks_about_commands(configuration: OwnersConfiguration) -> bool:
    return any(
        _tool(rule) == "Bash"
        for rule in texts(table(configuration.settings, "permissions").get("ask"))
    )


def trusted_command(command: object, job: LaunchRequest) -> str:
    """A clone's branch may be checked out, so a script in the checkout runs from our copy."""
    spellings = [str(job.checkout)]
    if job.checkout.is_relative_to(user_home := home(job.environ)):
        below = job.checkout.relative_to(user_home)
        spellings += [f"{start}/{below}" for start in ("~", "$HOME", "${HOME}")]
    checkout = "|".join(map(re.escape, spellings))
    return re.sub(f"(?:{checkout})/", lambda _: f"{job.project}/", str(command))


def left_out(configuration: OwnersConfiguration, job: LaunchRequest) -> Iterator[str]:
    settings = configuration.settings
    permissions = table(settings, "permissions")
    if programs := [name for name in _PROGRAMS if settings.get(name)]:
        yield f"Settings that run a program are left out: {choices(programs)}."
    if (mode := permissions.get("defaultMode", "acceptEdits")) != "acceptEdits":
        yield f"The repository's mode replaces the setting defaultMode ({mode})."
    needs_trust = (configuration.shared | configuration.local).keys() & {"env", *HELPERS}
    if not configuration.trusted and (
        needs_trust or texts(table(configuration.shared, "permissions").get("allow"))
    ):
        yield (
            "The project's variables, helpers and allow rules are left out. To use them, run "
            f"`claude` in {job.checkout} once, and trust the folder."
        )
    if not job.command_sandbox.policy.confined:
        return
    if helpers := [name for name in HELPERS if name not in _RUN_BY_US and settings.get(name)]:
        yield f"The sandbox runs no helper but for a key, so it leaves out {choices(helpers)}."
    widening = [rule for rule in texts(permissions.get("allow")) if _tool(rule) in _WIDENING]
    widening += [name for name in ("additionalDirectories",) if permissions.get(name)]
    widening += [name for name in ("sandbox",) if settings.get(name)]
    if widening:
        yield (
            f"No setting widens the sandbox, so it leaves out {choices(widening)}. `repo add` "
            "grants more with --readable, --writable and --allow-host."
        )


def _tool(rule: str) -> str:
    return rule.partition("(")[0].strip()


def _rules(rule: str, job: LaunchRequest, user_folder: Path | None) -> Iterator[str]:
    """The rule, and the rules that say of the workspace what it says of the checkout."""
    workspace = job.command_sandbox.policy.workspace
    found = _RULE.fullmatch(rule.strip())
    if found is None or found[1] not in _FILE_TOOLS:
        yield from dict.fromkeys([rule, rule.replace(f"{job.checkout}/", f"{workspace}/")])
        return
    tool, pattern = found.groups()
    if user_folder and pattern.startswith("/") and not pattern.startswith("//"):
        pattern = _anchored(user_folder) + pattern
    yield f"{tool}({pattern})"
    if pattern.startswith(("//", "~/")):
        parts = expanded(pattern.removeprefix("/"), job.environ).parts
        for rest in dict.fromkeys(_remainders(parts, job.checkout.parts)):
            yield f"{tool}({_anchored(workspace)}/{rest})"


def _remainders(pattern: Sequence[str], folder: Sequence[str]) -> Iterator[str]:
    """What is left of a path pattern, for each way in which its start matches the folder."""
    if not pattern or not folder:
        yield "/".join(pattern) or "**"
    elif pattern[0] == "**":
        yield from _remainders(pattern, folder[1:])
        yield from _remainders(pattern[1:], folder)
    elif fnmatchcase(folder[0], pattern[0]):
        yield from _remainders(pattern[1:], folder[1:])


def _own_sandbox(sandbox: Json, job: LaunchRequest, user_folder: Path | None) -> Json:
    filesystem = dict(table(sandbox, "filesystem"))
    for name in filesystem.keys() & {"allowRead", "allowWrite", "denyRead", "denyWrite"}:
        filesystem[name] = [_path(path, job, user_folder) for path in texts(filesystem.get(name))]
    return sandbox | {"filesystem": filesystem}


def _path(text: str, job: LaunchRequest, user_folder: Path | None) -> str:
    """Where a setting's path leads at the desk, or the same place in the workspace."""
    policy = job.command_sandbox.policy
    start = user_folder or job.checkout / policy.folder
    path = Path(os.path.normpath(start / expanded(text.replace("//", "/"), job.environ)))
    if path.is_relative_to(job.checkout):
        path = policy.workspace / path.relative_to(job.checkout)
    return str(path)


def _anchored(path: Path) -> str:
    """A rule's pattern for just this path, whatever its name holds."""
    return "/" + re.sub(r"[*?\[\]]", r"\\\g<0>", str(path))


def _under(folder: Path) -> str:
    return f"{_anchored(folder)}/**"
