"""Makes a workspace's git mean what the owner's does: objects, refs, remotes and settings.

The workspace borrows objects from its *side* folder, and that from the repository's shared store.
The side folder also holds settings, and for each of the owner's remotes a bare repository with the
branches as the owner last fetched them.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import digest
from shadowclone_hub.git import lfs, store
from shadowclone_hub.git.command import FALLBACK_IDENTITY, Git, Ref
from shadowclone_hub.git.copying import SHARED, OwnersRepository, fill_side, fill_store
from shadowclone_hub.git.folder_files import (
    append_to_file,
    config_text,
    packed_refs_text,
    read_file,
    write_file,
)
from shadowclone_hub.git.purges import leave_purges_behind
from shadowclone_hub.git.repository import HEADS, is_partial
from shadowclone_hub.model.reports import REPORTS_FOLDER
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.branch import branch_of, name_beside
from shadowclone_hub.workspaces.mirrored_refs import GIVEN, MirroredRefs, tracking
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

# What decides a file's content or what a pull does, and so is carried once. None names a program.
_CARRIED = re.compile(
    r"core\.(autocrlf|eol|safecrlf|ignorecase|filemode|symlinks|precomposeunicode|whitespace"
    r"|checkroundtripencoding)|merge\.(renormalize|conflictstyle)|i18n\.commitencoding"
    r"|pull\.(rebase|ff)"
)
_IDENTITY = re.compile(r"(user|author|committer)\.(name|email)")
_DEFAULTS = {
    "pull.rebase": "false",
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
    "submodule.active": ".",
}
_NO_PUSH = "/a-clone-does-not-push/the-owner-publishes-its-branch"


@attrs.frozen
class Mirror:
    """One repository of a workspace, its own or a submodule's, and the owner's as it is now."""

    ws: Workspace
    inside: str
    owner: Git
    common: Path
    object_format: str
    settings: Mapping[str, str]
    refs: Mapping[str, Ref]

    @classmethod
    async def read(cls, ws: Workspace, inside: str = "") -> Self:
        """Read the owner's settings and refs, before any object is copied, so that each ref will
        have all its objects.
        """
        owner = ws.owner(inside)
        facts = await owner("rev-parse", "--show-object-format", "--git-common-dir")
        object_format, _, common = facts.partition("\n")
        settings = await owner.settings()
        refs = await owner.refs(*SHARED)
        return cls(ws, inside, owner, owner.folder / common, object_format, settings, refs)

    @property
    def branch(self) -> str:
        """The branch that a new workspace is on."""
        is_blocked = f"{HEADS}shadowclone" in self.refs
        return name_beside(self.ws.id) if is_blocked else branch_of(self.ws.id)

    async def choose_store(self) -> None:
        """Give a workspace that is about to be made a store with nothing that the owner purged."""
        ws = self.ws
        await store.join(ws.store, self.common, self.object_format)
        if not ws.replaced.exists():  # a `.git` that was set aside needs the store that it had
            await leave_purges_behind(ws.store, ws.policy.environ, self.common, self._tips)

    async def create(self, commit: str) -> None:
        """Give the folder a new `.git`. It is built where no clone can reach, and then moved."""
        await self._fill_store()
        await self._fill_side(commit)
        self.ws.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.ws.scratch) as draft:
            # Refs are written as a file, and the sandbox's `commondir` does not suit reftable.
            init = self.owner.given(GIT_DEFAULT_REF_FORMAT="files")
            await init("init", "-q", "--template=", f"--object-format={self.object_format}", draft)
            new = Path(draft, ".git")
            if "filter.lfs.required" in self.settings or await lfs.is_used(self.owner, commit):
                append_to_file(new / "config", config_text(lfs.CONFIG))
            await self._prepare(new)
            if not self.inside:  # or a kill before the checkout would leave a branch with no past
                write_file(new / HEADS / self.branch, f"{commit}\n")
            self.ws.note(GIVEN, self._given, self.inside)
            if os.path.lexists(self._folder):
                self.ws.replaced.mkdir(exist_ok=True)
                shutil.move(self._folder, Path(tempfile.mkdtemp(dir=self.ws.replaced), ".git"))
            shutil.move(new, self._folder)
        await self._copies.note_as_current()

    async def update(self, *commits: str) -> None:
        """Bring in the owner's objects and refs, and `commits` too, which no ref need reach."""
        await self.reconnect(*commits)
        await self._copies.update()

    async def reconnect(self, *commits: str) -> None:
        """Bring in the owner's objects and settings, and leave the workspace's refs alone."""
        await self._fill_store()
        self._borrow(self._folder)
        await self._fill_side(*commits)

    @property
    def _folder(self) -> Path:
        return self.ws.path / self.inside / ".git"

    @property
    def _side(self) -> Path:
        return self.ws.side_of(self.inside)

    @property
    def _copies(self) -> MirroredRefs:
        return MirroredRefs(self.ws, self.inside, self.refs)

    @property
    def _given(self) -> dict[str, str]:
        return self._copies.given

    @property
    def _remotes(self) -> list[str]:
        matches = (re.fullmatch(r"remote\.(.+)\.url", key) for key in self.settings)
        return [match[1] for match in matches if match]

    @property
    def _owners_repository(self) -> OwnersRepository:
        content = lfs.store_of(self.common, self.settings)
        return OwnersRepository(self.owner, self.common, content, is_partial(self.settings))

    @property
    def _tips(self) -> set[str]:
        return {ref.object for ref in self.refs.values() if not ref.points_at}

    async def _fill_store(self) -> None:
        """Copy what the owner's refs reach into the shared store, and have the side borrow it."""
        side, shared = self.ws.side_and_store(self.inside)
        if not self.inside:
            await store.join(self.ws.store, self.common, self.object_format)
        async with store.adding_to(self.ws.store):
            self._write_bare(shared.folder, {})
            shared.objects.mkdir(exist_ok=True)
            await fill_store(shared, self._owners_repository, self._tips)
        self._write_bare(side.folder, {})
        write_file(side.objects / "info/alternates", f"{shared.objects}\n")

    async def _fill_side(self, *commits: str) -> None:
        """Write the side folder: the commits for this clone alone, its remotes and its settings."""
        ws = self.ws
        side, shared = ws.side_and_store(self.inside)
        await migration.drop_owners_objects(ws, self.inside)
        own = () if self.inside else (ws.base.commit, ws.last_commit)
        await fill_side(side, shared, self._owners_repository, {*commits, *own}, self._tips)
        followers = () if self.inside else (branch_of(ws.id), name_beside(ws.id))
        config = tracking(self.settings, self.refs, self._remotes, ws.base.ref, followers)
        config |= FALLBACK_IDENTITY | self._settings_named(_IDENTITY)
        config |= await self._attributes_file() | await self._excludes_file()
        config["lfs.url"] = self._side.as_uri()
        config |= lfs.write_copier(
            side.folder / "copier.sh", [side.lfs_content, shared.lfs_content]
        )
        tags = {name: tip for name, tip in self._given.items() if name.startswith("refs/tags/")}
        for remote in self._remotes:
            folder = self._side / "remotes" / digest(remote)
            prefix = f"refs/remotes/{remote}/"
            heads = {
                HEADS + name.removeprefix(prefix): tip
                for name, tip in self._given.items()
                if name.startswith(prefix)
            }
            default = self.refs.get(f"{prefix}HEAD", Ref("")).points_at.removeprefix(prefix)
            self._write_bare(folder, heads | tags, default)
            self._write_borrowing(folder)
            config |= {
                f"remote.{remote}.url": str(folder),
                f"remote.{remote}.pushurl": _NO_PUSH,
                f"remote.{remote}.fetch": f"+{HEADS}*:{prefix}*",
            }
            if is_partial(self.settings):  # or gc and fsck would miss what the owner lacks too
                config[f"remote.{remote}.promisor"] = "true"
        write_file(self._side / "settings", config_text(config))

    async def _attributes_file(self) -> dict[str, str]:
        """Copy the owner's personal attributes, and return the setting that names the copy."""
        file = self._side / "attributes"
        write_file(file, await self._personal("core.attributesfile", "attributes"))
        return {"core.attributesFile": str(file)}

    async def _excludes_file(self) -> dict[str, str]:
        """Write the owner's present ignore rules and the one for reports, and return the setting.

        Their rules of the first day stay in `info/exclude`, so those files never turn into work.
        """
        file = self._side / "excludes"
        write_file(file, f"{await self._ignore_rules()}/{REPORTS_FOLDER}/\n")
        return {"core.excludesFile": str(file)}

    async def _ignore_rules(self) -> str:
        """Read the owner's rules that no commit holds."""
        personal = await self._personal("core.excludesfile", "ignore")
        return personal + read_file(self.common / "info/exclude")

    def _settings_named(self, keys: re.Pattern[str]) -> dict[str, str]:
        return {key: text for key, text in self.settings.items() if keys.fullmatch(key)}

    async def _personal(self, key: str, name: str) -> str:
        """Read one of the owner's own files of rules, which a sandbox cannot see where it is."""
        if key in self.settings:
            return read_file(self.owner.folder / await self.owner("config", "--path", key))
        config_home = self.ws.policy.environ.get("XDG_CONFIG_HOME")
        return read_file(Path(config_home or self.ws.policy.user_home / ".config", "git", name))

    async def _prepare(self, folder: Path) -> None:
        """Give a new git folder the owner's rules and refs."""
        (folder / "hooks").mkdir(exist_ok=True)
        write_file(folder / "info/exclude", await self._ignore_rules())
        write_file(folder / "info/attributes", read_file(self.common / "info/attributes"))
        # This file can point git at another config, so the sandbox pins a harmless one.
        write_file(folder / "commondir", "./\n")  # libgit2 does not take a bare dot
        write_file(folder / "HEAD", f"ref: {HEADS}{self.branch}\n")
        # A file for each ref would cost 4 KB.
        write_file(folder / "packed-refs", packed_refs_text(self._given))
        for name, ref in self.refs.items():
            if ref.points_at:
                write_file(folder / name, f"ref: {ref.points_at}\n")
        self._borrow(folder)

    def _borrow(self, folder: Path) -> None:
        """Point a git folder at the side folder's objects and settings, wherever that is now."""
        if not is_plain_in(folder, folder / "objects/info"):
            raise OwnerError(f"{folder}/objects/info has become a symlink. Remove it.")
        self._write_borrowing(folder)
        include = config_text({"include.path": str(self._side / "settings")})
        if include not in read_file(folder / "config"):
            carried = self._settings_named(_CARRIED)
            append_to_file(folder / "config", config_text(_DEFAULTS | carried) + include)

    def _write_borrowing(self, folder: Path) -> None:
        """Point a git folder at the side folder's objects, as shallow as the owner's are."""
        write_file(folder / "objects/info/alternates", f"{self._side / 'objects'}\n")
        if shallow := read_file(self.common / "shallow").strip():
            write_file(folder / "shallow", f"{shallow}\n")
        else:
            (folder / "shallow").unlink(missing_ok=True)

    def _write_bare(self, folder: Path, refs: Mapping[str, str], default: str = "") -> None:
        """Write a bare repository with these refs, whose HEAD is the `default` branch."""
        (folder / "refs").mkdir(parents=True, exist_ok=True)
        config = {
            "core.repositoryformatversion": "1",
            "core.bare": "true",
            "extensions.objectformat": self.object_format,
        }
        write_file(folder / "config", config_text(config))
        write_file(folder / "packed-refs", packed_refs_text(refs))
        write_file(folder / "HEAD", f"ref: {HEADS}{default or 'main'}\n")


def is_connected(ws: Workspace, inside: str) -> bool:
    """Tell whether the workspace can read the store.

    It cannot if an earlier release made it, the home has moved, or a folder was deleted.
    """
    side, shared = ws.side_and_store(inside)
    borrows = read_file(side.objects / "info/alternates").rstrip("\n") == str(shared.objects)
    return borrows and bool(shared.packs()) and migration.has_dropped_owners_objects(ws, inside)


def has_moved(ws: Workspace) -> bool:
    """Tell whether the workspace's git was last set up under another path of the hub's home."""
    settings = read_file(ws.side / "settings")
    here = config_text({"core.attributesFile": str(ws.side / "attributes")})
    return ws.exists and bool(settings) and here not in settings
