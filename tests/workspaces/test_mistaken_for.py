"""What looks like merged work, a report or the owner's commit, and is none."""

from shadowclone_hub import workspaces
from shadowclone_hub.git import trust
from shadowclone_hub.model.reports import REPORTS_FOLDER
from shadowclone_hub.workspaces.keeping import kept_paths


def test_a_fix_of_indentation_that_the_squash_lacks_is_not_merged(project):
    project.commit({"a.py": "for each in all:\n    use(each)\n"})
    clone = project.finish("echo '    close()' >> a.py")
    project.git("merge", "-q", "--squash", clone.branch)
    project.commit({})
    assert clone.standing().merged
    clone.turn("sed -i 's/ *close/close/' a.py")
    assert not clone.standing().merged


def test_an_included_file_among_the_reports_is_not_kept(project):
    project.commit({".gitignore": "*.local\n", ".worktreeinclude": "*.local\n"})
    project.write({f"{REPORTS_FOLDER}/notes.local": "private\n"})
    clone = project.finish(f"echo found > {REPORTS_FOLDER}/report.md")
    assert (clone.path / REPORTS_FOLDER / "notes.local").exists()
    assert clone.do(workspaces.keep_reports).reports == []
    assert kept_paths(clone.ws) == [f"{REPORTS_FOLDER}/report.md"]


def test_a_fork_that_was_fetched_by_hand_stays_foreign_under_a_commit_of_the_owners(project):
    own = project.git("rev-parse", "HEAD")
    fork = project.copy()
    fork.commit({"theirs": "1"})
    url = f"file://{fork.path}"
    project.git("fetch", "-q", url, "main")
    project.git("checkout", "-qb", "theirs", "FETCH_HEAD")
    project.commit({"mine": "1"})
    project.git("push", "-qu", url, "HEAD:refs/heads/theirs")
    assert project.ask(trust.owners_commit, project.git("rev-parse", "HEAD")) == own
    project.git("reflog", "delete", "theirs@{1}")  # as when the entry of its making expires
    assert project.ask(trust.owners_commit, project.git("rev-parse", "HEAD")) == own
