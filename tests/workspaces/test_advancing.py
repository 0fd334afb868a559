"""The git parts of `merge`: moving the owner's branch, and the files that are left to them."""

import pytest
import trio

from shadowclone_hub.clones.by_hand import obeyed_among
from shadowclone_hub.git.advancing import InTheWay, advance
from shadowclone_hub.git.command import repository_git


class Project:
    """A checkout on main, and a later commit that edits, deletes and adds files."""

    def __init__(self, owner):
        self.owner = owner
        self.path = owner.repository(files={"edited": "1\n", "deleted": "1\n", "other": "1\n"})
        self.old = self.git("rev-parse", "HEAD")
        self.git("checkout", "-q", "--detach")
        self.git("rm", "-q", "deleted")
        self.new = owner.commit(self.path, {"edited": "2\n", "new": "2\n", "folder/new": "2\n"})
        self.git("checkout", "-q", "main")

    def git(self, *arguments, **options):
        return self.owner.git(self.path, *arguments, **options)

    def write(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text("Mine.\n")

    def advance(self):
        git = repository_git(self.path, self.owner.env)
        return trio.run(advance, git, "main", self.old, self.new)

    def obeyed(self, *paths):
        return trio.run(obeyed_among, repository_git(self.path, self.owner.env), "HEAD", paths)


@pytest.fixture
def project(owner):
    return Project(owner)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        *((name, "ignored") for name in ("new", "new/inside", "folder", "folder/new")),
        *((name, "unstaged") for name in ("new", "edited", "deleted")),
        *(("edited", how) for how in ("--add", "--assume-unchanged", "--skip-worktree")),
    ],
)
def test_no_file_of_the_owners_is_overwritten(project, name, how):
    project.git("config", "merge.autoStash", "true")
    project.write(name)
    if how == "ignored":
        (project.path / ".git/info/exclude").write_text("new\nfolder\n")
    elif how != "unstaged":
        project.git("update-index", how, name)
    with pytest.raises(InTheWay):
        project.advance()
    assert (project.path / name).read_text() == "Mine.\n"
    assert project.git("rev-parse", "main") == project.old


def test_a_linked_worktree_follows_whatever_the_branchs_options_say(project):
    linked = project.owner.folder / "linked tree"
    project.git("checkout", "-q", "-b", "elsewhere")
    project.git("worktree", "add", "-q", linked, "main")
    project.git("config", "branch.main.mergeOptions", "--squash")
    assert project.advance()
    assert project.git("rev-parse", "main") == project.new
    assert project.owner.git(linked, "status", "--porcelain") == ""
    assert not (project.path / "new").exists()


def test_a_branch_that_has_moved_stays(project):
    later = project.owner.commit(project.path, {"other": "2\n"})
    assert not project.advance()
    assert project.git("rev-parse", "main") == later


def test_a_branch_that_is_being_rebased_stays(project):
    project.git("-c", "sequence.editor=sed -i s/^pick/edit/", "rebase", "-qi", "--root")
    with pytest.raises(InTheWay):
        project.advance()
    assert project.git("rev-parse", "main") == project.old


def test_settings_and_hooks_are_known_by_name_by_symlink_and_by_gits_config(project):
    project.write("config/claude/settings.json")
    (project.path / ".claude").symlink_to("config/claude")
    (project.path / "config/claude/skills").symlink_to("../../skills")
    project.owner.commit(project.path, {})
    (project.path / ".git/hooks/pre-commit").symlink_to("../../scripts/lint")
    project.git("config", "core.hooksPath", "tools/hooks")
    project.git("config", "filter.x.smudge", "sh ./scripts/smudge %f")
    obeyed = [
        *("app/.Codex/config.toml", ".worktreeinclude", ".husky/pre-push", "lefthook.yml"),
        *("config/claude/settings.json", "skills/a/SKILL.md"),
        *("scripts/lint", "tools/hooks/post-merge", "scripts/smudge"),
    ]
    paths = ("config/app.json", "scripts/build", "CLAUDE.md", *obeyed, "tools/x")
    assert project.obeyed(*paths).settings == obeyed


def test_instructions_are_known_by_name_and_by_symlink(project):
    (project.path / "CLAUDE.md").symlink_to("docs/rules.md")
    project.owner.commit(project.path, {})
    obeyed = ["docs/rules.md", "web/agents.md"]
    assert project.obeyed("docs/other.md", *obeyed).instructions == obeyed
