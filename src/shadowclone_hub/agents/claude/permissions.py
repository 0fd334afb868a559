"""What Claude Code may do without asking, from the clone's mode and the owner's own rules."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from shadowclone_hub.agents.claude.configuration import ClaudeConfiguration
from shadowclone_hub.agents.configuration import absolute, expanded
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.agents.strays import WRITING_TOOLS
from shadowclone_hub.model.kinds import Traits

# These outlast a turn, leave the workspace or reach the owner's other agents.
DENIED_TOOLS = (
    *("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "Monitor", "RemoteTrigger"),
    *("Workflow", "EnterWorktree", "ExitWorktree", "ListAgents", "SendMessage"),
)
_FILE_TOOLS = ("Read", "Grep", "Glob", *WRITING_TOOLS)
# These act in the agent's own process, so an allow rule for one would widen the sandbox.
_WIDENING = (*_FILE_TOOLS, "WebFetch")
_RULE = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


def permission_mode(traits: Traits) -> str:
    """Choose the value of `--permission-mode` for a kind of clone."""
    if traits.must_plan:
        return "plan"
    return "acceptEdits" if traits.builds else "manual"


def owners_permissions(given: Json, request: LaunchRequest, user_folder: Path | None) -> Json:
    """Translate the `permissions` of one of the owner's files, without what allows too much."""
    permissions = without(given, "defaultMode", "additionalDirectories")
    for decision in ("allow", "ask", "deny"):
        dropped = _dropped_tools(decision, request)
        kept = [rule for rule in texts(given.get(decision)) if _tool(rule) not in dropped]
        permissions[decision] = [new for old in kept for new in _rules(old, request, user_folder)]
    if not request.confined:
        folders = texts(given.get("additionalDirectories"))
        permissions["additionalDirectories"] = [_path(each, request, None) for each in folders]
    return permissions


def _dropped_tools(decision: str, request: LaunchRequest) -> Sequence[str]:
    """List the tools for which the owner's rules of this kind do not hold in a clone."""
    if decision != "allow":
        return ["Bash"] if request.stand_in else []  # the self-test's command has to run
    if request.confined:
        return _WIDENING
    return [] if request.kind.traits.builds else WRITING_TOOLS


def our_permissions(
    request: LaunchRequest, readable: Sequence[Path], secret: Sequence[Path]
) -> Json:
    """Make the rules that hold beside the owner's."""
    traits = request.kind.traits
    allow = [f"Read({_under(path)})" for path in readable]
    ask: list[str] = []
    # It is a working folder, so edits would need no permission, and its skills would load.
    deny = [*DENIED_TOOLS, f"Edit({_under(request.private / 'untracked')})"]
    if not (traits.builds or traits.may_plan):  # a plan, too, is written to a file
        deny += WRITING_TOOLS
    if not traits.may_plan:
        deny.append("EnterPlanMode")
    if request.confined:
        allow += ["Bash", "Skill", "Read(//tmp/**)"]  # the sandbox's own /tmp
        if traits.builds:
            allow.append("Edit(//tmp/**)")
        # An ask rule beats whatever a skill or a subagent allows itself.
        ask += ["WebFetch", f"Edit({_under(request.private)})"]
        # Not all of /proc: these hold for a command's words too, and /dev/stderr leads there.
        deny += ["Read(//proc/**/environ)", "Read(//proc/**/mem)", "Edit(//proc/**/mem)"]
        for tool in ("Read", "Edit"):
            for path in secret:
                deny += [f"{tool}({_anchored(path)})", f"{tool}({_under(path)})"]
    return {"allow": allow, "ask": ask, "deny": deny, "disableBypassPermissionsMode": "disable"}


def widening_rules(permissions: Json) -> list[str]:
    """List the owner's allow rules that would widen the sandbox."""
    return [rule for rule in texts(permissions.get("allow")) if _tool(rule) in _WIDENING]


def checkout_rules(request: LaunchRequest) -> list[str]:
    """Make ask rules that guard the checkout. They beat allow rules.

    They are for the terminal interface, which has no hook of ours.
    """
    if request.policy.workspace.is_relative_to(request.checkout):
        return []
    return [f"Edit({_under(request.checkout)})", f"Bash(*{request.checkout}*)"]


def asks_about_commands(configuration: ClaudeConfiguration) -> bool:
    """Whether the owner has an ask rule for commands."""
    return any(
        _tool(rule) == "Bash"
        for rule in texts(table(configuration.settings, "permissions").get("ask"))
    )


def _tool(rule: str) -> str:
    """Return the name of the tool that a rule is about."""
    return rule.partition("(")[0].strip()


def _rules(rule: str, request: LaunchRequest, user_folder: Path | None) -> Iterator[str]:
    """Yield the rule, and rules that say of the workspace what it says of the checkout."""
    workspace = request.policy.workspace
    found = _RULE.fullmatch(rule.strip())
    if found is None or found[1] not in _FILE_TOOLS:
        yield from dict.fromkeys([rule, rule.replace(f"{request.checkout}/", f"{workspace}/")])
        return
    tool, pattern = found.groups()
    if user_folder and pattern.startswith("/") and not pattern.startswith("//"):
        pattern = _anchored(user_folder) + pattern
    yield f"{tool}({pattern})"
    if pattern.startswith(("//", "~/")):
        parts = expanded(pattern.removeprefix("/"), request.environ).parts
        for rest in dict.fromkeys(_remainders(parts, request.checkout.parts)):
            yield f"{tool}({_anchored(workspace)}/{rest})"


def _remainders(pattern: Sequence[str], folder: Sequence[str]) -> Iterator[str]:
    """Yield what is left of a path pattern, for each way in which its start fits the folder."""
    if not pattern or not folder:
        yield "/".join(pattern) or "**"
    elif pattern[0] == "**":
        yield from _remainders(pattern, folder[1:])
        yield from _remainders(pattern[1:], folder)
    elif fnmatchcase(folder[0], pattern[0]):
        yield from _remainders(pattern[1:], folder[1:])


def own_sandbox(sandbox: Json, request: LaunchRequest, user_folder: Path | None) -> Json:
    """Translate the paths in the settings of Claude Code's own sandbox."""
    filesystem = dict(table(sandbox, "filesystem"))
    for name in filesystem.keys() & {"allowRead", "allowWrite", "denyRead", "denyWrite"}:
        filesystem[name] = [
            _path(path, request, user_folder) for path in texts(filesystem.get(name))
        ]
    return sandbox | {"filesystem": filesystem}


def _path(text: str, request: LaunchRequest, user_folder: Path | None) -> str:
    """Return where a setting's path leads for the owner, or the same place in the workspace."""
    policy = request.policy
    start = user_folder or request.checkout / policy.folder
    path = Path(absolute(text.replace("//", "/"), start, request.environ))
    if path.is_relative_to(request.checkout):
        path = policy.workspace / path.relative_to(request.checkout)
    return str(path)


def _anchored(path: Path) -> str:
    """Make a rule's pattern for just this path, whatever its name holds."""
    return "/" + re.sub(r"[*?\[\]]", r"\\\g<0>", str(path))


def _under(folder: Path) -> str:
    """Make a rule's pattern for all that is in a folder."""
    return f"{_anchored(folder)}/**"
