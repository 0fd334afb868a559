"""What the owner registered on this machine: repositories, and the agents that work on them."""

import shlex
from pathlib import Path

import attrs

from shadowclone_hub.agents.kind import BUILT_IN, Agent, Environ, Mode
from shadowclone_hub.base.data import structure
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.model.names import choose_repository
from shadowclone_hub.model.refusal import Code, Refusal


@attrs.frozen(kw_only=True)
class Repository:
    name: str
    path: str
    mode: Mode
    url: str | None = None  # if `path` is our own copy of that; it holds no password
    agent: str | None = None
    base: str | None = None  # in place of the default branch
    setup: str | None = None
    reuse_setup: bool | None = None  # None leaves it to `reuses_setup`
    check: str | None = None
    publish: bool = False
    env: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    remembered_hosts: tuple[str, ...] = ()  # unlike `allow_hosts`, these open no private address
    remembered_commands: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    folder: str = ""  # below `path`, where its agent, setup and check start
    mcp: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    fallback: str | None = None
    sessions: bool = False
    follow: bool = False
    mode_chosen: bool = True  # the owner spelled `--mode` out
    landmark: str | None = None  # one of its commits, by which it is known at a new path
    merge: bool = False
    preview: str | None = None
    services: tuple[str, ...] = ()
    found: tuple[str, ...] = ()  # those of "setup", "check" and "preview" that were not given

    @property
    def place(self) -> Path:
        """The folder that was registered, which may be a subfolder of its repository."""
        return Path(self.path, self.folder)

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()

    @property
    def reuses_setup(self) -> bool:
        """Whether a copy may stand in for its setup. A given one may have effects elsewhere."""
        is_wanted = "setup" in self.found if self.reuse_setup is None else self.reuse_setup
        return is_wanted and self.mode == Mode.SANDBOXED

    @property
    def lacks_consent(self) -> bool:
        """Whether it is unconfined only because the sandbox did not work.

        A check or an MCP server would then run an agent's files unasked, so neither is started.
        """
        return self.mode == Mode.ASK and not self.mode_chosen

    @property
    def usable_check(self) -> str | None:
        """Its check, if it has one that may run."""
        return None if self.lacks_consent else self.check

    @property
    def can_run_something(self) -> bool:
        """Whether `run` works here. In `ask` that takes a check."""
        return self.mode != Mode.ASK or bool(self.usable_check)

    @property
    def held_back(self) -> str | None:
        """What to tell the owner of the options that do nothing, since it lacks consent."""
        options = [f"--{name}" for name in ("check", "mcp") if getattr(self, name)]
        if not (options and self.lacks_consent):
            return None
        path = shlex.quote(str(self.place))
        return (
            f"{self.name} goes without its {' and '.join(options)}, which would run an agent's "
            f"files unasked, with the owner's rights. To accept that, run `shadowclone-hub repo "
            f"add {path} --mode ask`. With `--mode sandboxed` they run confined."
        )


def require_confinement(repository: Repository) -> None:
    """Refuse to run a fork's commits in a repository whose clones are not sandboxed."""
    if repository.mode != Mode.SANDBOXED:
        raise Refusal(
            Code.INVALID,
            f"That holds commits of a pull request from a fork, which run only in the sandbox, and "
            f"{repository.name} has the mode {repository.mode}. The owner changes that with "
            "`shadowclone-hub repo add PATH --mode sandboxed`.",
        )


def require_consent_to_run(repository: Repository, command: str) -> None:
    """Refuse a command for `run` in `ask`, which confines nothing, unless it is the check."""
    if repository.mode != Mode.ASK:
        return
    if command != repository.check:
        raise Refusal(
            Code.INVALID,
            f"{repository.name} has the mode ask, which confines nothing, so only its check can be "
            "run. Leave out `command`, or `send` it to the agent, which asks for permission.",
        )
    if held_back := repository.held_back:
        raise Refusal(Code.INVALID, held_back)


