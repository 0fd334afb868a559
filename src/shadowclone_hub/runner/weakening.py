"""`check_changed`: signs that work could pass because it has changed what judges it.

These are patterns for the usual tools, so they catch a shortcut, and not a determined cheat.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

import attrs

from shadowclone_hub.base.text import choices
from shadowclone_hub.git.command import DIFF, Git
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal

_MOST_BYTES = 8 * 1024 * 1024  # of a patch or a package.json
_MOST_PATHS = 1000  # on git's command line
_MOST_NAMED = 5
_MOST_RETOUCHED = 200

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test[_-][^/]*|tests?|conftest)\.\w+$"
    r"|[._-](tests?|spec)\.\w+$|[a-z]Tests?\.\w+$"
)
_TEST = re.compile(
    r"^\s*((async\s+)?def test|func Test|(it|test|specify)(\.\w+)*\s*[( ]\s*['\"`]"
    r"|#\[(\w+::)?test\b|@[Tt]est\b|\[(Fact|Theory|Test|TestMethod)\b)"
)
_SKIP = re.compile(
    r"\b(pytest|mark|unittest)\.(skip|xfail|importorskip|expectedFailure)|@skip|[sS]kipTest\b"
    r"|\bcollect_ignore|\b(it|test|describe|suite|this|t)\.(skip|only|todo|Skip)"
    r"|\bx(it|test|describe)\s*[( ]\s*['\"`]|\bskip: *true|#\[ignore|@(Disabled|Ignore)\b"
)
_PATHS_IN_HEADER = re.compile(r"(?m)^(?:---|\+\+\+|rename from|rename to) (?!/dev/null)(.*?)\t?$")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|tsx|ruby|perl|php|source|\.")
_WRAPPERS = {"env", "exec", "time", "uv", "poetry", "pipenv", "run", "npx", "if", "then", "!"}
_PACKAGE_MANAGERS = {"npm", "yarn", "pnpm", "bun"}
# The files that tell a tool what to run.
_RECIPES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "nox": ("noxfile.py",),
    "tox": ("tox.ini", "tox.toml"),
    "rake": ("Rakefile",),
    "pytest": ("pytest.ini",),
}


@attrs.frozen
class Change:
    """What differs between two commits."""

    git: Git
    start: str
    end: str
    statuses: dict[str, str]  # git's letter for each path: A, D, M or T

    @classmethod
    async def between(cls, git: Git, start: str, end: str) -> Self:
        words = await git.paths(*DIFF, "--name-status", start, end)
        return cls(git, start, end, dict(zip(words[1::2], words[::2], strict=True)))

    @property
    def tests(self) -> list[str]:
        """The changed files that may hold tests."""
        return sorted(filter(_may_hold_tests, self.statuses))


async def note_weakening(journal: Journal) -> None:
    """Set or clear the warning for the saved work. Call this before its check is recorded."""
    clone = journal.clone
    git = journal.context.workspace(clone).owner()
    work = await Change.between(git, clone.work.base.commit, clone.tip)
    retouched = set(clone.work.retouched_tests)
    earlier = journal.store.turns.last_check(clone)
    if earlier and not earlier.passed and await git.present([earlier.commit]):
        since = (await Change.between(git, earlier.commit, clone.tip)).statuses
        retouched |= {path for path in since if since[path] != "A" and _TEST_FILE.search(path)}
    retouched &= work.statuses.keys()
    scripts = await changed_scripts(work, clone.repository.check or "", clone.repository.folder)
    weakened = await weakened_tests(work)
    signs = {
        "changes the check's own script": scripts,
        "deletes or skips a test": weakened,
        "changes more of its tests than can be compared": work.tests if weakened is None else None,
        "edited tests after the check had failed": sorted(retouched),
    }
    found = [f"{sign} ({_first_of(paths)})" for sign, paths in signs.items() if paths]
    text = journal.clean(f"Its work {', and '.join(found)}.") if found else None
    with journal.editing() as stored:
        stored.work.retouched_tests = tuple(sorted(retouched)[:_MOST_RETOUCHED])
        stored.work.set_lasting(Warn.CHECK_CHANGED, text)


def _first_of(paths: Sequence[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return choices(paths[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


async def changed_scripts(work: Change, check: str, folder: str) -> list[str]:
    """Name the changed files that say what the check does. It starts in `folder`."""
    git = work.git
    changed = work.statuses
    commands = list(_commands(check))
    found = set()
    package = posixpath.join(folder, "package.json")
    if any(words[0] in _PACKAGE_MANAGERS for words in commands):
        before = await _package_scripts(git, work.start, package)
        after = await _package_scripts(git, work.end, package) if package in changed else before
        names: set[str] = set()
        for words in commands:  # which grows by the scripts that these call
            for name in _scripts_named(words) - names:
                names.add(name)
                commands += _commands(before.get(name, ""))
        if any(before.get(name) != after.get(name) for name in names):
            found.add(package)
    files = (file for words in commands for file in _files_run(words))
    found |= {posixpath.normpath(posixpath.join(folder, file)) for file in files} & changed.keys()
    return sorted(found)


def _commands(script: str) -> Iterator[list[str]]:
    """Yield the words of each simple command, from its program on. Quotes count for nothing."""
    for command in re.split(r"[;&|(){}\n]", re.sub("['\"]", "", script)):
        words = command.split()
        while words and (words[0] in _WRAPPERS or "=" in words[0] or words[0].startswith("-")):
            del words[0]
        if words:
            yield words


def _files_run(words: Sequence[str]) -> Iterator[str]:
    """Yield the files that may hold what a command does, and not those that it only reads."""
    program, *arguments = words
    yield program
    name = posixpath.basename(program)
    if _INTERPRETER.fullmatch(name) and "--test" not in arguments:
        name = next((word for word in arguments if not word.startswith("-")), "")
        yield name
    yield from _RECIPES.get(name, ())


def _scripts_named(words: Sequence[str]) -> set[str]:
    if words[0] not in _PACKAGE_MANAGERS:
        return set()
    return {f"{hook}{word}" for word in words[1:] for hook in ("", "pre", "post")}


async def _package_scripts(git: Git, commit: str, path: str) -> dict[str, str]:
    """Return the scripts of a package.json. One that is missing or broken has none."""
    [blob] = await git.resolve([f"{commit}:{path}"])
    try:
        package = json.loads(await git.first_bytes(_MOST_BYTES, "show", blob) if blob else b"{}")
        return {name: str(script) for name, script in package["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _may_hold_tests(path: str) -> bool:
    return bool(_TEST_FILE.search(path)) or path.endswith(".rs")  # Rust's are beside the code


async def _patch_with_tests(work: Change) -> bytes | None:
    """Return a patch that has all changes to tests, or None if those alone are too many.

    The whole patch is tried first, since only that shows where a test has moved to.
    """
    git = work.git.configured({"core.quotePath": "false"}).given(GIT_LITERAL_PATHSPECS="1")
    diff = (*DIFF, "-M", "-p", "-U0", "--no-prefix", work.start, work.end)
    patch = await git.first_bytes(_MOST_BYTES, *diff)
    if len(patch) > _MOST_BYTES and len(work.tests) <= _MOST_PATHS:
        patch = await git.first_bytes(_MOST_BYTES, *diff, "--", *work.tests)
    return patch if len(patch) <= _MOST_BYTES else None


async def weakened_tests(work: Change) -> list[str] | None:
    """Name the files that lose tests or gain skips, or return None if that cannot be told.

    A test that moves or is renamed is not lost.
    """
    changed = work.statuses
    patch = await _patch_with_tests(work) if work.tests else b""
    if patch is None:
        return None
    lost: list[str] = []
    tests: Counter[str] = Counter()
    skips: Counter[str] = Counter()
    for section in re.split(r"(?m)^diff --git ", patch.decode(errors="replace")):
        header, _, hunks = section.partition("\n@@")
        names = _PATHS_IN_HEADER.findall(header)
        if not (names and _may_hold_tests(names[0])):
            continue
        path = names[0]
        if _TEST_FILE.search(path) and not _TEST_FILE.search(names[-1]):
            lost.append(path)  # it has moved to where no test is looked for
        has_tests = False
        for line in hunks.split("\n"):
            sign = {"+": 1, "-": -1}.get(line[:1], 0)
            is_test = bool(sign and _TEST.search(line[1:500]))
            has_tests |= is_test
            tests[path] += sign * is_test
            skips[path] += sign * bool(_SKIP.search(line[1:500]))
        if changed.get(path) == "A" and not path.endswith("conftest.py"):
            del skips[path]  # a new test that is skipped takes nothing away
        if "\ndeleted file" in header and not has_tests and not path.endswith(".rs"):
            lost.append(path)  # a script or a fixture, whose tests cannot be counted
    if tests.total() < 0:
        lost += (path for path, count in tests.items() if count < 0)
    return sorted({*lost, *(path for path, count in skips.items() if count > 0)})
