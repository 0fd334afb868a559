"""Whatever a project's files hold: finding its commands, its secrets, and moving its setup."""

import gzip
import io
import json
import shlex
import tempfile
import zipfile
from pathlib import Path

import pytest
import tomli_w
import trio
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st

from shadowclone_hub.base.copying import list_tree
from shadowclone_hub.workspaces import archives, finding, kept_setups, relocating
from shadowclone_hub.workspaces.finding.project import Project
from shadowclone_hub.workspaces.found_setup import STEP_SEPARATOR
from shadowclone_hub.workspaces.included_secrets import MOST_READ_BYTES, read_included_secrets
from tests.support.fuzzing import mangled, spoilt
from tests.support.texts import any_text

SECRET = "Zq8xK2mP9vL4nR7t"
PACKAGE = {"packageManager": "yarn@4", "workspaces": {"packages": ["a"]}}
PACKAGE |= {"scripts": {"test": "npm run unit", "unit": "jest --watch", "dev": "node app.js"}}
PROJECT = {"name": "app", "dependencies": ["flask"], "optional-dependencies": {"test": ["pytest"]}}
POETRY = {"name": "app", "group": {"test": {"optional": True}}, "extras": {"dev": ["pytest"]}}
PYPROJECTS = [
    {"project": PROJECT, "dependency-groups": {"test": ["pytest"]}},
    {"project": PROJECT, "tool": {"uv": {"workspace": {"members": ["a"]}}}},
    {"tool": {"poetry": POETRY}},
]
TEXTS = {
    "package.json": json.dumps(PACKAGE),
    "pyproject.toml": tomli_w.dumps(PYPROJECTS[0]),
    "setup.py": "setup(extras_require={'test': ['pytest']})",
    "go.work": "go 1.22\nuse (\n\t./api\n\t./cli\n)\n",
    "Cargo.toml": "[workspace]\n",
    "Gemfile": "gem 'rspec'\n",
    "Makefile": "all test: a\n",
    "app.py": "app = Flask(__name__)\n",
}
BESIDE = dict.fromkeys(("tests.py", "a.go", "a.rb", "requirements.txt"), b"")


class Blobs(dict):
    """Files by their paths, in the place of git, which would cost a process for each."""

    async def first_bytes(self, most, *arguments):
        return self[arguments[-1].partition(":")[2]][:most]


def commands_for(files, folder=""):
    async def find():
        project = Project(Blobs(files), "HEAD", {}, dict.fromkeys(files, "100644"), folder)
        return [found for finder in finding._FINDERS if (found := await finder(project))]

    return trio.run(find)


def as_toml(text):
    try:
        return tomli_w.dumps(json.loads(text)).encode()
    except (TypeError, AttributeError, UnicodeError):  # TOML has no null
        reject()


def with_dependency(text):
    return json.dumps({"project": {"dependencies": [text]}})


shell_text = any_text | st.sampled_from(["a && evil", "'; evil", "$(evil)", "a\nevil", "\0"])
spoilt_files = st.one_of(
    spoilt([PACKAGE]).map(lambda text: {"package.json": text.encode()}),
    spoilt(PYPROJECTS).map(lambda text: {"pyproject.toml": as_toml(text)}),
    shell_text.map(lambda text: {"pyproject.toml": as_toml(with_dependency(text))}),
    shell_text.filter(lambda text: "\0" not in text).map(lambda text: {f"{text}/tests.py": b""}),
    st.sampled_from(list(TEXTS)).flatmap(
        lambda name: mangled(TEXTS[name].encode()).map(lambda data: {name: data})
    ),
)


@settings(max_examples=150)
@given(spoilt_files)
@example({"pyproject.toml": b'project.dependencies = ["a && evil"]'})
@example({"pyproject.toml": b'project.dependencies = ["\\u0000"]'})
@example({"go.work": b"use ./a\0"})
def test_no_word_of_a_project_becomes_a_command_or_breaks_one(files):
    for found in commands_for(BESIDE | files):
        steps = STEP_SEPARATOR.join(found.setup).split(STEP_SEPARATOR)
        for command in filter(None, (*steps, found.check, found.preview)):
            assert b"\0" not in command.encode()
            assert "evil" not in shlex.split(command)


JAVA = {
    "pom.xml": b"<project><modules><module>a</module></modules></project>",
    "build.gradle": b"plugins { id 'java' }",
    "settings.gradle.kts": b'include("a")',
}
folder_names = shell_text.filter(lambda text: text.strip(".") and not {"\0", "/"} & set(text))


