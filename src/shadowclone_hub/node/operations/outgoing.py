"""Reads every commit that a push would send, and refuses what must not leave."""

from collections.abc import Iterable, Mapping

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.text import choices, counted, one_line
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.secrets import held_by_base
from shadowclone_hub.git.command import Git
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.workspaces import Found, Leak

_MOST_NAMED_COMMITS = 5
_PLACES_LENGTH = 500
_DOUBTS = {
    Found.SECRET: "a value that would be a secret, but that commits made by hand hold too, in",
    Found.PLAIN_PASSWORD: "a word or number that is also a password on this machine, in",
    Found.KEY_SHAPE: "text that is shaped like a key, in",
    Found.PRIVATE_FILE: "a copy of a file that .worktreeinclude brought, in",
}

Commits = Mapping[str, list[str]]


@attrs.frozen
class Doubts:
    """What may leave only once the owner has confirmed it."""

    risk: str
    facts: list[str]


def own_among(clone: Clone, commits: Commits) -> dict[str, list[str]]:
    """Return those of these commits that the clone itself made."""
    own = set(clone.work.ledger.own or ())
    return {commit: parents for commit, parents in commits.items() if commit in own}


def with_own(clone: Clone, commits: Iterable[str]) -> Clone:
    """Return a copy in which these commits, which the node has made, are the clone's own too."""
    ledger = clone.work.ledger
    ledger = attrs.evolve(ledger, own=(*(ledger.own or ()), *commits))
    return attrs.evolve(clone, work=attrs.evolve(clone.work, ledger=ledger))


def published_below(commits: Commits) -> set[str]:
    """Return the commits of origin's on which these unpublished ones build."""
    return {parent for parents in commits.values() for parent in parents} - commits.keys()


async def read_outgoing(
    context: NodeContext, clone: Clone, tip: str, commits: Commits
) -> Doubts | None:
    """Return what needs the owner's word among `commits`, those under `tip` that origin lacks.

    Raises `Refusal` for a known secret.
    """
    if not commits:
        return None
    mask = await trio.to_thread.run_sync(_masker_of_repository, context, clone)
    findings = await _new_to_origin(context, clone, mask, tip, commits)
    secrets = [finding for finding in findings if finding.what == Found.SECRET]
    in_base = await held_by_base(context, clone, {finding.text for finding in secrets})
    if leaks := [finding for finding in secrets if finding.text not in in_base]:
        raise await _refusal(context, clone, mask, tip, leaks)
    lines = await _commits_of_others(context, clone, mask, commits)
    for what, phrase in _DOUBTS.items():
        if alike := [finding for finding in findings if finding.what == what]:
            lines.append(f"{phrase} {_places(alike, mask)}")
    if not lines:
        return None
    risk = "The push would also send this:\n"
    return Doubts(risk + quote_data("; and ".join(lines)), [tip, *sorted(commits), *lines])


def _masker_of_repository(context: NodeContext, clone: Clone) -> Masker:
    """Know the secrets of all the repository's clones, since work may build on another's."""
    ids = {clone.id, *context.store.of_repository(clone.repository.path)}
    return Masker(context.environ, [secret for id in ids for secret in context.secrets_of(id)])


async def _new_to_origin(
    context: NodeContext, clone: Clone, mask: Masker, tip: str, commits: Commits
) -> list[Leak]:
    workspace = context.workspace(clone)
    owner = workspace.owner()
    published = published_below(commits)
    with workspace.temporary_file() as spool:
        findings = await workspaces.scan(
            owner, tip, published, mask.secrets, clone.work.private_files, spool
        )
    texts = {finding.text for finding in findings if finding.what != Found.PRIVATE_FILE}
    public = await workspaces.texts_held(owner, published, texts)
    return [f for f in findings if f.what == Found.PRIVATE_FILE or f.text not in public]


async def _refusal(
    context: NodeContext, clone: Clone, mask: Masker, tip: str, leaks: list[Leak]
) -> Refusal:
    owner = context.workspace(clone).owner()
    rows = await owner.paths("ls-tree", "-r", "-t", tip)
    present = {row.split()[2] for row in rows} | {await owner("rev-parse", f"{tip}^{{tree}}")}
    if in_files := [leak for leak in leaks if leak.object in present]:
        places = _places(in_files, mask)
        advice = "Have the clone take it out with `send`, and then publish with `squash`."
    else:
        places = _places(leaks, mask)
        advice = (
            "Only the history holds it now, so publish with `squash`, which makes the clone's own "
            "commits one. A commit that is not the clone's, the owner must rewrite."
        )
    return Refusal(
        Code.INVALID,
        f"Nothing was pushed, because the work holds one of the owner's secrets. {advice} "
        f"It is in these places:\n{quote_data(places)}",
    )


async def _commits_of_others(
    context: NodeContext, clone: Clone, mask: Masker, commits: Commits
) -> list[str]:
    """Describe the commits that the owner may not expect in the push, in a line for each kind."""
    owner = context.workspace(clone).owner()
    own = own_among(clone, commits)
    dropped = clone.work.ledger.dropped
    groups = {
        "that origin lacks and this clone did not make": [c for c in commits if c not in own],
        "that had been taken off the branch": [c for c in own if c in dropped],
    }
    lines = []
    for phrase, group in groups.items():
        if group:
            named = await name_commits(owner, mask, group)
            lines.append(f"{counted(len(group), 'commit')} {phrase}: {named}")
    return lines


async def name_commits(owner: Git, mask: Masker, commits: list[str]) -> str:
    """Name the newest of these commits, which come last, by their ids and subjects."""
    newest = commits[::-1][:_MOST_NAMED_COMMITS]
    shape = ("--no-walk=unsorted", "--abbrev=12", "--format=%h %s")
    subjects = await owner.paths("log", *shape, *newest, "--")
    named = ", ".join(one_line(mask(subject), 100) for subject in subjects)
    return f"{named}, and more" if len(commits) > len(newest) else named


def _places(findings: Iterable[Leak], mask: Masker) -> str:
    return one_line(choices(mask(finding.place) for finding in findings), _PLACES_LENGTH)
