"""`NodeContext`: this machine, and a clone's record as the plain values that lower rooms take."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.base.home import Home, write_private
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.launcher import Launcher
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.clones.store import Store
from shadowclone_hub.forge import RateLimitPause
from shadowclone_hub.model.calls import MAX_TITLE
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.secret_rule import SHORTEST_SECRET, secrets_of
from shadowclone_hub.sandbox import Policy
from shadowclone_hub.workspaces import Workspace


@attrs.frozen
class NodeContext:
    """This machine's home, records and environment."""

    home: Home
    store: Store
    environ: Mapping[str, str] = attrs.field(repr=False)
    # In a runner, the id by which the processes that it starts are found and ended.
    tag: str | None = None
    github: RateLimitPause = attrs.Factory(RateLimitPause)
    launcher: Launcher = attrs.Factory(Launcher)

    @property
    def registry(self) -> Registry:
        return Registry(self.store.db, self.environ)

    def policy(self, clone: Clone) -> Policy:
        """Describe all that the clone's processes may reach."""
        home = self.home
        repository = clone.repository
        program = clone.agent.program(self.environ)
        return Policy(
            confined=clone.confined,
            workspace=home.workspace(clone.id),
            environ=self.environ,
            hidden=home.root,
            work=home.work,
            storage=home.sandbox_folder(clone.id) / "shop",  # the name that stored homes have
            cache=home.repository_folder(repository.path) / "packages",
            folder=repository.folder,
            checkout=Path(repository.path),
            variables={name: self.environ[name] for name in repository.env if name in self.environ},
            tag={PROCESS_TAG: self.tag} if self.tag else {},
            shown=(home.objects(clone.id), home.store(clone.id), home.attachments(clone.id)),
            submodules=clone.work.layout.submodules if clone.work.layout else (),
            programs=[program] if program else [],
            readable=repository.readable,
            writable=repository.writable,
            allow_hosts=(*repository.allow_hosts, *clone.agent.allow_hosts),
            ports=sorted({*repository.ports, *clone.agent.ports}),
            read_only=not clone.kind.traits.builds,
        )

    def workspace(self, clone: Clone) -> Workspace:
        """Describe the clone's workspace, whether or not it exists."""
        title = clone.request.title
        if clone.request.topic:  # anyone may have written that, and it goes into commit messages
            title = one_line(self.masker()(clone.request.task), MAX_TITLE)
        return Workspace(
            id=clone.id,
            title=title,
            repository=Path(clone.repository.path),
            policy=self.policy(clone),
            base=clone.work.base,
            side=self.home.objects(clone.id),
            store=self.home.store(clone.id),
            scratch=self.home.scratch,
            kept=self.home.kept(clone.id),
            layout=clone.work.layout,
            ledger=clone.work.ledger,
        )

    def hub_origins(self) -> set[str]:
        """Return the addresses at which this machine's hub answers. It blocks."""
        if self.home.link_file.exists():
            return {str(json.loads(self.home.link_file.read_bytes())["url"])}
        if not self.home.hub_database.exists():
            return set()
        with open_hub_database(self.home) as db:
            settings = Settings(db, HubSettings).read()
        return {settings.issuer, settings.loopback_url}

    def masker(self, clone: Clone | None = None) -> Masker:
        """Return a masker that hides this node's secrets, and all that the clone was ever given."""
        if clone is None:
            return Masker(self.environ)
        return Masker(self.environ, self.secrets_of(clone.id), clone.work.not_secret or ())

    def remember_secrets(
        self, id: str, variables: Mapping[str, str], values: Iterable[str] = ()
    ) -> None:
        """Store secrets before a clone gets them, so they stay masked after they are changed."""
        known = set(self.secrets_of(id))
        if new := (secrets_of(variables) | _lines_of(values)) - known:
            write_private(self.home.secrets_file(id), json.dumps(sorted(known | new)))

    def secrets_of(self, id: str) -> list[str]:
        """Return all that `remember_secrets` has stored for a clone."""
        try:
            stored = structure_json(self.home.secrets_file(id).read_bytes(), list[str])
        except (FileNotFoundError, Malformed):
            return []
        return sorted(_lines_of(stored))


def _lines_of(values: Iterable[str]) -> set[str]:
    """Split secrets into their lines, since a diff or a log puts marks between those."""
    lines = (line.strip() for value in values for line in value.splitlines())
    return {line for line in lines if len(line) >= SHORTEST_SECRET and not line.startswith("-----")}
