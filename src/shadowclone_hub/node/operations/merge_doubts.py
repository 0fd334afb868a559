"""What in a clone's work may be merged only once the owner has confirmed it."""

from collections.abc import Collection

from shadowclone_hub.base.text import choices, counted, one_line
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.trials import Trial
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.operations.outgoing import Doubts, name_commits

_LINE_LENGTH = 500


def is_unchecked(context: NodeContext, clone: Clone) -> bool:
    """Say whether the clone's check was a found one, which fails on its base too."""
    check = context.store.turns.check_of_tip(clone)
    return bool(check and check.inconclusive)


async def merge_doubts(
    context: NodeContext, clone: Clone, work: str, trial: Trial, made: Collection[str]
) -> Doubts | None:
    """Return what needs the owner's word. `made` are the commits that we added to the clone's."""
    lines = []
    if trial.install_files:
        files = choices(trial.install_files)
        lines.append(f"It changes install files, which the next setup runs: {files}.")
    if trial.instructions:
        files = choices(trial.instructions)
        lines.append(f"It changes instructions, which agents at the desk follow: {files}.")
    codes = [Warn.CHECK_CHANGED, Warn.NOT_ON_BRANCH]
    if is_unchecked(context, clone):
        codes.append(Warn.BASE_FAILS)
    lines += [warning.text for warning in clone.work.lasting if warning.code in codes]
    if clone.request.from_fork or (clone.request.topic and clone.request.topic.is_pull):
        lines.append("It builds on a pull request's commits, which may be a stranger's.")
    others = await _commits_of_others(context, clone, work, trial, made)
    mask = context.masker(clone)
    if others:
        named = await name_commits(context.workspace(clone).owner(), mask, others)
        lines.append(f"It brings {counted(len(others), 'commit')} that no clone made: {named}.")
    if not lines:
        return None
    said = "\n".join(one_line(mask(line), _LINE_LENGTH) for line in lines)
    risk = (
        f"Once it is merged into {one_line(trial.target.branch)}, the work is trusted and run "
        f"like any other code there.\n{quote_data(said)}"
    )
    return Doubts(risk, [*lines, *trial.to_confirm, *others])


async def _commits_of_others(
    context: NodeContext, clone: Clone, work: str, trial: Trial, made: Collection[str]
) -> list[str]:
    """List the commits that the base would gain from origin's branches or from other history."""
    store = context.store
    # Work may build on another clone's, and a save counts as own whatever it finds on the branch.
    taken_in = {
        commit
        for other in filter(None, map(store.find, store.of_repository(clone.repository.path)))
        for commit in other.publication.taken_in
    }
    own = {*(clone.work.ledger.own or ()), *made} - taken_in
    gained = await context.workspace(clone).owner().history([work], [trial.target.onto.commit])
    return [commit for commit in gained if commit not in own]
