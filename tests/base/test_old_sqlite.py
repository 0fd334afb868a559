"""RHEL 9 and Debian 11 have SQLite 3.34, which lacks statements that we need."""

import sqlite3

import pytest

from tests.support.in_process import run_here


@pytest.mark.parametrize("command", ["serve", "pair", "repo list"])
def test_an_old_sqlite_is_refused_before_anything_is_stored(owner, monkeypatch, command):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "SQLite 3.34.1" in run_here(owner, *command.split(), exits=1).stderr
    assert list(owner.home.root.rglob("*.db")) == []
