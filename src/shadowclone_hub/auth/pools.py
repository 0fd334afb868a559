"""Pools: numbered nodes that join by themselves, with one long-lived secret (rule 11).

The secret opens nothing. It is traded for a one-use code, which joins under one name of its pool.
"""

import re
from datetime import datetime

import attrs

from shadowclone_hub.auth.pairing import CODE_LIFETIME
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE
from shadowclone_hub.base.text import choices, one_line

DEFAULT_SIZE = 20
LARGEST_SIZE = 1000

_MEMBERS_NAME = re.compile(r"(?P<pool>.+)-(?P<number>0|[1-9][0-9]*)")


@attrs.frozen
class Pool:
    """A pool's name, and how many members it may have."""

    name: str
    size: int

    @property
    def last_name(self) -> str:
        """The highest name that a member may have."""
        return f"{self.name}-{self.size - 1}"

    def admits(self, name: str) -> bool:
        """Tell whether a member may have this name."""
        parts = _MEMBERS_NAME.fullmatch(name)
        return parts is not None and parts["pool"] == self.name and int(parts["number"]) < self.size

    def reserves(self, name: str) -> bool:
        """Tell whether this is its own name or a member's, which nothing else may have."""
        return name == self.name or self.admits(name)


@attrs.frozen
class Pools:
    """The table of pools, and that of the codes which their secrets have minted."""

    db: Database
    clock: Clock

    def open(self, name: str, size: int | None, hub_name: str) -> tuple[Pool, Secret]:
        """Make a pool, or give one a new secret in place of its old one. Its members stay."""
        with self.db.transaction():
            earlier = next((pool for pool in self.all() if pool.name == name), None)
            pool = Pool(name, size or (earlier.size if earlier else DEFAULT_SIZE))
            self._require_free_names(pool, hub_name)
            secret = Secret.mint()
            self.db.run("DELETE FROM pool_codes WHERE pool = ?", name)
            self.db.run("REPLACE INTO pools VALUES (?, ?, ?)", name, pool.size, secret.digest)
        return pool, secret

    def all(self) -> list[Pool]:
        """List the pools, in order of name."""
        return self.db.all(Pool, "SELECT name, size FROM pools ORDER BY name")

    def members(self) -> dict[str, list[str]]:
        """Return the names of each pool's members, in the order of their numbers."""
        members: dict[str, list[str]] = {}
        for pool, member in self.db.rows(
            "SELECT pools.name, nodes.name FROM pools LEFT JOIN nodes ON nodes.pool = pools.name"
            " ORDER BY length(nodes.name), nodes.name"
        ):
            members.setdefault(pool, []).extend([member] if member else [])
        return members

    def is_reserved(self, name: str) -> bool:
        """Tell whether a name is a pool's, or one that its members may have."""
        return any(pool.reserves(name) for pool in self.all())

    def with_secret(self, secret: Secret) -> Pool | None:
        """Return the pool that has this secret, or None."""
        sql = "SELECT name, size FROM pools WHERE secret_digest = ?"
        return self.db.one(Pool, sql, secret.digest)

    def mint_code(self, secret: Secret, name: str) -> tuple[Secret, datetime] | None:
        """Make the one open code for a name. None unless the secret's pool admits that name.

        It is as long as a token, so no wrong try needs to lock it.
        """
        with self.db.transaction():
            pool = self.with_secret(secret)
            if pool is None or not pool.admits(name):
                return None
            code = Secret.mint()
            expiry = self.clock() + CODE_LIFETIME
            sql = "REPLACE INTO pool_codes VALUES (?, ?, ?, ?)"
            self.db.run(sql, name, pool.name, code.digest, expiry)
        return code, expiry

    def of_code(self, code: Secret, name: str) -> str | None:
        """Return the pool that this code joins, if it is open and was minted for this name."""
        sql = "SELECT pool FROM pool_codes WHERE name = ? AND digest = ? AND expires_at > ?"
        pool: str | None = self.db.value(sql, name, code.digest, self.clock())
        return pool

    def spend(self, code: Secret) -> None:
        """Use up a code."""
        self.db.run("DELETE FROM pool_codes WHERE digest = ?", code.digest)

    def remove(self, name: str) -> list[str] | None:
        """End a pool's secret, its codes and its members, and return those. None if it is none."""
        with self.db.transaction():
            members = self.members().get(name)
            self.db.run("DELETE FROM nodes WHERE pool = ?", name)
            self.db.run("DELETE FROM pool_codes WHERE pool = ?", name)
            self.db.run("DELETE FROM pools WHERE name = ?", name)
        return members

    def _require_free_names(self, pool: Pool, hub_name: str) -> None:
        """Refuse a pool whose names are unfit, or could mean something else as well."""
        if not (NODE_NAME.fullmatch(pool.name) and NODE_NAME.fullmatch(pool.last_name)):
            raise OwnerError(
                f"{one_line(pool.name) or 'An empty name'} cannot name a pool. With a member's "
                f"number, as in NAME-{pool.size - 1}, it must be {NODE_NAME_RULE}."
            )
        nodes = dict(map(tuple, self.db.rows("SELECT name, pool FROM nodes")))
        others = [hub_name, *(name for name, its_pool in nodes.items() if its_pool != pool.name)]
        taken = list(filter(pool.reserves, others))
        for other in self.all():
            if other.name != pool.name and (other.admits(pool.name) or pool.admits(other.name)):
                taken.append(other.name)
        if taken:
            raise OwnerError(
                f"The pool {pool.name} needs that name and those up to {pool.last_name}, which "
                f"clashes with {choices(taken)}. Give it another name."
            )
        members = (name for name, its_pool in nodes.items() if its_pool == pool.name)
        if beyond := [name for name in members if not pool.admits(name)]:
            raise OwnerError(
                f"--max {pool.size} leaves no room for {choices(beyond)}. Raise it, or first run "
                "`shadowclone-hub nodes remove NAME` for each."
            )
