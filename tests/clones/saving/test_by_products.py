"""What a test run or a linter leaves behind is not set aside, so an ordinary archive is quiet."""

from shadowclone_hub.agents.kind import Mode
from tests.support.warnings import codes

RULES = "coverage/\nhtmlcov/\n.coverage*\n.eslintcache\n*.tsbuildinfo\n"
BY_PRODUCTS = (
    "mkdir -p coverage/tmp coverage/lcov-report htmlcov web; touch .coverage .eslintcache "
    ".coverage.desk.412.XaBc web/tsconfig.tsbuildinfo htmlcov/.gitignore htmlcov/style_cb_46.css "
    "coverage/lcov.info coverage/lcov-report/sorter.js coverage/tmp/coverage-1-17-0.json"
)


def archived_after(own_node, script):
    own_node.owner.commit(own_node.repository, {".gitignore": RULES})
    own_node.register(mode=Mode.UNRESTRICTED)
    id = own_node.finish(f"run: touch work; {script}")["id"]
    return own_node.call("archive", id=id)["clone"]


def test_they_go_with_the_workspace_and_a_report_is_still_kept(own_node):
    clone = archived_after(own_node, f"{BY_PRODUCTS}; echo 97% > htmlcov/index.html")
    assert codes(clone) == []
    assert not own_node.owner.home.ignored_files(clone["id"]).exists()
    report = own_node.call("get", id=clone["id"], view="file", path="htmlcov/index.html")
    assert "97%" in report["text"]


def test_the_agents_own_files_among_them_are_set_aside(own_node):
    clone = archived_after(own_node, f"{BY_PRODUCTS}; touch coverage/tmp/plan .coveragerc")
    aside = own_node.owner.home.ignored_files(clone["id"])
    assert {path.name for path in aside.rglob("*") if path.is_file()} == {"plan", ".coveragerc"}