@settings(max_examples=60)
@given(
    st.sampled_from(list(JAVA)), folder_names, st.sampled_from(["", "mvnw", "gradlew"]), st.data()
)
def test_a_java_module_is_found_whatever_its_files_hold_and_its_folder_is_called(
    name, folder, wrapper, data
):
    content = data.draw(mangled(JAVA[name]))
    files = {name: content, f"{folder}/{name}": content, wrapper or "README": content}
    [found] = commands_for(files, folder)
    assert found.stack.name == ("Maven" if name == "pom.xml" else "Gradle")
    for command in (*found.setup, found.check):
        words = shlex.split(command)
        assert "evil" not in words or folder == "evil"
        assert name != "pom.xml" or words[words.index("-pl") + 1] == folder


def secrets_of(name, content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        return read_included_secrets(Path(folder), [name]).secrets


@settings(max_examples=150)
@given(
    st.sampled_from(
        [
            *(
                (".env", form)
                for form in ("API_KEY={}", "export API_KEY = '{}' # a", '#TOKEN="{}"')
            ),
            ("local.json", '"password": "{}",'),
            ("local.yml", "  password: {}"),
        ]
    ),
    st.lists(any_text | st.sampled_from(['A="', "A='", "A=\\", "=", "B=1"]), max_size=2),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_an_included_secret_is_found_whatever_is_around_it_and_however_saved(
    file, noise, end, encoding
):
    name, line = file
    lines = [*noise[:1], line.format(SECRET), "PORT=1", *noise[1:]]
    assert SECRET in secrets_of(name, end.join(lines).encode(encoding, "replace"))


def test_an_included_file_is_searched_up_to_its_limit():
    largest = f"API_KEY={SECRET}\nA=1".encode().ljust(MOST_READ_BYTES, b"1")
    assert SECRET in secrets_of(".env", largest)
    assert secrets_of(".env", largest + b"1") == set()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@pytest.mark.parametrize("pack", [zipped, lambda content: gzip.compress(content, mtime=0)])
def test_an_archive_is_read_up_to_its_damage_or_its_limit(pack, monkeypatch):
    monkeypatch.setattr(archives, "_MOST_UNPACKED_BYTES", 100)
    assert b"".join(archives.unpacked(pack(b"a" * 100), 10)) == b"a" * 100

    @settings(max_examples=60)
    @given(mangled(pack(b"a" * 1000)))
    def check(archive):
        assert len(b"".join(archives.unpacked(archive, 10))) <= 110

    check()
    assert len(b"".join(archives.unpacked(pack(b"a" * 1000), 10))) == 110


@settings(max_examples=30)
@given(st.lists(st.binary(max_size=20), min_size=1, max_size=3), st.integers(8, 30))
def test_a_kept_setups_file_names_the_new_clone_or_is_not_reused(pieces, block_bytes):
    old, new = "aaaa1111", "bbbb2222"
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(relocating, "_BLOCK_BYTES", block_bytes)
        file = Path(folder, "script")
        file.write_bytes(old.encode().join(pieces))
        try:
            naming = trio.run(
                trio.to_thread.run_sync,
                lambda: relocating.paths_that_name(file.parent, list_tree(file.parent), old),
            )
        except relocating.NotReusable:
            assert b"\0" in file.read_bytes()
            return
        for name in naming:
            relocating.rename_in(file.parent / name, old, new)
        assert file.read_bytes() == new.encode().join(pieces)


MANIFEST = {"clone_id": "aaaa1111", "removed": ["old/file"], "naming": [".venv/bin/pip"]}


@settings(max_examples=150)
@given(spoilt([MANIFEST]).map(str.encode) | mangled(json.dumps(MANIFEST).encode()))
@example(json.dumps(MANIFEST | {"removed": [""]}).encode())
@example(json.dumps(MANIFEST | {"removed": ["a/../.."]}).encode())
@example(json.dumps(MANIFEST | {"naming": ["/elsewhere"]}).encode())
@example(json.dumps(MANIFEST | {"naming": ["\0"]}).encode())
@example(json.dumps(MANIFEST | {"clone_id": ""}).encode())
def test_a_kept_setups_manifest_names_only_paths_in_the_workspace_or_is_not_used(document):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "manifest.json").write_bytes(document)
        with kept_setups.reading(folder) as copy:
            if copy:
                assert len(copy.manifest.clone_id) == len(MANIFEST["clone_id"])
                for path in (*copy.manifest.removed, *copy.manifest.naming):
                    assert folder in (folder / path).resolve().parents
