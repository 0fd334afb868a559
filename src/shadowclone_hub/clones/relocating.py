"""Following a repository that the owner has moved, with its options and its clones."""

from pathlib import Path

import attrs

from shadowclone_hub.clones.registry import Registry, Repository
from shadowclone_hub.clones.store import Store
from shadowclone_hub.git.command import repository_git


@attrs.frozen
class Relocation:
    """A repository's move, with the clones whose commits are at the new path."""

    old: Path
    new: Path
    clones: tuple[str, ...]

    def applied_to(self, repository: Repository) -> Repository:
        """Return a registration at the new path, and so its grants inside the checkout."""
        if Path(repository.path) != self.old:
            return repository
        return attrs.evolve(
            repository,
            path=str(self.new),
            readable=tuple(map(self._moved, repository.readable)),
            writable=tuple(map(self._moved, repository.writable)),
        )

    def store(self, registry: Registry) -> None:
        """Move each registration of the old path, and the clones, in the caller's transaction."""
        for repository in registry.repositories():
            if Path(repository.path) == self.old:
                registry.save_repository(self.applied_to(repository))
        store = Store(registry.db)
        for id in self.clones:
            with store.editing(id) as clone:
                clone.request.repository = self.applied_to(clone.repository)

    def _moved(self, path: str) -> str:
        is_inside = Path(path).is_relative_to(self.old)
        return str(self.new / Path(path).relative_to(self.old)) if is_inside else path


async def find_relocation(registry: Registry, root: Path, name: str) -> Relocation | None:
    """Find the registered repository that is gone from its path, and is now at `root`.

    It is known by its commits. Its name decides between several, or where no commit is on record.
    """
    known = registry.repositories()
    if any(Path(each.path) == root for each in known):
        return None
    store = Store(registry.db)
    git = repository_git(root, registry.environ)
    found = []
    for path in {each.path for each in known if not _is_a_repository(Path(each.path))}:
        registered = [each for each in known if each.path == path]
        tips = {id: store.clone(id).tip for id in store.of_repository(path)}
        marks = {*tips.values(), *(each.landmark for each in registered)} - {None, ""}
        present = await git.present(marks)
        is_named = any(each.is_named(name) for each in registered)
        if present or (is_named and not marks):
            clones = tuple(id for id, tip in tips.items() if tip in present or not tip)
            relocation = Relocation(Path(path), root, clones)
            if is_named:
                return relocation
            found.append(relocation)
    return found[0] if len(found) == 1 else None


def follow_own_copies(registry: Registry, folder: Path) -> None:
    """Follow the copies of URLs to `folder`, if they have moved there with the hub's home."""
    for old in {Path(each.path) for each in registry.repositories() if each.url}:
        new = folder / old.parent.name / old.name
        if new != old and _is_a_repository(new):
            with registry.db.transaction():
                clones = Store(registry.db).of_repository(str(old))
                Relocation(old, new, tuple(clones)).store(registry)


def _is_a_repository(path: Path) -> bool:
    return (path / ".git").exists() or (path / "HEAD").exists()