@attrs.frozen
class Registry:
    db: Database
    environ: Environ = attrs.field(repr=False)  # its PATH says which agents are installed

    def repositories(self) -> list[Repository]:
        rows = self.db.rows("SELECT spec FROM repositories ORDER BY key")
        # Earlier releases did not note it, so their `ask` may have been a fallback.
        specs = ({"mode_chosen": False} | row["spec"] for row in rows)
        return [structure(spec, Repository) for spec in specs]

    def repository(self, wanted: str | None) -> Repository:
        known = {repository.name: repository for repository in self.repositories()}
        return known[choose_repository(wanted, known)]

    def find_successor(self, earlier: Repository) -> Repository | None:
        """Return a repository as it is registered now. The owner may have renamed or moved it."""
        known = self.repositories()
        place = earlier.path, earlier.folder
        by_path = (each for each in known if (each.path, each.folder) == place)
        by_name = (each for each in known if each.is_named(earlier.name))
        return next(by_path, None) or next(by_name, None)

    def successor(self, earlier: Repository) -> Repository:
        """Return the present registration of a clone's repository, or raise `Refusal`."""
        if repository := self.find_successor(earlier):
            return repository
        raise Refusal(
            Code.NOT_FOUND,
            f"The repository {earlier.name} is no longer registered. "
            "The owner adds it again with `shadowclone-hub repo add`.",
        )

    def save_repository(self, repository: Repository) -> None:
        key = repository.name.casefold()
        self.db.run("REPLACE INTO repositories VALUES (?, ?)", key, repository)

    def forget_remembered(self) -> int:
        """Empty every repository's list of what `remember` allowed, and count what was in them."""
        count = 0
        with self.db.transaction():
            for each in self.repositories():
                if listed := len(each.remembered_hosts) + len(each.remembered_commands):
                    count += listed
                    emptied = attrs.evolve(each, remembered_hosts=(), remembered_commands=())
                    self.save_repository(emptied)
        return count

    def remove_repository(self, repository: Repository) -> None:
        self.db.run("DELETE FROM repositories WHERE key = ?", repository.name.casefold())

    def agents(self) -> list[Agent]:
        rows = self.db.rows("SELECT spec FROM agents ORDER BY rowid")
        return [*BUILT_IN, *(structure(row["spec"], Agent) for row in rows)]

    def find_agent(self, name: str) -> Agent | None:
        """Return the agent of this name, whether or not it is installed."""
        return next((agent for agent in self.agents() if agent.name == name), None)

    def known_agent(self, name: str) -> Agent:
        """Return it or raise `Refusal`. An errand needs an agent's grants, and not its program."""
        return self.find_agent(name) or self.agent(name)

    def installed_agents(self) -> list[Agent]:
        return [agent for agent in self.agents() if agent.program(self.environ)]

    def agent(self, wanted: str | None) -> Agent:
        """Return the installed agent of this name, or with no name the first one."""
        installed = self.installed_agents()
        for agent in installed:
            if wanted in (None, agent.name):
                return agent
        known = any(agent.name == wanted for agent in self.agents())
        missing = (
            f"The agent {one_line(wanted)} is {'not on PATH' if known else 'unknown'} here."
            if wanted
            else "No agent is installed here."
        )
        raise Refusal(
            Code.NOT_FOUND,
            f"{missing} Installed agents: {choices(agent.name for agent in installed)}. The owner "
            "installs Claude Code or Codex, or adds another with `shadowclone-hub agent add`.",
        )

    def save_agent(self, agent: Agent) -> None:
        self.db.run(
            "INSERT INTO agents VALUES (?, ?) ON CONFLICT DO UPDATE SET spec = excluded.spec",
            agent.name,
            agent,
        )

    def remove_agent(self, agent: Agent) -> None:
        self.db.run("DELETE FROM agents WHERE name = ?", agent.name)
