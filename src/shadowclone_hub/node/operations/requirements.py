"""What must hold before work is taken on. Each function raises `Refusal` if it does not."""

import shlex

from shadowclone_hub import sandbox
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.disk import LOW_DISK, is_low_on_disk
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.pool_rule import require_mode_allowed
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal


def require_change(kind: Kind) -> None:
    if not kind.traits.writes:
        message = f"A {kind} changes nothing, so it merges nothing. Leave out `base`, or give"
        raise Refusal(Code.INVALID, f"{message} `kind` change.")


def require_publishing(repository: Repository) -> None:
    if not repository.publish:
        raise _turned_off(repository, "Publishing", "--publish")


def require_merging(repository: Repository) -> None:
    if not repository.merge:
        raise _turned_off(repository, "Merging", "--merge")


def require_seen(clone: Clone, commit: str | None) -> None:
    """Refuse work other than the commit that the caller has seen, if it names one."""
    if commit and not clone.tip.startswith(commit):
        raise Refusal(
            Code.INVALID,
            f"Nothing was done, because its work has changed, and is now {clone.tip[:12]}. Look "
            "at that first.",
        )


def require_disk(context: NodeContext) -> None:
    if is_low_on_disk(context.home):
        raise Refusal(Code.LIMIT, f"{LOW_DISK} No clone starts until the owner frees some.")


async def require_sandbox(context: NodeContext, repository: Repository) -> None:
    """Refuse a sandboxed repository on a machine where the sandbox does not work.

    A pool's member refuses any other as well.
    """
    require_mode_allowed(context.home, repository)
    if repository.mode == Mode.SANDBOXED and (
        cause := await sandbox.why_unavailable(context.environ)
    ):
        raise Refusal(Code.INVALID, f"{repository.name} is sandboxed, so nothing ran. {cause}")


def _turned_off(repository: Repository, what: str, option: str) -> Refusal:
    command = f"shadowclone-hub repo add {shlex.quote(str(repository.place))} {option}"
    return Refusal(
        Code.INVALID,
        f"{what} is off for {repository.name}. The owner turns it on with `{command}` on its "
        "machine.",
    )
