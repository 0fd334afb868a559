"""Turns the owner's settings into a clone's: all of them but a short list. There is no I/O."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shadowclone_hub.agents.claude.configuration import HELPERS, ClaudeConfiguration
from shadowclone_hub.agents.claude.permissions import (
    our_permissions,
    own_sandbox,
    owners_permissions,
    widening_rules,
)
from shadowclone_hub.agents.configuration import home
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest, Mode
from shadowclone_hub.agents.shapes import table, texts, without
from shadowclone_hub.base.text import choices

# Each has the agent's own process run a program.
_PROGRAMS = (
    *("hooks", "statusLine", "subagentStatusLine", "fileSuggestion", "processWrapper"),
    "policyHelper",
)
# A launch passes these on in another way.
_MOVED = ("env", "apiKeyHelper", "enabledPlugins", "extraKnownMarketplaces", "autoMemoryDirectory")
_RUN_BY_US = ("apiKeyHelper", "awsCredentialExport")


def for_clone(settings: Json, request: LaunchRequest, user_folder: Path | None = None) -> Json:
    """Make a clone's copy of one of the owner's settings files.

    `user_folder` holds that file, unless it is a project's.
    """
    # A plan's file in the workspace would be saved as work.
    kept = without(settings, *_PROGRAMS, *_MOVED, "plansDirectory", "sandbox")
    if request.confined:
        kept = without(kept, *HELPERS)
    elif sandbox := table(settings, "sandbox"):
        kept["sandbox"] = own_sandbox(sandbox, request, user_folder)
    if request.stand_in:
        kept = without(kept, "forceLoginMethod", "forceLoginOrgUUID")
    kept |= {name: trusted_command(kept[name], request) for name in HELPERS if kept.get(name)}
    kept["permissions"] = owners_permissions(table(settings, "permissions"), request, user_folder)
    return kept


def ours(
    request: LaunchRequest, memory: Path, readable: Sequence[Path], secret: Sequence[Path]
) -> Json:
    """Make the settings that win over the owner's."""
    settings: Json = {
        "disableAllHooks": True,
        "crossSessionInbound": "refuse",
        "useAutoModeDuringPlan": False,
        "autoMemoryDirectory": str(memory),
        "cleanupPeriodDays": 36500,  # the conversation lasts as long as the clone
    }
    if request.confined:
        settings["sandbox"] = {"enabled": False}
        # Deny rules do not cover what the user's own instructions import.
        settings["claudeMdExcludes"] = [
            f"{p}{end}" for p in ("/proc", *secret) for end in ("", "/**")
        ]
    return settings | {"permissions": our_permissions(request, readable, secret)}


def default_sandbox(configuration: ClaudeConfiguration, request: LaunchRequest) -> Json:
    """Make the settings that turn Claude Code's own sandbox on in `ask`, if the owner's are silent.

    A command that stays inside it runs unasked, unless the clone may only read.
    """
    owners = table(configuration.settings, "sandbox")
    if request.mode != Mode.ASK or "enabled" in owners:
        return {}
    is_quiet = request.kind.traits.writes and owners.get("autoAllowBashIfSandboxed") is not False
    return {"enabled": True, "autoAllowBashIfSandboxed": is_quiet}


def trusted_command(command: object, request: LaunchRequest) -> str:
    """Rewrite a helper's command so that a script in the checkout runs from our copy of it.

    A clone's branch may be checked out there.
    """
    spellings = [str(request.checkout)]
    user_home = home(request.environ)
    if request.checkout.is_relative_to(user_home):
        below = request.checkout.relative_to(user_home)
        spellings += [f"{start}/{below}" for start in ("~", "$HOME", "${HOME}")]
    checkout = "|".join(map(re.escape, spellings))
    return re.sub(f"(?:{checkout})/", lambda _: f"{request.project}/", str(command))


def left_out(configuration: ClaudeConfiguration, request: LaunchRequest) -> Iterator[str]:
    """Yield a sentence for each part of the owner's settings that a clone lacks."""
    settings = configuration.settings
    permissions = table(settings, "permissions")
    if programs := [name for name in _PROGRAMS if settings.get(name)]:
        yield f"Settings that run a program are left out: {choices(programs)}."
    mode = permissions.get("defaultMode", "acceptEdits")
    if mode != "acceptEdits":
        yield f"The repository's mode replaces the setting defaultMode ({mode})."
    needs_trust = (configuration.shared | configuration.local).keys() & {"env", *HELPERS}
    allows = texts(table(configuration.shared, "permissions").get("allow"))
    if not configuration.trusted and (needs_trust or allows):
        yield (
            "The project's variables, helpers and allow rules are left out. To use them, run "
            f"`claude` in {request.checkout} once, and trust the folder."
        )
    if not request.confined:
        return
    if helpers := [name for name in HELPERS if name not in _RUN_BY_US and settings.get(name)]:
        yield f"The sandbox runs no helper but for a key, so it leaves out {choices(helpers)}."
    widening = widening_rules(permissions)
    if permissions.get("additionalDirectories"):
        widening.append("additionalDirectories")
    if table(settings, "sandbox") not in ({}, {"enabled": False}):
        widening.append("sandbox")
    if widening:
        yield (
            f"No setting widens the sandbox, so it leaves out {choices(widening)}. `repo add` "
            "grants more with --readable, --writable and --allow-host."
        )
