"""A backup or a config that is spoilt anywhere is refused in words, or is read as it was meant."""

import contextlib
import json
import tempfile
import zipfile
from pathlib import Path

import pytest
import tomli_w
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.cli.machines.node_config import read_config
from shadowclone_hub.node.backup_file import unpack_backup
from tests.support.fuzzing import mangled, spoilt
from tests.support.texts import any_text

NOTE = {"shadowclone-hub-backup.json": b'{"format": 1}'}
STATE = {"state/clones.db": b"records" * 9, "state/logs/a": b"a log", "state/hub.db": b"grants"}
GRANTS = {"env": ["PATH"], "readable": ["/usr"], "allow_hosts": ["a.example"], "ports": [5432]}
REPOSITORY = {"path": "project", "name": "app", "folder": "web", "mode": "ask", "publish": True}
REPOSITORY |= {"check": "true", "services": ["true"], "mcp": ["docs"], "found": ["check"]}
REPOSITORY |= {"agent": "mine", "base": "main", "remembered_hosts": ["b.example"], **GRANTS}
CONFIG = {
    "hub": "https://hub.example",
    "name": "pods-0",
    "settings": {"max_clones": 2, "resume": False, "daily_usd": 1.5},
    "agents": [{"name": "mine", "command": ["/bin/true", "acp"], "wire": "acp", **GRANTS}],
    "repositories": [REPOSITORY, {"url": "https://git.example/a/b"}],
}


def write_zip(file, members):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.read_bytes()


def unpacked(file):
    """The files that a backup gives, or None if it is refused."""
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        home = Home(Path(folder, "home"))
        home.root.mkdir()
        with contextlib.suppress(OwnerError):
            unpack_backup(file, home)
            files = filter(Path.is_file, Path(folder).rglob("*"))
            return {str(each.relative_to(home.root)): each.read_bytes() for each in files}
    return None


def with_a_long_comment(backup):
    """One wrong byte, by which the last file's entry is the comment of the one before it."""
    length = backup.rindex(b"state/logs/a") - 14
    return backup[:length] + b"\xff" + backup[length + 1 :]


def test_a_damaged_backup_is_refused_or_gives_every_file_as_it_was(tmp_path):
    file = tmp_path / "backup.zip"
    whole = write_zip(file, NOTE | STATE)
    assert unpacked(file) == STATE

    @settings(max_examples=100)
    @given(mangled(whole))
    @example(whole[1:])
    @example(with_a_long_comment(whole))
    def check(data):
        file.write_bytes(data)
        assert unpacked(file) in (None, STATE)

    check()


def test_a_backup_with_any_name_in_it_writes_only_below_state(tmp_path):
    file = tmp_path / "backup.zip"
    steps = st.sampled_from(["..", ".", "", "logs", "clones.db", "x" * 300]) | st.text(max_size=3)

    @settings(max_examples=60)
    @given(st.lists(steps, min_size=1, max_size=3).map("/".join))
    def check(name):
        if f"state/{name}".partition("\0")[0] in STATE:
            reject()
        write_zip(file, NOTE | STATE | {f"state/{name}": b"more"})
        files = unpacked(file)
        assert files is None or (files.items() > STATE.items())
        assert all(path.startswith("state/") and "/../" not in path for path in files or ())

    check()


def as_toml(data):
    try:
        return tomli_w.dumps(data).encode()
    except (TypeError, AttributeError, UnicodeError):  # TOML has no null
        reject()


def test_a_spoilt_config_is_refused_or_holds_only_what_can_be_stored(tmp_path):
    file = tmp_path / "node.toml"
    file.write_bytes(as_toml(CONFIG))
    assert len(read_config(file).repositories) == 2

    @settings(max_examples=100)
    @given(spoilt([CONFIG]).map(json.loads).map(as_toml) | mangled(as_toml(CONFIG)))
    def check(data):
        file.write_bytes(data)
        with contextlib.suppress(OwnerError):
            stored = json.dumps(converter.unstructure(read_config(file)), allow_nan=False)
            assert "\\u0000" not in stored

    check()


def test_a_command_in_a_config_stays_as_it_was_written(tmp_path):
    file = tmp_path / "node.toml"

    @settings(max_examples=30)
    @given(any_text.filter(lambda text: not {"\0", "\r"} & set(text)))
    def check(text):
        file.write_bytes(as_toml({"repositories": [{"path": "a", "check": f"a{text}z"}]}))
        assert read_config(file).repositories[0].changes["check"] == f"a{text}z"

    check()


def test_a_config_may_have_1_mib_and_no_more(tmp_path):
    file = tmp_path / "node.toml"
    file.write_text('name = "pods-0"'.rjust(2**20))
    assert read_config(file).name == "pods-0"
    file.write_text('name = "pods-0"'.rjust(2**20 + 1))
    with pytest.raises(OwnerError, match="1 MiB"):
        read_config(file)
