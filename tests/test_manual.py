"""The manual agrees with the code, and nothing points to a page or a heading that is gone."""

import re
import subprocess
from collections import Counter
from urllib.parse import unquote

import pytest

import manual
from tests.support.programs import ROOT

FENCED = re.compile(r"(?ms)^ *```.*?^ *```$")
LINK = re.compile(r'\]\(([^)\s]+)\)|\b(?:src|href)="([^"]+)"|^\[[^]]+\]: (\S+)', re.MULTILINE)
DOCS_PATH = re.compile(r"(?<![\w/.])docs/[\w/-]+\.(?:md|png)(?:#[\w-]+)?")


def files(*patterns):
    git = ["git", "-c", f"safe.directory={ROOT}", "ls-files", "-z", "-co", "--exclude-standard"]
    listed = subprocess.run([*git, *patterns], cwd=ROOT, capture_output=True, text=True, check=True)
    return [ROOT / name for name in listed.stdout.split("\0") if (ROOT / name).is_file()]


def text_of(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ (.*)", text_of(page)):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links(page):
    targets = ("".join(found) for found in LINK.findall(re.sub(r"`[^`\n]*`", "", text_of(page))))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def leads_somewhere(source, target):
    path, _, anchor = unquote(target).partition("#")
    file = source.parent / path if path else source
    return file.exists() and (not anchor or anchor in anchors(file))


@pytest.mark.parametrize("name", manual.PARTS)
def test_a_generated_page_is_up_to_date(name):
    page = (manual.FOLDER / name).read_text(encoding="utf-8")
    assert page == manual.fresh(name), "Run `nox -s docs`."


def test_every_relative_link_leads_to_a_file_and_a_heading():
    found = [(page, target) for page in files("*.md") for target in links(page)]
    assert found
    assert [link for link in found if not leads_somewhere(*link)] == []


def test_every_page_that_the_code_names_exists():
    sources = files("src", "deploy", "benchmarks", "manual", "noxfile.py", ".ci")
    found = [
        (source, path)
        for source in sources
        for path in DOCS_PATH.findall(source.read_text(encoding="utf-8", errors="replace"))
    ]
    assert found
    assert [each for each in found if not leads_somewhere(ROOT / "README.md", each[1])] == []


def test_the_index_leads_to_every_page_of_the_reference_and_for_contributors():
    index = ROOT / "docs/README.md"
    listed = {index.parent / target.partition("#")[0] for target in links(index)}
    assert set(files("docs/reference/*.md", "docs/contributing/*.md")) - listed == set()


@pytest.mark.parametrize(
    ("target", "exists"),
    [
        ("#the-clone-run-command", True),
        ("page.md#twice-1", True),
        ("page.md#twice-2", False),
        ("#a-comment", False),
        ("other.md", False),
    ],
)
def test_a_link_is_judged_as_github_does(tmp_path, target, exists):
    page = tmp_path / "page.md"
    page.write_text("# The `clone run` command\n## Twice\n## Twice\n```sh\n# a comment\n```\n")
    assert leads_somewhere(page, target) == exists
