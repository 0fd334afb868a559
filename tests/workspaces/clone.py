"""Drives the workspaces room as a runner does, with a shell script in the agent's place."""

import functools

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.programs import run
from shadowclone_hub.git import trust
from shadowclone_hub.git.bases import Bases
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.sandbox import OwnSandbox, Policy

COMMIT = "git add -A && git commit -qm"
PAGE_SIZE = 20_000


def call(function, *arguments, **options):
    return trio.run(functools.partial(function, *arguments, **options))


class Project:
    """The owner's repository."""

    def __init__(self, owner, path, *, confined=False):
        self.owner = owner
        self.path = path
        self.confined = confined
        self.clones = 0

    def git(self, *arguments, **options):
        return self.owner.git(self.path, *arguments, **options)

    def commit(self, files, message="Change files"):
        return self.owner.commit(self.path, files, message)

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def copy(self, *options, name="copy"):
        """A clone in git's sense, whose origin this is."""
        path = self.owner.user_home / name
        self.git("clone", "-q", *options, f"file://{self.path}", path)
        return self.at(path)

    def at(self, path):
        return Project(self.owner, path, confined=self.confined)

    def ask(self, function, *arguments, **options):
        """Call one of the room's functions that take a repository and an environment."""
        return call(function, self.path, self.owner.env, *arguments, **options)

    def base(self, name=None):
        return call(Bases(self.path, self.owner.env, self.owner.folder).named, name or "HEAD")

    def plan(self, base=None):
        """A clone that has no workspace yet."""
        self.clones += 1
        id = f"{self.path.name[:4]:x<4}{self.clones:04}"
        home = self.owner.home.root
        id = "".join(c if c.isascii() and c.isalnum() else "x" for c in id)
        side = home / "sides" / id
        store = self.owner.home.store(id)
        policy = Policy(
            confined=self.confined,
            workspace=home / "work" / id,
            environ=self.owner.env,
            hidden=home,
            storage=home / "storage" / id,
            cache=home / "cache",
            shown=[side, store],
        )
        workspace = workspaces.Workspace(
            id=id,
            title="A task",
            repository=self.path,
            policy=policy,
            base=self.base(base),
            side=side,
            store=store,
            scratch=home / "scratch",
            kept=home / "kept" / id,
        )
        return Clone(self, workspace)

    def start(self, base=None, setup=None):
        clone = self.plan(base)
        clone.make(setup)
        return clone

    def finish(self, script, base=None):
        """A clone after one turn."""
        clone = self.start(base)
        clone.turn(script)
        return clone


class Clone:
    def __init__(self, project, workspace):
        self.project = project
        self.ws = workspace
        self.mask = Masker({"A_SECRET": "correct horse"})
        self.unsaved = None

    @property
    def path(self):
        return self.ws.path

    @property
    def branch(self):
        return self.ws.ledger.branch

    def change(self, **changes):
        self.ws = attrs.evolve(self.ws, **changes)

    def do(self, function, *arguments, **options):
        return call(function, self.ws, *arguments, **options)

    def make(self, setup=None):
        start = self.project.ask(trust.owners_commit, self.ws.base.commit)
        self.change(layout=self.do(workspaces.make, start))
        if setup:
            self.run(setup)
        self.change(layout=self.do(workspaces.check_out, self.ws.last_commit))
        self.warning = setup and self.do(workspaces.set_setup_apart)

    def refresh(self):
        self.change(layout=self.do(workspaces.refresh))

    def run(self, script, *, fails=False):
        finished = trio.run(run, OwnSandbox(self.ws.policy).command(["sh", "-ec", script]))
        assert finished.ok != fails, finished
        return finished.text.strip()

    def save(self):
        saved = self.do(workspaces.save, lambda ledger: self.change(ledger=ledger))
        self.unsaved = saved.unsaved
        return saved

    def turn(self, script):
        self.refresh()
        self.run(script)
        return self.save()

    def standing(self):
        standing = self.do(workspaces.standing)
        self.change(base=standing.base)
        return standing

    def remove(self):
        self.do(workspaces.remove)
        self.change(layout=None)

    def saved(self, path):
        return self.project.git("show", f"{self.branch}:{path}")

    def saved_files(self):
        return set(self.project.git("ls-tree", "-rz", "--name-only", self.branch).split("\0")[:-1])

    def subjects(self):
        return self.project.git("log", "--format=%s", f"main..{self.branch}").splitlines()

    def diff(self, *, path=None, since=None, cursor=None, size=PAGE_SIZE):
        options = {"path": path, "since": since, "cursor": cursor, "size": size}
        return self.do(workspaces.diff_page, self.mask, **options)

    def changes(self, *, since=None, cursor=None, size=PAGE_SIZE):
        return self.do(workspaces.changes_page, self.mask, since=since, cursor=cursor, size=size)

    def file(self, path, *, cursor=None, size=PAGE_SIZE):
        return self.do(workspaces.file_page, self.mask, path=path, cursor=cursor, size=size)


class Saboteur:
    """Stands before git on the owner's PATH. It counts the runs, and can spoil one."""

    def __init__(self, owner, git):
        self.runs = owner.folder / "git-runs"
        self.order = owner.folder / "git-order"
        self.arm(0, ":")
        script = owner.bin / "git"
        script.write_text(
            f"#!/bin/sh\necho >> {self.runs}\n. {self.order}\n"
            f"n=0; while read _; do n=$((n + 1)); done < {self.runs}\n"
            f'if [ $n = $victim ]; then spoil "$@"; fi\nexec {git} "$@"\n'
        )
        script.chmod(0o755)

    def arm(self, victim, how):
        self.runs.write_text("")
        self.order.write_text(f"victim={victim}\nspoil() {{ {how}; }}\n")

    @property
    def count(self):
        return len(self.runs.read_text())
