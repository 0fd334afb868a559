"""A registered repository's bases, and what a clone's record says of the one that it got."""

from pathlib import Path

from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Work
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.git.bases import Bases, ChosenBase
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.warnings import Warn


def bases_of(context: NodeContext, repository: Repository) -> Bases:
    return Bases(Path(repository.path), context.environ, context.home.lock_file("fetch").parent)


async def default_base(context: NodeContext, repository: Repository) -> ChosenBase:
    """Return where a clone starts if its `start` names no base."""
    bases = bases_of(context, repository)
    try:
        return await bases.default(repository.base, prefers_origin=repository.publish)
    except Refusal as refusal:
        if refusal.code != Code.NOT_FOUND or repository.base is None:
            raise
        advice = "That is its default base, which the owner changes with `repo add PATH --base`."
        raise Refusal(Code.NOT_FOUND, f"{refusal.message} {advice}") from None


def take_base(work: Work, choice: ChosenBase) -> None:
    """Make a base the work's own, with its warnings in place of those of the last."""
    work.base = choice.base
    work.set_lasting(Warn.BASE_NOT_FETCHED, choice.not_fetched)
    work.set_lasting(Warn.BASE_DIFFERS, choice.differs)
