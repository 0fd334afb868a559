"""What the last release noted about a workspace still holds after an upgrade."""

import pytest

from tests.releases.test_upgrade import old_runners
from tests.support.commands import Phone, add_project
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SETUP = "echo setup | tee untouched edited setup.log"
CHECK = (
    "test -e resumed || {{ echo check | tee untouched junk check.log; git add -A; "
    "git commit -qm Check; touch {holding}; sleep 600; }}"
)


def test_a_check_that_was_cut_short_is_undone_and_the_setups_files_stay_unsaved(old_owner):
    owner, installation = old_owner
    repository = add_project(owner)
    owner.commit(repository, {".gitignore": "*.log\n"}, "Ignore logs")
    holding = owner.folder / "holding"
    commands = ("--setup", SETUP, "--check", CHECK.format(holding=holding))
    owner.set_up("repo", "add", repository, "--name", "project", "--mode", "ask", *commands)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        id = phone.start("run: echo agent | tee edited agent.log")
        until(holding.exists, "the check to run")
        assert hub.end() == 0
        for runner in old_runners(owner, id):
            runner.kill()

        installation.upgrade()
        owner.serve(port=None)
        phone.reaches(id, "interrupted")
        phone.call("send", id=id, text="run: touch resumed")
        branch = phone.reaches(id, "done")["branch"]
        saved = owner.git(repository, "diff", "--name-only", f"main...{branch}")
        assert saved.split() == ["edited", "resumed"]
        assert owner.set_up("clone", "diff", id, "--stat").endswith("):\n  agent.log\n")
