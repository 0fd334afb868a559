"""Which changes count as changes to the check, and which are ordinary work."""

import json

import pytest
import trio

from shadowclone_hub.git.command import owners_git
from shadowclone_hub.runner.weakening import Change, changed_scripts, weakened_tests

TESTS = "def test_one():\n    assert f(1)\n\ndef test_two():\n    assert f(2)\n"
SCRIPTS = {"test": "npm run unit", "unit": "node ci/unit.js", "start": "node ."}
BASE = {
    "tests/test_f.py": TESTS,
    "tests/smoke.sh": "exit 1\n",
    "f.test.js": "it('works', () => {})\n",
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "ci/unit.js": "1\n",
    "Makefile": "test:\n",
}


def scripts(**changed):
    return {"package.json": json.dumps({"scripts": SCRIPTS | changed})}


CASES = [
    ("npm test", scripts(unit="true"), ["package.json"]),
    ("npm test", scripts(start="node app"), []),
    ("npm test", {"ci/unit.js": "2\n"}, ["ci/unit.js"]),
    ("CI=1 make test", {"Makefile": "test: ;\n"}, ["Makefile"]),
    ("true && ./tests/smoke.sh", {"tests/smoke.sh": "exit 0\n"}, ["tests/smoke.sh"]),
    ("grep -q x Makefile", {"Makefile": "x\n"}, []),
    ("pytest tests/test_f.py", {"tests/test_f.py": TESTS + "def test_more(): pass\n"}, []),
    ("pytest", {"tests/test_f.py": TESTS.replace("two", "second")}, []),
    ("pytest", {"tests/test_f.py": None, "tests/test_g.py": TESTS}, []),
    ("pytest", {"tests/test_f.py": None, "old/f.txt": TESTS}, ["tests/test_f.py"]),
    ("pytest", {"tests/test_f.py": TESTS.partition("\n\n")[0]}, ["tests/test_f.py"]),
    ("pytest", {"tests/test_f.py": f"@pytest.mark.skip\n{TESTS}"}, ["tests/test_f.py"]),
    ("pytest", {"tests/test_new.py": "@pytest.mark.skipif(WINDOWS)\ndef test_x(): pass\n"}, []),
    ("pytest", {"tests/smoke.sh": None}, ["tests/smoke.sh"]),
    ("jest", {"f.test.js": "it.skip('works', () => {})\n"}, ["f.test.js"]),
]


@pytest.mark.parametrize(("check", "files", "named"), CASES)
def test_a_change_is_named_only_if_it_weakens_the_check(owner, check, files, named):
    path = owner.repository()
    owner.commit(path, BASE)
    for name in [name for name, text in files.items() if text is None]:
        owner.git(path, "rm", "-q", name)
    owner.commit(path, {name: text for name, text in files.items() if text is not None})

    async def found():
        change = await Change.between(owners_git(path, owner.env), "HEAD~", "HEAD")
        return await changed_scripts(change, check, "") + await weakened_tests(change)

    assert trio.run(found) == named
