"""Finding a repository by the name that a caller typed."""

from collections.abc import Collection

from shadowclone_hub.base.text import choices, folded, one_line
from shadowclone_hub.model.refusal import Code, Refusal, invalid


def repositories_named(wanted: str, known: Collection[str]) -> list[str]:
    """Return the names that look the same in any case, or else those whose last part does."""
    loosely = folded(wanted)
    return (
        [name for name in known if name.casefold() == wanted.casefold()]
        or [name for name in known if folded(name) == loosely]
        or [name for name in known if folded(name).rpartition("/")[2] == loosely]
    )


def choose_repository(wanted: str | None, known: Collection[str]) -> str:
    """Return the one known name that `wanted` means, or refuse. None means the only one."""
    found = list(known) if wanted is None else repositories_named(wanted, known)
    if len({name.casefold() for name in found}) == 1:
        return found[0]
    if found:
        raise invalid(f"Say which `repository` you mean: {choices(found)}.", "repository")
    missing = "No repository is registered"
    if wanted:
        missing += f" as {one_line(wanted)}"
    raise Refusal(
        Code.NOT_FOUND,
        f"{missing}. Known repositories: {choices(known)}. "
        "The owner adds one with `shadowclone-hub repo add PATH` on its machine.",
    )
